"""From runs to their curve over M, and to its threshold."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tempdiv._common.text import rounded
from tempdiv.analysis.measures import MEASURES, Measure
from tempdiv.analysis.verdict import late_means
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import is_off_prior
from tempdiv.thresholds.curve import Curve, Threshold

THRESHOLD_PARTS = ("threshold", "low", "high", "least", "most")
THRESHOLD_COLUMNS = [measure.prefix + name for measure in MEASURES for name in THRESHOLD_PARTS]
_MOST_STEPS = 64


def curve_of(runs: Runs, measure: Measure, over: str = "task_diversity") -> Curve:
    """Of independent runs that differ only in the seed and in the setting that it is `over`.

    Every finished run counts as it is, if that setting is positive and finite. The curve is empty
    if any run's tasks are not from the prior, since the measures are then of another problem.
    """
    if is_off_prior(runs).any():
        return Curve.of([], measure.level)
    columns = [over, "seed", measure.metric(runs.roles)]
    rows = runs.table.reindex(columns=columns).to_numpy(float)
    is_usable = np.isfinite(rows).all(axis=1) & (rows[:, 0] > 0)
    return Curve.of(rows[is_usable], measure.level, may_fall=over != "task_diversity")


def thresholds(runs: Runs, measures: Iterable[Measure] = MEASURES) -> dict[str, float]:
    """Of runs that differ only in M and the seed: the `threshold`, from `low` to `high` at 95%.

    `least` and `most` are the range of M: a threshold of 0 is below it, and one of ∞ above. Those
    five are by the score. The same five by skill start with `skill_`, and by share with `share_`.
    """
    numbers = {}
    for measure in measures:
        curve = curve_of(runs, measure)
        sizes = curve.distinct_sizes.tolist() or [math.nan]
        names = (measure.prefix + part for part in THRESHOLD_PARTS)
        numbers |= zip(names, [*curve.threshold, sizes[0], sizes[-1]], strict=True)
    return numbers


def thresholds_by_step(runs: Runs, measures: Iterable[Measure] = MEASURES) -> list[dict[str, Any]]:
    """The same at each `step`, or at evenly spaced ones, as if the runs had ended there."""
    rows = runs.histories().dropna(subset=["score", "share"], how="all")
    phases = [name for name in ("run", "phase_number") if name in rows]
    for _, own in rows.dropna(subset="score").groupby(phases, dropna=False):
        rows.loc[own.index, "score"] = late_means(own["step"].to_numpy(), own["score"].to_numpy())
    # Runs may be evaluated at different periods, and a threshold rests on all of them.
    runs_at = rows.groupby("step")["run"].nunique()
    steps = runs_at.index[runs_at == rows["run"].nunique()]
    kept = steps[:: -math.ceil(len(steps) / _MOST_STEPS) or 1]
    by_step = rows[rows["step"].isin(kept)].groupby("step")
    return [{"step": step} | thresholds(runs.holding(own), measures) for step, own in by_step]


def ratio_in_words(name: str, control: str, ratio: Threshold) -> str:
    """The sentence that compares the threshold of the configuration `name` with its control's."""
    estimate, low, high = map(rounded, ratio)
    words = f"The threshold for {name} is {estimate} times that for {control}"
    if math.isnan(ratio.low):
        return f"{words}, with too few runs for an interval."
    words += f" (95% from {low} to {high})."
    if ratio.low <= 1 <= ratio.high:
        words += " These runs do not show that the two differ."
    return words
