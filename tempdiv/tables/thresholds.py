"""The M from which a set of runs generalises, and what each run counts as on the way there."""

import math

import numpy as np
import pandas as pd

from tempdiv import analysis
from tempdiv.analysis.verdict import MEASURES, Measure
from tempdiv.tables.judging import is_off_prior
from tempdiv.tables.runs import Runs

THRESHOLD_PARTS = ("threshold", "low", "high", "least", "most")
THRESHOLD_COLUMNS = [measure.prefix + name for measure in MEASURES for name in THRESHOLD_PARTS]


def counted(values: pd.Series, doubt: pd.Series, measure: Measure) -> pd.Series:
    """What each run's share or skill counts as, in a curve over M and so in a threshold.

    Every seed counts. But one that is like neither reference has not generalised, however high its
    value, and so it counts as the level at most.
    """
    return values.mask((doubt == "neither") & (values > measure.level), measure.level)


def as_counted(runs: Runs) -> Runs:
    """With the metrics of the share and of the skill as they are `counted`."""
    columns = {}
    for measure in MEASURES:
        name = measure.metric(runs.roles)
        columns[name] = counted(runs.get(name), runs["doubt"], measure)
    return runs.assign(**columns)


def thresholds(runs: Runs) -> dict[str, float]:
    """Of runs that differ only in M and the seed: the `threshold`, from `low` to `high` at 95%.

    `least` and `most` are the range of M: a threshold of 0 is below it, and one of ∞ above. Those
    five are by the share. The same five by skill start with `skill_`. All are NaN if any run's
    tasks are not from the prior, since the measures are then of another problem.
    """
    if is_off_prior(runs).any():
        return dict.fromkeys(THRESHOLD_COLUMNS, math.nan)
    table = as_counted(runs.where(np.isfinite(runs["task_diversity"]))).table  # pyright: ignore[reportArgumentType]
    numbers = []
    for measure in MEASURES:
        metric = measure.metric(runs.roles)
        cells = table.dropna(subset=metric).groupby("task_diversity")
        values = {cell["task_diversity"].iloc[0]: list(cell[metric]) for _, cell in cells}
        numbers += analysis.threshold(values, measure.level)
        numbers += [min(values, default=math.nan), max(values, default=math.nan)]
    return dict(zip(THRESHOLD_COLUMNS, numbers, strict=True))
