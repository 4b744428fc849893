"""From runs to their curve over M, and to its threshold."""

import math

from tempdiv._common.text import rounded
from tempdiv.analysis.measures import MEASURES, Measure
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import is_off_prior
from tempdiv.thresholds.curve import Curve, Threshold

THRESHOLD_PARTS = ("threshold", "low", "high", "least", "most")
THRESHOLD_COLUMNS = [measure.prefix + name for measure in MEASURES for name in THRESHOLD_PARTS]


def curve_of(runs: Runs, measure: Measure) -> Curve:
    """Of independent runs that differ only in M and the seed. Every finished run counts as it is.

    The curve is empty if any run's tasks are not from the prior, since the measures are then of
    another problem.
    """
    if is_off_prior(runs).any():
        return Curve.of([], measure.level)
    columns = ["task_diversity", "seed", measure.metric(runs.roles)]
    rows = runs.table.reindex(columns=columns).astype(float).dropna()
    return Curve.of(rows[rows["task_diversity"] < math.inf].to_numpy(), measure.level)


def thresholds(runs: Runs) -> dict[str, float]:
    """Of runs that differ only in M and the seed: the `threshold`, from `low` to `high` at 95%.

    `least` and `most` are the range of M: a threshold of 0 is below it, and one of ∞ above. Those
    five are by the score. The same five by skill start with `skill_`, and by share with `share_`.
    """
    numbers = []
    for measure in MEASURES:
        curve = curve_of(runs, measure)
        trained = curve.distinct_sizes.tolist() or [math.nan]
        numbers += [*curve.threshold, trained[0], trained[-1]]
    return dict(zip(THRESHOLD_COLUMNS, numbers, strict=True))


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
