"""What the runs of one configuration measured at each M, and the threshold that follows."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from tempdiv._common.statistics import CONFIDENCE
from tempdiv.thresholds.fit import Fit

# Runs within this many doublings of the crossing enter the fit. Further off, seeds differ by much
# more or much less than they do at the crossing, which would mislead it about the noise.
_REACH = 2.2
# A line takes two runs, and its noise at least two more.
_FEWEST_RUNS = 4
_REFITS = 2


class Threshold(NamedTuple):
    """A threshold and its 95% interval. 0 stands for below the least M, and ∞ for above the most.

    The interval is NaN if the crossing rests on a single seed, or on fewer than four runs.

    Attributes:
        estimate: The M at which the mean over seeds crosses the level.
        low: The lower end of the interval.
        high: The upper end.
    """

    estimate: float
    low: float
    high: float

    @property
    def is_found(self) -> bool:
        """Whether it lies among the M that were trained."""
        return 0 < self.estimate < math.inf

    def reciprocal(self) -> "Threshold":
        with np.errstate(divide="ignore"):
            return Threshold(*(1 / np.array([self.estimate, self.high, self.low])).tolist())


NO_THRESHOLD = Threshold(math.nan, math.nan, math.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """For each run of one configuration: its M, its seed, and a value that should pass `level`.

    Another positive setting may stand for M. The values then `may_fall` as it grows.
    """

    sizes: Float[np.ndarray, " runs"]
    seeds: Float[np.ndarray, " runs"]
    values: Float[np.ndarray, " runs"]
    level: float
    may_fall: bool = False

    @classmethod
    def of(cls, runs: Iterable[ArrayLike], level: float, may_fall: bool = False) -> Self:
        """From each run's M, seed and value."""
        sizes, seeds, values = np.array(list(runs), float).reshape(-1, 3).T
        return cls(sizes, seeds, values, level, may_fall)

    def __len__(self) -> int:
        return len(self.sizes)

    def only(self, kept: Bool[np.ndarray, " runs"]) -> "Curve":
        return Curve(self.sizes[kept], self.seeds[kept], self.values[kept], self.level)

    @functools.cached_property
    def distinct_sizes(self) -> Float[np.ndarray, " sizes"]:
        """Each M that has a run, in ascending order."""
        return np.unique(self.sizes)

    @functools.cached_property
    def means(self) -> Float[np.ndarray, " sizes"]:
        """The mean over seeds at each of those."""
        return np.array([self.values[self.sizes == size].mean() for size in self.distinct_sizes])

    @functools.cached_property
    def falls(self) -> bool:
        """Whether it may, and the line through all its means does."""
        has_slope = self.may_fall and len(self.distinct_sizes) > 1
        return has_slope and np.polyfit(np.log(self.distinct_sizes), self.means, 1)[0] < 0

    @functools.cached_property
    def mirrored(self) -> "Curve":
        """Against the reciprocal sizes, along which a falling curve rises."""
        return Curve(1 / self.sizes, self.seeds, self.values, self.level)

    def near(self, size: float) -> "Curve":
        """The runs within reach of this M, and at least those of the sizes on either side."""
        distinct = self.distinct_sizes
        is_near = np.abs(np.log2(distinct / size)) <= _REACH
        above = np.clip(np.searchsorted(distinct, size), 1, max(len(distinct) - 1, 1))
        is_near[above - 1 : above + 1] = True
        return self.only(np.isin(self.sizes, distinct[is_near]))

    def fit(self, centre: float) -> Fit:
        """Of all its runs, with x = 0 at the M `centre`."""
        return Fit.of(np.log2(self.sizes / centre), self.values - self.level, self.seeds)

    @functools.cached_property
    def threshold(self) -> Threshold:
        """The M at which the fit crosses the level, and all those at which it may (Fieller, 1954).

        The straight lines between the means say roughly where to fit.
        """
        if not len(self):
            return NO_THRESHOLD
        if self.falls:
            return self.mirrored.threshold.reciprocal()
        found = Threshold(crossing(self.distinct_sizes, self.means, self.level), math.nan, math.nan)
        near, centre = self, found.estimate
        for _ in range(_REFITS):  # Each fit is centred on the crossing of the one before.
            centre = float(np.clip(found.estimate, near.distinct_sizes[0], near.distinct_sizes[-1]))
            near = self.near(centre)
            if not near.can_be_fitted():
                return found
            found = near._threshold_from_fit(centre)

        # An end that lies beyond the near runs may yet be bounded by the others.
        is_open_below = found.low == 0 and near.sizes.min() > self.sizes.min()
        is_open_above = found.high == math.inf and near.sizes.max() < self.sizes.max()
        return self._threshold_from_fit(centre) if is_open_below or is_open_above else found

    def can_be_fitted(self) -> bool:
        return (
            len(self) >= _FEWEST_RUNS and len(self.distinct_sizes) > 1 and len(set(self.seeds)) > 1
        )

    def _threshold_from_fit(self, centre: float) -> Threshold:
        sizes = np.geomspace(self.distinct_sizes[0], self.distinct_sizes[-1], 129)
        above = self.fit(centre).chance_above(np.log2(sizes / centre))
        estimate = crossing(sizes, above, 0.5)

        # Each end is the first M, going outwards, at which the curve is surely off the level.
        tail, after = (1 - CONFIDENCE) / 2, int(np.searchsorted(sizes, estimate))
        lower, upper = slice(after + 1), slice(max(after - 1, 0), None)
        low = crossing(sizes[lower], above[lower], tail)
        reciprocal_high = crossing(1 / sizes[upper][::-1], 1 - above[upper][::-1], tail)
        return Threshold(estimate, low, 1 / reciprocal_high if reciprocal_high else math.inf)


def crossing(
    sizes: Sequence[float] | np.ndarray, values: Float[np.ndarray, " n"], level: float = 0.5
) -> float:
    """The M from which `values` stay above `level`, if they are linear in log M between `sizes`.

    It is 0 if that is below all of those, which are in ascending order, and ∞ if it is above them.
    """
    below = np.flatnonzero(values <= level)
    if len(below) == 0:
        return 0.0
    if (i := below[-1]) == len(values) - 1:
        return math.inf
    fraction = (level - values[i]) / (values[i + 1] - values[i])
    return float(sizes[i] * (sizes[i + 1] / sizes[i]) ** fraction)
