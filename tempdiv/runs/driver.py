"""Training into folders, in stretches short enough that an interruption costs next to nothing."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import devices, training
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.errors import InputError, within_memory
from tempdiv.keys import is_key
from tempdiv.runs import computing, signals
from tempdiv.runs.capacity import check_memory
from tempdiv.runs.checkpoint import Checkpoint
from tempdiv.runs.folder import RunFolder, Status
from tempdiv.runs.origin import first_checkpoint
from tempdiv.runs.parts import Parts, Recipe
from tempdiv.runs.recorder import Recorder
from tempdiv.runs.seeds import place_seeds
from tempdiv.training import Experiment

_STRETCH_SECONDS = 2.0
_SIZES = "--batch-size, --eval-batch-size, --embed-size, --mlp-size, --num-examples or --seeds"


@dataclass(frozen=True)
class Outcome:
    """How a seed ended. `trained` says if this call took part.

    `metrics` is its last row, with what was measured once at the end.
    """

    folder: Path
    seed: int
    status: Status
    metrics: dict[str, Any]
    trained: bool


def run(
    config: Config | Experiment,
    out: str | os.PathLike,
    *,
    seeds: int | str | None = None,
    force_restart: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    **settings: Any,
) -> list[Outcome]:
    """Train `config` in the folder `out`, or resume it there: what `tempdiv train` does.

    With `seeds`, train that many, counting up from the configuration's, in `out/seed-N`. An
    `Experiment` may stand for the configuration; `settings` then give what it does not hold: the
    `seed`, when to save, and what to measure at the end.

    `on_progress` gets the steps done and the steps in all, summed over seeds. `on_metrics` gets
    each new row of `metrics.jsonl`, with its `seed`. On SIGINT, SIGTERM or SIGUSR2 this saves, and
    raises `Interrupted`.
    """
    recipe: Recipe
    if isinstance(config, Experiment):
        experiment, recipe = config, Parts.of(config, Path(out).resolve().name, settings)
    elif settings:
        raise InputError(f"{next(iter(settings))} belongs in the configuration: give it there.")
    else:
        experiment, recipe = build(config), config
    places = place_seeds(recipe, Path(out), seeds, force_restart)
    if isinstance(recipe, Config):
        check_memory(recipe, len(places))

    computing.make_room(experiment)
    with signals.deferred(), within_memory(_SIZES), contextlib.ExitStack() as stack:
        if force_restart or not places[0][0].checkpoint.exists():
            _rehearse(experiment, recipe)
        for folder, own in places:
            stack.enter_context(folder.lock())
            folder.check(own, force_restart)
        if force_restart:
            for folder, _ in places:
                folder.clear()
        recorders = [Recorder(folder, experiment, own, on_metrics) for folder, own in places]
        trained = [recorder.active for recorder in recorders]
        try:
            with within_memory(_SIZES):  # Here too, so that the folder records the advice.
                _train(experiment, recorders, on_progress)
        except BaseException as error:
            _save_unfinished(recorders, error)
            raise
        return [_outcome(*pair) for pair in zip(recorders, trained, strict=True)]


def seconds_per_step(config: Config) -> float:
    """The time of an update on this machine, from a second or two of them. Writes nothing."""
    check_memory(config)
    experiment = build(config)
    start = [Checkpoint(experiment, training.init(experiment, jax.random.key(0)), step=0, seed=0)]
    num_teams, length, seconds = devices.count_teams(1, config.batch_size), 1, 0.0
    for stretch in range(3):  # The first compiles, and the second finds a length for the third.
        length = math.ceil(_STRETCH_SECONDS / seconds) if stretch == 2 else 1
        began = time.monotonic()
        (_, length), *_ = _advance(experiment, num_teams, num_teams, start, length)
        seconds = time.monotonic() - began
    return seconds / length


def _rehearse(experiment: Experiment, recipe: Recipe) -> None:
    """A start that fails must cost nothing on disk. A plugin's parts may not fit the others."""
    first = first_checkpoint(experiment, recipe)
    if isinstance(recipe, Config) and not all(x.is_shipped() for x in recipe.specs()):
        step = np.int32(0)
        eqx.filter_eval_shape(training.step, experiment, first.key, first.state, step)
        eqx.filter_eval_shape(
            training.evaluate, experiment, first.key, first.model, first.tasks, step
        )


def _train(
    experiment: Experiment, recorders: list[Recorder], on_progress: Callable[[int, int], None]
) -> None:
    def report() -> None:
        done = sum(x.step if x.active else experiment.num_steps for x in recorders)
        on_progress(done, len(recorders) * experiment.num_steps)

    for recorder in recorders:
        if recorder.active:
            recorder.begin()
    # The layout follows the seeds asked for, not those left, so that resuming changes no bit.
    num_teams = devices.count_teams(len(recorders), experiment.batch_size)
    slots = num_teams * (1 if devices.on_cpu() else math.ceil(len(recorders) / num_teams))
    length = 1
    while behind := sorted((x for x in recorders if x.active), key=lambda x: x.step)[:slots]:
        report()
        length = min(length, *(x.steps_to_next_event() for x in behind))
        began = time.monotonic()
        results = _advance(experiment, num_teams, slots, [x.now for x in behind], length)
        length = math.ceil(length * _STRETCH_SECONDS / (time.monotonic() - began))
        for recorder, (state, step) in zip(behind, results, strict=True):
            recorder.arrive(state, step)


def _advance(
    experiment: Experiment, num_teams: int, slots: int, runs: list[Checkpoint], length: int
) -> list[tuple[training.TrainState, int]]:
    """Each run's state after `length` more steps. Spare slots are given no steps to take."""
    experiment = replace(
        experiment, measuring=training.Measuring()
    )  # Or its changes would compile.
    spare = slots - len(runs)
    filled = runs + runs[:1] * spare
    seeds = np.array([x.seed for x in filled], np.int32)
    starts = np.array([x.step for x in filled], np.int32)
    stops = starts + np.array([length] * len(runs) + [0] * spare, np.int32)
    states = jax.tree.map(
        lambda *leaves: (jnp if is_key(leaves[0]) else np).stack(leaves), *(x.state for x in filled)
    )
    states, steps = computing.compute(
        lambda: jax.device_get(
            training.advance_seeds(experiment, num_teams, seeds, states, starts, stops)
        )
    )
    return [
        (jax.tree.map(lambda x, i=i: x[i] if is_key(x) else np.array(x[i]), states), int(steps[i]))
        for i in range(len(runs))
    ]


def _save_unfinished(recorders: list[Recorder], cause: BaseException) -> None:
    for recorder in recorders:
        if not (recorder.active and recorder.status.state == "running"):
            continue
        if isinstance(cause, KeyboardInterrupt):
            recorder.save("stopped", str(cause))
            continue
        with contextlib.suppress(OSError):  # The cause, a full disk say, matters more.
            recorder.save("failed", str(cause))
        with contextlib.suppress(OSError):
            recorder.note("failed", str(cause))


def _outcome(recorder: Recorder, trained: bool) -> Outcome:
    folder: RunFolder = recorder.folder
    metrics = (folder.rows() or [{}])[-1] | folder.final()
    return Outcome(folder.path, recorder.config.seed, recorder.status, metrics, trained)
