"""Measurements as plain numbers, ready for JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from tempdiv import training
from tempdiv.runs.checkpoint import Checkpoint


def floats(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays as Python's numbers and lists."""
    return {name: np.asarray(x).tolist() for name, x in metrics.items()}


def shift_reports(
    experiment: training.Experiment, key: jax.Array, run: Checkpoint, shifts: Iterable[float]
) -> list[dict[str, Any]]:
    """An `error_report` for each `shift`."""
    arguments = experiment, key, run.model, run.tasks
    return [
        {"shift": shift, **error_report(training.under_shift(*arguments, np.float32(shift)))}
        for shift in shifts
    ]


def error_report(found: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The model's best, mean and last error, and under `references` the same for each of those."""
    errors = {name: _summarise(x) for name, x in jax.device_get(found).items()}
    return {**errors.pop("model"), "references": errors}


def _summarise(curves: Mapping[str, np.ndarray]) -> dict[str, Any]:
    summary = {}
    for name, x in curves.items():
        summary |= {f"{name}_best": x.min(), f"{name}_mean": x.mean(), f"{name}_last": x[-1]}
    return floats(summary) | {"by_position": floats(curves)}
