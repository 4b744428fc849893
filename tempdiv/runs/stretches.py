"""Moving runs on, in stretches short enough that an interruption costs next to nothing."""

import contextlib
import dataclasses
import functools
import math
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import training
from tempdiv.devices import spreading
from tempdiv.devices.programs import overlapping
from tempdiv.devices.tunings import tuning
from tempdiv.errors import explain, within_memory
from tempdiv.keys import is_key
from tempdiv.runs import computing
from tempdiv.runs.recorder import Recorder
from tempdiv.schedules import Start
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.training import Experiment, TrainState
from tempdiv.training.loop import advance_pack, advance_seeds
from tempdiv.training.phases import offsets_only

_STRETCH_SECONDS = 2.0

# Copying a large pack's states can itself take seconds, so its stretches must be longer.
_COMPUTING_PER_COPYING = 10


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Where a stretch left each run, as a state on the host and a step, and where its time went.

    Copying is the stacking of the runs' states before it, and their parting after it.
    """

    ends: list[tuple[TrainState, int]]
    length: int
    computing_seconds: float
    copying_seconds: float

    @property
    def next_length(self) -> int:
        """The number of updates that the next stretch should have."""
        seconds = max(_STRETCH_SECONDS, _COMPUTING_PER_COPYING * self.copying_seconds)
        return _whole_blocks(_whole_blocks(self.length) * seconds / self.computing_seconds)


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
        num_teams = spreading.count_teams(count, batch_size)
        each = math.ceil(count / num_teams) if is_pack or tuning().packs else 1
        return cls(num_teams, num_teams * each, is_pack)

    def program(self, runs: Sequence[Checkpoint], lengths: Sequence[int]) -> functools.partial:
        """The call that moves each run on by its length. Spare slots get no steps to take."""
        spare = self.slots - len(runs)
        filled = list(runs) + [runs[0]] * spare
        seeds = np.array([run.seed for run in filled], np.int32)
        starts = np.array([run.step for run in filled], np.int32)
        stops = starts + np.array(list(lengths) + [0] * spare, np.int32)
        if self.is_pack:
            advance = advance_pack
            experiment = jax.tree.map(_stack, *(unmeasured(run.experiment) for run in filled))
        else:
            advance = advance_seeds
            experiment = unmeasured(runs[0].experiment)
        states = [_with_start(run.state, offsets_only(run.state.start)) for run in filled]
        stacked = jax.tree.map(_stack, *states)
        arguments = experiment, self.num_teams, seeds, stacked, starts, stops
        return functools.partial(overlapping(advance), *arguments)

    def advance(self, runs: Sequence[Checkpoint], lengths: Sequence[int]) -> Stretch:
        """Move each run on by its length."""
        began = time.monotonic()
        program = self.program(runs, lengths)

        stacked = time.monotonic()
        results = computing.compute(lambda: jax.block_until_ready(program()))
        computing_seconds = time.monotonic() - stacked

        states, steps = jax.device_get(results)
        ends = [
            (_with_start(state, run.state.start), int(step))
            for run, state, step in zip(runs, _unstack(states), steps, strict=False)
        ]
        copying_seconds = time.monotonic() - began - computing_seconds
        return Stretch(ends, max(lengths), computing_seconds, copying_seconds)


def _with_start(state: TrainState, start: Start | None) -> TrainState:
    return state.with_tasks(state.task_state, start)


def unmeasured(experiment: Experiment) -> Experiment:
    """All that an update depends on. Runs that measure otherwise then share its compilation."""
    return dataclasses.replace(experiment, measuring=training.Measuring())


def train(recorders: list[Recorder], layout: Layout, report: Callable[[], None]) -> None:
    """Take every active run to its end. Whatever stops that, they are saved first."""
    try:
        flags = recorders[0].size_flags
        if len(recorders) > 1:
            count_flag = "--pack" if layout.is_pack else "--seeds"
            flags = f"{count_flag}, {flags}"
        with within_memory(flags):
            _train(recorders, layout, report)
    except BaseException as error:
        _save_unfinished(recorders, error)
        raise


def seconds_per_step(start: Checkpoint, layout: Layout) -> float:
    """The time of one update of all the slots, from one stretch of them."""

    def advance(length: int) -> Stretch:
        return layout.advance([start] * layout.slots, [length] * layout.slots)

    advance(_whole_blocks(1))  # This one compiles.
    stretch = advance(advance(_whole_blocks(1)).next_length)
    _, done = stretch.ends[0]
    return (stretch.computing_seconds + stretch.copying_seconds) / done


def _train(recorders: list[Recorder], layout: Layout, report: Callable[[], None]) -> None:
    pack = uuid.uuid4().hex if layout.is_pack else None
    for recorder in recorders:
        if recorder.active:
            recorder.begin(pack)
    length = _whole_blocks(1)
    while active := [recorder for recorder in recorders if recorder.active]:
        report()
        # Where all fit, each keeps its slot to the end. Otherwise those behind take a turn.
        turn = recorders
        if len(recorders) > layout.slots:
            turn = sorted(active, key=lambda recorder: recorder.step)[: layout.slots]
        # Phases may differ in shape. Runs that are a phase ahead wait, as finished ones do.
        unfinished = [recorder for recorder in turn if recorder.active]
        phase = min(recorder.phase for recorder in unfinished)
        going = {
            recorder: recorder.next_start() for recorder in unfinished if recorder.phase == phase
        }
        steps = min(length, *(recorder.steps_to_next_event() for recorder in going))

        spare = next(iter(going.values()))
        runs = [going.get(recorder, spare) for recorder in turn]
        lengths = [steps if recorder in going else 0 for recorder in turn]
        stretch = layout.advance(runs, lengths)
        length = stretch.next_length
        for recorder, (state, step) in zip(turn, stretch.ends, strict=True):
            if recorder in going:
                recorder.accept(state, step)


def _whole_blocks(steps: float) -> int:
    """Rounded up to a number of updates of which none is thrown away."""
    unit = tuning().steps_per_check
    return unit * math.ceil(steps / unit)


def _stack(*leaves: Any) -> Any:
    if not eqx.is_array(leaves[0]):
        return leaves[0]
    return jnp.stack(leaves) if is_key(leaves[0]) else np.stack(leaves)


def _unstack(states: TrainState) -> list[TrainState]:
    """Each slot's state, with arrays of its own."""
    leaves, structure = jax.tree.flatten(states)
    by_leaf = [list(x) if is_key(x) else map(np.array, x) for x in leaves]
    return [structure.unflatten(own) for own in zip(*by_leaf, strict=True)]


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
            recorder.set_status("failed", explain(cause))
