"""A checkpoint's memory of its own task history: what `tempdiv memory` measures."""

import dataclasses
import math
from typing import Any

import numpy as np

from tempdiv import analysis, schedules, training
from tempdiv.errors import InputError
from tempdiv.keys import Stream
from tempdiv.runs.checkpoint import Checkpoint
from tempdiv.runs.config import MOST_MEMORY_SEQUENCES, MOST_MEMORY_TASKS
from tempdiv.runs.probes import measuring_key
from tempdiv.runs.reports import floats
from tempdiv.runs.values import count


def memory(
    run: Checkpoint, *, sequences: int | str = 1024, seed: int | str | None = None
) -> analysis.Memory:
    """Replay the run's tasks, and fit the window over them that best explains its model."""
    process = training.regression_of(run.experiment, "A memory window is fitted against ridge")
    sequences = count("--sequences", sequences, 1, MOST_MEMORY_SEQUENCES)
    schedule, key = run.experiment.schedule, Stream.MEMORY.key(measuring_key(run, seed))
    if not 0 < schedule.num_tasks <= MOST_MEMORY_TASKS:
        raise InputError(
            f"This run has M = {schedule.num_tasks or '∞'}, and a memory window needs a task set "
            f"of at most {MOST_MEMORY_TASKS:,}. Measure it with `tempdiv eval`."
        )
    lags = analysis.spaced_lags(max(run.step, 1))
    steps = np.int32(run.step - lags[::-1])
    history = schedules.tasks_after(schedule, run.key, steps, run.state.start)[::-1]
    return analysis.fit_memory(run.model, key, schedule.prior, process, history, lags, sequences)


def memory_report(
    run: Checkpoint, found: analysis.Memory, threshold: float | None = None
) -> dict[str, Any]:
    """`found` as plain numbers, with the run's total and effective task diversity.

    Given the `threshold` without drift, it adds those that the two predict under this drift.
    """
    schedule, report = run.experiment.schedule, floats(dataclasses.asdict(found))
    for name, steps in {"total": run.step, "effective": found.window or math.nan}.items():
        report[f"{name}_diversity"] = float(schedule.diversity(steps))
        if threshold is not None:
            report[f"{name}_threshold"] = analysis.predicted_threshold(threshold, schedule, steps)
    return report
