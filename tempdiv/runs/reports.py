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
    """For each `shift`, the model's errors, and under `references` the same for each of those."""
    reports = []
    for shift in shifts:
        found = training.under_shift(experiment, key, run.model, run.tasks, np.float32(shift))
        errors = {name: _summarise(x) for name, x in jax.device_get(found).items()}
        reports.append({"shift": shift, **errors.pop("model"), "references": errors})
    return reports


def _summarise(curves: Mapping[str, np.ndarray]) -> dict[str, Any]:
    summary = {}
    for name, x in curves.items():
        summary |= {f"{name}_best": x.min(), f"{name}_mean": x.mean(), f"{name}_last": x[-1]}
    return floats(summary) | {"by_position": floats(curves)}
