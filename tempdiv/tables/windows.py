"""Thresholds as a fitted memory window predicts them (Effiezal Aswadi et al. 2026, §6.5)."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from tempdiv import analysis
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.config.registry import PARTS
from tempdiv.tables import families
from tempdiv.tables.groups import groups


def ranged_over() -> list[str]:
    """The settings in which the runs of one comparison differ."""
    rates = [x.name for x in map(families.rate_of, PARTS["nonstat"]) if x]
    return ["task_diversity", "nonstat", "learning_rate", *rates]


def predictions(runs: pd.DataFrame, configs: Mapping[str, Config]) -> pd.DataFrame:
    """A row per learning rate, cell with a fitted window, and rate of drift.

    `window` is the geometric mean over the seeds that have one. `threshold` is as measured,
    `effective` is what the window predicts from the `stationary` one, and `total` is what total
    task diversity predicts. Each `…_low` and `…_high` is an end of a 95% interval; those of a
    prediction take both its inputs at their ends.
    """
    rows = []
    for rate, same in runs[~runs["nonstat"].isin(["cycle", families.IN_PHASES])].groupby(
        "learning_rate"
    ):
        drifts = [
            (kind, row, configs[family[family["drift"] == row["drift"]]["run"].iloc[0]])
            for kind, _, family in families.families(same)
            for row in families.thresholds(family).to_dict("records")
        ]
        still = next((row for _, row, config in drifts if config.nonstat == "none"), None)
        if still is None:
            continue
        for _, fitted in groups(same[same["memory_fitted"]]):
            window, shortest, longest = _window(fitted["window"].dropna().to_numpy(float))
            shared = {
                "learning_rate": rate,
                "fitted_on": fitted["run"].iloc[0].partition("/")[0],
                "seeds_with_window": fitted["window"].count(),
                **_ranged("window", window, shortest, longest),
                **_ranged("stationary", still["threshold"], still["low"], still["high"]),
            }
            for kind, row, config in (x for x in drifts if x[2].nonstat != "none"):
                schedule = build(config).schedule
                effective, total = (
                    [
                        analysis.predicted_threshold(still[end], schedule, steps)
                        for end, steps in zip(["threshold", "low", "high"], spans, strict=True)
                    ]
                    for spans in [(window, longest, shortest), [config.num_steps] * 3]
                )
                rows.append(
                    shared
                    | {"nonstat": kind, "drift": row["drift"]}
                    | {"least": row["least"], "most": row["most"]}
                    | _ranged("threshold", row["threshold"], row["low"], row["high"])
                    | _ranged("effective", *effective)
                    | _ranged("total", *total)
                )
    return pd.DataFrame(rows)


def _window(windows: np.ndarray) -> tuple[float, float, float]:
    if not len(windows):
        return math.nan, math.nan, math.nan
    logs = np.log(windows)
    mean, margin = logs.mean(), analysis.margin(logs)
    return math.exp(mean), math.exp(mean - margin), math.exp(mean + margin)


def _ranged(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}
