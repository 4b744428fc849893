"""Thresholds as a fitted memory window predicts them (Effiezal Aswadi et al. 2026, §6.5)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempdiv import analysis
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.config.registry import PARTS
from tempdiv.schedules import AbstractSchedule
from tempdiv.tables import families
from tempdiv.tables.groups import groups


def ranged_over() -> list[str]:
    """The settings in which the runs of one comparison differ."""
    rates = [rate.name for rate in map(families.rate_of, PARTS["nonstat"]) if rate]
    return ["task_diversity", "nonstat", "learning_rate", *rates]


def predictions(runs: pd.DataFrame, configs: Mapping[str, Config]) -> pd.DataFrame:
    """A row per learning rate, cell with a fitted window, and rate of drift.

    `window` is the geometric mean over the seeds that have one. `threshold` is as measured,
    `effective` is what the window predicts from the `stationary` one, and `total` is what total
    task diversity predicts. Each `…_low` and `…_high` is an end of a 95% interval; those of a
    prediction take both its inputs at their ends.
    """
    rows = []
    usable = runs[~runs["nonstat"].isin(["cycle", families.IN_PHASES])]
    for rate, same_rate in usable.groupby("learning_rate"):
        drifts = _measured_thresholds(same_rate, configs)
        stationary = next((row for _, row, config in drifts if config.nonstat == "none"), None)
        if stationary is None:
            continue
        for _, fitted in groups(same_rate[same_rate["memory_fitted"]]):
            window, shortest, longest = _window(fitted["window"].dropna().to_numpy(float))
            shared = {
                "learning_rate": rate,
                "fitted_on": fitted["run"].iloc[0].partition("/")[0],
                "seeds_with_window": fitted["window"].count(),
                **_ranged("window", window, shortest, longest),
                **_ranged(
                    "stationary", stationary["threshold"], stationary["low"], stationary["high"]
                ),
            }
            for kind, row, config in drifts:
                if config.nonstat == "none":
                    continue
                schedule = build(config).schedule
                # A longer window lowers the threshold, so the longest goes with the low end.
                effective = _predicted(stationary, schedule, [window, longest, shortest])
                total = _predicted(stationary, schedule, [config.num_steps] * 3)
                rows.append(
                    shared
                    | {"nonstat": kind, "drift": row["drift"]}
                    | {"least": row["least"], "most": row["most"]}
                    | _ranged("threshold", row["threshold"], row["low"], row["high"])
                    | _ranged("effective", *effective)
                    | _ranged("total", *total)
                )
    return pd.DataFrame(rows)


def _measured_thresholds(
    runs: pd.DataFrame, configs: Mapping[str, Config]
) -> list[tuple[str, dict[Any, Any], Config]]:
    """For each rate of drift: its kind, its row of `families.thresholds`, and a run's settings."""
    drifts = []
    for kind, _, family in families.families(runs):
        for row in families.thresholds(family).to_dict("records"):
            first_run = family[family["drift"] == row["drift"]]["run"].iloc[0]
            drifts.append((kind, row, configs[first_run]))
    return drifts


def _predicted(
    stationary: dict[Any, Any], schedule: AbstractSchedule, windows: list[float]
) -> list[float]:
    """What the `stationary` threshold, its low end and its high end become, each at its window."""
    return [
        analysis.predicted_threshold(stationary[end], schedule, window)
        for end, window in zip(["threshold", "low", "high"], windows, strict=True)
    ]


def _window(windows: np.ndarray) -> tuple[float, float, float]:
    if not len(windows):
        return math.nan, math.nan, math.nan
    logs = np.log(windows)
    mean, margin = logs.mean(), analysis.margin(logs)
    return math.exp(mean), math.exp(mean - margin), math.exp(mean + margin)


def _ranged(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}
