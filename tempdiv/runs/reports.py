"""What a run measures at its end, as plain numbers, ready for JSON."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from tempdiv import analysis, schedules, training
from tempdiv.config.build import build
from tempdiv.config.general import MOST_MEMORY_TASKS
from tempdiv.errors import InputError
from tempdiv.keys import Stream
from tempdiv.schedules.base import schedule_step
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.parts import Recipe
from tempdiv.training.phases import moved, renewals


def floats(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays as Python's numbers and lists."""
    return {name: np.asarray(x).tolist() for name, x in metrics.items()}


def final_report(
    run: Checkpoint, name: str, config: Recipe, held: dict[str, Any]
) -> dict[str, Any]:
    """The next piece of one of `RunFolder.lacks`, for a `final.json` that has `held`.

    A piece is a single shift, so that a job with little time still gets somewhere.
    """
    if name == "validation_size":
        loss = training.validate(run.experiment, run.key, run.model, config.validation_size)
        return {name: config.validation_size, "validation_loss": float(loss)}
    if name == "memory_size":
        found = fit_window(run, run.key, config.memory_size)
        return {name: config.memory_size, "memory": memory_report(run, found)}
    key, shifts = "shifts" if name == "shift" else name, config.shift or [0.0]
    reports = {x["shift"]: x for x in held.get(key, [])}
    for shift in [x for x in shifts if x not in reports][:1]:
        if name == "shift":
            (reports[shift],) = shift_reports(run.experiment, run.key, run, [shift])
        else:
            reports[shift] = _posterior_report(run, shift)
    return {key: [reports[x] for x in shifts if x in reports]}


def shift_reports(
    experiment: training.Experiment, key: jax.Array, run: Checkpoint, shifts: Iterable[float]
) -> list[dict[str, Any]]:
    """An `error_report` for each `shift`."""
    arguments = experiment, key, run.model, run.state.tasks
    return [
        {"shift": shift, **error_report(training.under_shift(*arguments, np.float32(shift)))}
        for shift in shifts
    ]


def error_report(found: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The model's best, mean and last error, and under `references` the same for each of those."""
    errors = {name: _summarise(x) for name, x in jax.device_get(found).items()}
    return {**errors.pop("model"), "references": errors}


def fit_window(run: Checkpoint, key: jax.Array, sequences: int) -> analysis.Memory:
    """Replay the run's tasks, and fit the window over them that best explains its model."""
    experiment, schedule = run.experiment, run.experiment.schedule
    require_rules_for_memory(experiment)
    if not 0 < schedule.num_tasks <= MOST_MEMORY_TASKS:
        raise InputError(
            f"This run has M = {schedule.num_tasks or '∞'}, and a memory window needs a task set "
            f"of at most {MOST_MEMORY_TASKS:,}. Measure it with `tempdiv eval`."
        )
    began = _phase_began(run)
    lags = analysis.spaced_lags(max(run.step - began, 1))
    steps, start = np.int32(run.step - began - lags[::-1]), moved(run.state.start, began)
    history = schedules.tasks_after(schedule, run.key, steps, start)[::-1]
    parts = run.model, Stream.MEMORY.key(key), schedule.prior, experiment.process
    found = analysis.fit_memory(*parts, history, lags, sequences, experiment.problem)
    if began and found.reason:
        scope = f" (only the last phase, from step {began:,}, is replayed)"
        return dataclasses.replace(found, reason=found.reason + scope)
    return found


def require_rules_for_memory(experiment: training.Experiment) -> None:
    """A window is fitted as a mixture of the memoriser and the generalising reference."""
    problem = experiment.posed
    problem.require("memoriser")
    names = []
    tasks = jax.ShapeDtypeStruct((1, problem.prior.dim), np.float32)
    jax.eval_shape(lambda x: names.extend(problem.references(x)), tasks)
    if problem.roles.generalising not in names:
        raise InputError(
            f"A memory window needs a generalising reference, and {type(problem).__name__} has "
            f"none named {problem.roles.generalising}: add one to its `references` and `roles`."
        )


def memory_report(
    run: Checkpoint, found: analysis.Memory, threshold: float | None = None
) -> dict[str, Any]:
    """`found` as plain numbers, with the run's total and effective task diversity.

    Both count from the step `since`, at which the present phase's tasks took over, or else from 0.
    Given the `threshold` without drift, it adds those that the two predict under this drift.
    """
    schedule, report = run.experiment.schedule, floats(dataclasses.asdict(found))
    report["since"] = _phase_began(run)
    spans = {"total": run.step - report["since"], "effective": found.window or math.nan}
    for name, steps in spans.items():
        report[f"{name}_diversity"] = float(schedule.diversity(steps))
        if threshold is not None:
            report[f"{name}_threshold"] = analysis.predicted_threshold(threshold, schedule, steps)
    return report


def _phase_began(run: Checkpoint) -> int:
    """The step at which the present schedule took over. Tasks are replayed from there."""
    if run.config is None:  # Only the change of phase puts a schedule's count behind the run's.
        return max(0, -np.asarray(schedule_step(0, run.state.start)).item())
    return max([0, *(x for x in renewals(build(run.config)) if x < run.step)])


def _posterior_report(run: Checkpoint, shift: float) -> dict[str, Any]:
    experiment = run.experiment
    parts = Stream.SHIFTED.key(run.key), experiment.schedule.prior, experiment.process
    count = experiment.measuring.eval_batch_size
    curves = analysis.concentration(*parts, np.float32(shift), count, problem=experiment.problem)
    return {"shift": shift, **floats(curves)}


def _summarise(curves: Mapping[str, np.ndarray]) -> dict[str, Any]:
    summary = {}
    for name, x in curves.items():
        summary |= {f"{name}_best": x.min(), f"{name}_mean": x.mean(), f"{name}_last": x[-1]}
    return floats(summary) | {"by_position": floats(curves)}
