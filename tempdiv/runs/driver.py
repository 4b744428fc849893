"""Training a configuration or an experiment into its folders."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from tempdiv import training
from tempdiv._common.given import as_path
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.devices.machine import allow_open_files
from tempdiv.devices.programs import make_room
from tempdiv.errors import InputError, within_memory
from tempdiv.instruments.memory import require_rules
from tempdiv.runs import computing, signals, stretches
from tempdiv.runs.building import build_seeds, trace
from tempdiv.runs.capacity import check_memory, sizes
from tempdiv.runs.origin import blank_checkpoint, started
from tempdiv.runs.recorder import Recorder, evaluation, stored_checkpoint
from tempdiv.store import files, locks, products, versions
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.record import Parts, Record
from tempdiv.store.seeds import place_seeds
from tempdiv.training import Experiment
from tempdiv.training.parts import all_calls, check_draws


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
    same_version: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    on_loss: Callable[[float], None] = lambda loss: None,
    **settings: Any,
) -> list[Outcome]:
    """Train a run in a folder, or resume it there, as `tempdiv train` does.

    On SIGINT, SIGTERM or SIGUSR2 it saves, calls any handler that you had set for that signal, and
    raises `Interrupted`.

    Args:
        config: The settings, from `configure`, or an `Experiment`.
        out: The run's folder.
        seeds: If given, this many seeds are trained in `out/seed-N`, counting up from the run's
            own.
        force_restart: Whether to discard what the folder holds, and start over.
        same_version: Declares that edits to the run's plugins or first files alter no result.
            Without it, a run whose files have changed is refused.
        on_progress: Is called with the steps that are done and the steps in all, summed over seeds.
        on_metrics: Is called with each new row of `metrics.jsonl`, and its `seed`.
        on_loss: Is called with the mean loss of the seeds' last batches.
        **settings: What an `Experiment` does not hold: `seed`, `checkpoint_period`,
            `checkpoint_seconds`, `keep_checkpoints`, `shift`, `validation_size` and `memory_size`.

    Returns:
        An outcome for each seed, with its `folder`, `seed`, `status` and final `metrics`. `trained`
        says whether this call took part.

    Example:
        >>> (outcome,) = tempdiv.run(tempdiv.configure("small-urn", num_steps=10), "runs/brief")
        >>> outcome.status.state
        'done'
    """
    out = as_path(out)
    if isinstance(config, Experiment):
        parts = Parts.of(config, out.resolve().name, settings)
        places = place_seeds(parts, out, seeds, force_restart, same_version)
        experiments = [config] * len(places)
    elif settings:
        raise InputError(f"{next(iter(settings))} belongs in the configuration: give it there.")
    else:
        places = place_seeds(config, out, seeds, force_restart, same_version)
        experiments = build_seeds(own for _, own in places)
    first_folder, record = places[0]
    _check_room(record, len(places))

    first = experiments[0]
    is_shared = all(experiment is first for experiment in experiments)
    layout = stretches.Layout.of(len(places) if is_shared else 1, first.batch_size)
    make_room(first)
    with signals.deferred(), within_memory(sizes(record)), contextlib.ExitStack() as stack:
        compiling = []
        if force_restart or not first_folder.checkpoint.exists():
            blank = rehearse(first, record)
            if first.num_steps:
                compiling = computing.compile_ahead(layout.program([blank], [0]), evaluation(blank))
        for folder, own in places:
            if force_restart or not folder.has_begun():
                files.check_writable(folder.path)
            stack.enter_context(folder.lock())
            folder.check(own, force_restart)
        if force_restart:
            for folder, _ in places:
                products.discard(folder.path)
                folder.clear()
            products.discard(out / "figures")  # Those of all the seeds together.
        elif same_version:
            for folder, own in places:
                versions.declare_same(folder, own)
        recorders = [
            Recorder(folder, experiment, own, on_metrics)
            for (folder, own), experiment in zip(places, experiments, strict=True)
        ]
        trained = [recorder.active for recorder in recorders]

        def report() -> None:
            under_way = [recorder for recorder in recorders if recorder.active and recorder.step]
            if under_way:
                losses = [float(recorder.now.state.loss) for recorder in under_way]
                on_loss(sum(losses) / len(losses))
            done = sum(recorder.done for recorder in recorders)
            on_progress(done, len(recorders) * first.num_steps)
            signals.wait_for(lambda: wait(compiling))

        teams = [recorders] if is_shared else [[recorder] for recorder in recorders]
        for team in teams:
            stretches.train(team, layout, report)
        return [_outcome(*pair) for pair in zip(recorders, trained, strict=True)]


def check(
    places: list[tuple[RunFolder, Config]], force_restart: bool = False, must_fit: bool = True
) -> None:
    """Raise whatever would stop these seeds of one configuration from starting. Writes nothing.

    Without `must_fit` they may be too large for this machine.
    """
    if must_fit:
        _, first_config = places[0]
        _check_room(first_config, len(places))
    for index, (folder, config) in enumerate(places):
        files.check_writable(folder.path)
        if folder.has_begun() and (obstacle := locks.obstacle(folder.path)):
            raise InputError(obstacle)
        if folder.checkpoint.exists() and not force_restart:
            stored_checkpoint(folder, build(config), config)
        elif index == 0 or config.init_from:  # Only then can seeds start differently.
            rehearse(build(config), config)


def _check_room(record: Record, num_seeds: int) -> None:
    allow_open_files(num_seeds, "--seeds")
    check_memory(record, num_seeds)


def seconds_per_step(config: Config) -> float:
    """The time on this machine of one update. Writes nothing."""
    check_memory(config)
    experiment = build(config).during(0)
    start = Checkpoint(experiment, training.init(experiment, jax.random.key(0)), step=0, seed=0)
    layout = stretches.Layout.of(1, config.batch_size)
    return stretches.seconds_per_step(start, layout)


def count_weights(experiment: Experiment) -> int:
    model = eqx.filter_eval_shape(experiment.make_model, jax.random.key(0))
    leaves = jax.tree.leaves(model)
    return sum(leaf.size for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct))


def rehearse(experiment: Experiment, record: Record) -> Checkpoint:
    """A `blank_checkpoint`. A start that fails, or parts that do not fit, cost nothing on disk."""
    first = blank_checkpoint(experiment, record)
    experiment.posed.check_references()
    if record.memory_size:
        require_rules(experiment.posed)
    if not all(spec.is_shipped() for spec in record.specs()):
        trace(started(experiment, record))
    check_draws(experiment, all_calls)
    return first


def _outcome(recorder: Recorder, trained: bool) -> Outcome:
    folder: RunFolder = recorder.folder
    metrics = folder.lines().last() | folder.final()
    return Outcome(folder.path, recorder.record.seed, recorder.status, metrics, trained)
