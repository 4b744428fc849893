"""Training a configuration or an experiment into its folders."""

import os
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tempdiv._common.given import as_path
from tempdiv.analysis.measures import with_own_aside
from tempdiv.analysis.verdict import Judgement
from tempdiv.config import Config
from tempdiv.errors import InputError
from tempdiv.instruments.verdict import judge_run
from tempdiv.runs import computing, signals, stretches
from tempdiv.runs.opening import OpenRun, open_runs
from tempdiv.runs.origin import blank_checkpoint
from tempdiv.runs.recorder import Recorder, evaluation
from tempdiv.store.folder import Status
from tempdiv.store.record import Parts
from tempdiv.store.seeds import place_seeds
from tempdiv.training import Experiment


@dataclass(frozen=True)
class Outcome:
    """How a seed ended. `trained` says if this call took part.

    `metrics` is its last row, with what was measured once at the end. If it is done, its `verdict`
    has its `score` and its `reading`.
    """

    folder: Path
    seed: int
    status: Status
    metrics: dict[str, Any]
    trained: bool
    verdict: Judgement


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
        An outcome for each seed, with its `folder`, `seed`, `status` and final `metrics`. Its
        `verdict` has the `score` and the `reading`, and `trained` says whether this call took part.

    Example:
        >>> (outcome,) = tempdiv.run(tempdiv.configure("small-urn", num_steps=10), "runs/brief")
        >>> outcome.status.state
        'done'
    """
    out, experiment = as_path(out), None
    if isinstance(config, Experiment):
        experiment, record = config, Parts.of(config, out.resolve().name, settings)
    elif settings:
        raise InputError(f"{next(iter(settings))} belongs in the configuration: give it there.")
    else:
        record = config
    places = place_seeds(record, out, seeds)
    choices = {"force_restart": force_restart, "same_version": same_version}
    with signals.deferred(), open_runs(places, experiment, **choices) as runs:
        return train_to_end(runs, on_progress, on_metrics, on_loss)


def train_to_end(
    runs: list[OpenRun],
    on_progress: Callable[[int, int], None],
    on_metrics: Callable[[dict[str, Any]], None],
    on_loss: Callable[[float], None],
) -> list[Outcome]:
    """Train these seeds of one configuration to their end. The callbacks are those of `run`."""
    first = runs[0]
    is_shared = all(run.experiment is first.experiment for run in runs)
    layout = stretches.Layout.of(len(runs) if is_shared else 1, first.experiment.batch_size)
    compiling = []
    if first.initial and first.experiment.num_steps:  # While the first state is computed.
        blank = blank_checkpoint(first.experiment, first.initial, first.record)
        compiling = computing.compile_ahead(layout.program([blank], [0]), evaluation(blank))
    recorders = [Recorder(run, on_metrics) for run in runs]
    trained = [recorder.active for recorder in recorders]

    def report() -> None:
        under_way = [recorder for recorder in recorders if recorder.active and recorder.step]
        if under_way:
            losses = [float(recorder.latest.state.loss) for recorder in under_way]
            on_loss(sum(losses) / len(losses))
        done = sum(recorder.done for recorder in recorders)
        on_progress(done, len(recorders) * first.experiment.num_steps)
        signals.wait_for(lambda: wait(compiling))

    for together in [recorders] if is_shared else [[recorder] for recorder in recorders]:
        stretches.train(together, layout, report)
    return [_outcome(*pair) for pair in zip(recorders, trained, strict=True)]


def _outcome(recorder: Recorder, trained: bool) -> Outcome:
    folder, experiment = recorder.folder, recorder.experiment
    history = folder.lines().after(recorder.step / 2) or [folder.lines().last()]
    own = experiment.measuring.metrics
    metrics = with_own_aside(history[-1], own) | folder.final()
    verdict = judge_run(history if recorder.status.state == "done" else [], experiment.posed, own)
    return Outcome(folder.path, recorder.record.seed, recorder.status, metrics, trained, verdict)
