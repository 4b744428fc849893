"""Moving runs on, in stretches short enough that an interruption costs next to nothing."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import devices, training
from tempdiv.errors import explain, within_memory
from tempdiv.keys import is_key
from tempdiv.runs import computing
from tempdiv.runs.capacity import sizes
from tempdiv.runs.recorder import Recorder
from tempdiv.schedules import Start
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.training import Experiment, TrainState
from tempdiv.training.phases import clock

_STRETCH_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Layout:
    """How runs share the devices: `slots` at a time, with an experiment each if they are a pack.

    It follows the runs asked for, not those that are left, so that resuming changes no bit.
    """

    num_teams: int
    slots: int
    is_pack: bool

    @classmethod
    def of(cls, count: int, batch_size: int, is_pack: bool = False) -> "Layout":
        num_teams = devices.count_teams(count, batch_size)
        each = math.ceil(count / num_teams) if is_pack or devices.tuning().packs else 1
        return cls(num_teams, num_teams * each, is_pack)

    def program(self, runs: Sequence[Checkpoint], lengths: Sequence[int]) -> functools.partial:
        """The call that moves each run on by its length. Spare slots get no steps to take."""
        spare = self.slots - len(runs)
        filled = [*runs, *[runs[0]] * spare]
        starts = np.array([x.step for x in filled], np.int32)
        experiments = [unmeasured(x.experiment) for x in (filled if self.is_pack else runs[:1])]
        return functools.partial(
            training.advance_pack if self.is_pack else training.advance_seeds,
            jax.tree.map(_stack, *experiments) if self.is_pack else experiments[0],
            self.num_teams,
            np.array([x.seed for x in filled], np.int32),
            jax.tree.map(_stack, *(_started(x.state, clock(x.state.start)) for x in filled)),
            starts,
            starts + np.array([*lengths, *[0] * spare], np.int32),
        )

    def advance(
        self, runs: Sequence[Checkpoint], lengths: Sequence[int]
    ) -> list[tuple[TrainState, int]]:
        """Each run's new state, on the host, and its step."""
        program = self.program(runs, lengths)
        states, steps = computing.compute(lambda: jax.device_get(program()))
        results = []
        for i, run in enumerate(runs):
            state = jax.tree.map(lambda x, i=i: x[i] if is_key(x) else np.array(x[i]), states)
            results.append((_started(state, run.state.start), int(steps[i])))
        return results


def _started(state: TrainState, start: Start | None) -> TrainState:
    return TrainState(state.model, state.opt_state, state.task_state, state.loss, start)


def unmeasured(experiment: Experiment) -> Experiment:
    """All that an update depends on. Runs that measure otherwise then share its compilation."""
    return dataclasses.replace(experiment, measuring=training.Measuring())


def train(recorders: list[Recorder], layout: Layout, report: Callable[[], None]) -> None:
    """Take every active run to its end. Whatever stops that, they are saved first."""
    try:
        several = f"{'--pack' if layout.is_pack else '--seeds'}, " if len(recorders) > 1 else ""
        with within_memory(several + sizes(recorders[0].config)):
            _train(recorders, layout, report)
    except BaseException as error:
        _save_unfinished(recorders, error)
        raise


def seconds_per_step(start: Checkpoint, layout: Layout) -> float:
    """The time of one update of all the slots, from a second or two of them."""
    length, seconds, done = _whole_checks(1), 0.0, 1
    for stretch in range(3):  # The first compiles, and the second finds a length for the third.
        if stretch == 2:
            length = _whole_checks(length * _STRETCH_SECONDS / seconds)
        began = time.monotonic()
        (_, done), *_ = layout.advance([start] * layout.slots, [length] * layout.slots)
        seconds = time.monotonic() - began
    return seconds / done


def _train(recorders: list[Recorder], layout: Layout, report: Callable[[], None]) -> None:
    for recorder in recorders:
        if recorder.active:
            recorder.begin()
    length = _whole_checks(1)
    while active := [x for x in recorders if x.active]:
        report()
        # Where all fit, each keeps its slot to the end. Otherwise those behind take a turn.
        turn = recorders
        if len(recorders) > layout.slots:
            turn = sorted(active, key=lambda x: x.step)[: layout.slots]
        # Phases may differ in shape. Runs that are a phase ahead wait, as finished ones do.
        phase = min(x.phase for x in turn if x.active)
        going = {x: x.ready() for x in turn if x.active and x.phase == phase}
        steps = min(length, *(x.steps_to_next_event() for x in going))
        began, spare = time.monotonic(), next(iter(going.values()))
        results = layout.advance(
            [going.get(x, spare) for x in turn], [steps * (x in going) for x in turn]
        )
        length = _whole_checks(_whole_checks(steps) * _STRETCH_SECONDS / (time.monotonic() - began))
        for recorder, (state, step) in zip(turn, results, strict=True):
            if recorder in going:
                recorder.arrive(state, step)


def _whole_checks(steps: float) -> int:
    """Rounded up to a number of updates of which none is thrown away."""
    unit = devices.tuning().steps_per_check
    return unit * math.ceil(steps / unit)


def _stack(*leaves: Any) -> Any:
    if not eqx.is_array(leaves[0]):
        return leaves[0]
    return (jnp if is_key(leaves[0]) else np).stack(leaves)


def _save_unfinished(recorders: list[Recorder], cause: BaseException) -> None:
    for recorder in recorders:
        if not (recorder.active and recorder.status.state == "running"):
            continue
        if isinstance(cause, KeyboardInterrupt):
            recorder.save("stopped", str(cause))
            continue
        with contextlib.suppress(OSError):  # The cause, a full disk say, matters more.
            recorder.save("failed", explain(cause))
        with contextlib.suppress(OSError):
            recorder.note("failed", explain(cause))
