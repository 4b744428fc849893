"""The task-diversity threshold: the M at which the ridge share crosses ½."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tempdiv.schedules import AbstractSchedule, Cycle

_CONFIDENCE = 0.95


class Threshold(NamedTuple):
    """A threshold and its 95% interval. 0 stands for below the least M, and ∞ for above the most.

    The interval is NaN if the crossing rests on a single seed.
    """

    estimate: float
    low: float
    high: float


def crossing(diversities: Sequence[float], shares: Float[np.ndarray, " n"]) -> float:
    """The M, ascending in `diversities`, from which `shares` stay above ½; linear in log M."""
    below = np.flatnonzero(shares <= 0.5)
    if len(below) == 0:
        return 0.0
    if (i := below[-1]) == len(shares) - 1:
        return math.inf
    fraction = (0.5 - shares[i]) / (shares[i + 1] - shares[i])
    return float(diversities[i] * (diversities[i + 1] / diversities[i]) ** fraction)


def threshold(shares: Mapping[float, Sequence[float]]) -> Threshold:
    """The crossing of the mean over seeds, given each seed's ridge share at each M.

    The interval holds the M at which Student's 95% interval for the mean includes ½: it runs
    between the crossings of that band's two edges. With a handful of seeds a bootstrap would be
    too narrow.
    """
    diversities = sorted(shares)
    seeds = [np.asarray(shares[m], float) for m in diversities]
    if not seeds:
        return Threshold(math.nan, math.nan, math.nan)
    means = np.array([x.mean() for x in seeds])
    estimate = crossing(diversities, means)

    above = int(np.searchsorted(diversities, estimate, side="right"))
    if any(len(x) < 2 for x in seeds[max(above - 1, 0) : above + 1]):
        return Threshold(estimate, math.nan, math.nan)
    margins = np.array([margin(x) if len(x) > 1 else 0 for x in seeds])
    return Threshold(
        estimate, crossing(diversities, means + margins), crossing(diversities, means - margins)
    )


def predicted_threshold(stationary: float, schedule: AbstractSchedule, steps: float) -> float:
    """The M at which this drift shows as many tasks in `steps` updates as the threshold without it.

    With the run's length that is what total task diversity predicts (§6.2), and with a memory
    window what effective diversity does (§6.3). A cycle through too small a pool never gets there.
    """
    if isinstance(schedule, Cycle):
        if schedule.pool_size < stationary:
            return math.inf
        return max(stationary - steps / float(schedule.period), 0)
    return stationary * schedule.num_tasks / float(schedule.diversity(steps))


def margin(x: Float[np.ndarray, " seeds"]) -> float:
    """Half of Student's 95% interval for the mean; NaN for fewer than two values."""
    if len(x) < 2:
        return math.nan
    from scipy import special  # Importing it would slow the start of every command.

    return special.stdtrit(len(x) - 1, (1 + _CONFIDENCE) / 2) * x.std(ddof=1) / math.sqrt(len(x))
