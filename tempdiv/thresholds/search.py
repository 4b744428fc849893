"""Looking for a threshold with few runs: where to train next, and when to stop."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tempdiv.thresholds.curve import Curve

Finding = Literal["narrow", "wide", "no crossing", "crosses twice", "too few runs"]

# With fewer runs near the crossing, a search would often stop just because they happen to agree.
_FEWEST_NEAR = 7
# So many seeds must agree before the search believes that a curve is on the wrong side somewhere.
_SEEDS_TO_CONFIRM = 3
# The most new sizes in one round. Any more would mostly lie far from the threshold.
_STRIDE = 4


class Search(NamedTuple):
    """It looks among `sizes`, from the M `start`, for where a curve crosses its level.

    The sizes ascend in steps of about √2. The search is content with an interval whose ends are
    `within` that factor of each other.
    """

    sizes: Sequence[float]
    start: float
    within: float

    def finding(self, curve: Curve) -> Finding:
        """What these runs show. Only a "narrow" or a "wide" finding has a threshold."""
        found = curve.threshold
        if not found.is_found:
            return "too few runs" if self.next_sizes(curve, 1) else "no crossing"
        if curve.falls:
            return self._mirrored().finding(curve.mirrored)
        if math.isnan(found.low):
            return "too few runs"
        if early := _early_passes(curve):
            return "too few runs" if _unconfirmed(curve, early) else "crosses twice"
        return "narrow" if self._is_settled(curve) else "wide"

    def next_sizes(self, curve: Curve, count: int) -> list[float]:
        """The M of each of up to `count` more runs. There are none once the search is over."""
        if curve.falls:
            reciprocals = self._mirrored().next_sizes(curve.mirrored, count)
            originals = {1 / size: size for size in [*curve.distinct_sizes, *self.sizes]}
            sizes = [originals[size] for size in reciprocals]
        else:
            sizes = list(itertools.islice(self._most_useful_first(curve), count))
        if not sizes and curve.may_fall and len(curve) and not curve.threshold.is_found:
            # Far from its crossing a curve is flat, and its slope there may point the wrong way.
            return [*self._beyond(curve, 0), *self._beyond(curve, math.inf)][:count]
        return sizes

    def _mirrored(self) -> "Search":
        return Search([1 / size for size in reversed(self.sizes)], 1 / self.start, self.within)

    def _most_useful_first(self, curve: Curve) -> Iterator[float]:
        """Each later run is chosen as if the earlier ones will surprise nobody."""
        if not len(curve):
            # A preset's M is usually under its threshold.
            yield from dict.fromkeys(self._nearest(self.start * x) for x in (1, 4, 2, 8))
            return
        found = curve.threshold
        if not found.is_found:
            # One odd seed at the end of the range must not decide that there is no crossing.
            end = curve.distinct_sizes[-1 if found.estimate else 0]
            yield from self._beyond(curve, found.estimate) or _unconfirmed(curve, [end])
        elif early := _early_passes(curve):
            yield from _unconfirmed(curve, early)
        elif not self._is_settled(curve):
            yield from self._narrowing(curve)

    def _is_settled(self, curve: Curve) -> bool:
        found = curve.threshold
        has_enough = len(curve.near(found.estimate)) >= _FEWEST_NEAR
        return has_enough and found.high <= self.within * found.low

    def _nearest(self, size: float) -> float:
        return min(self.sizes, key=lambda other: abs(math.log(other / size)))

    def _beyond(self, curve: Curve, end: float) -> list[float]:
        """Sizes past those that were trained, towards 0 or ∞, in doublings."""
        last, factor = (curve.distinct_sizes[-1], 2) if end else (curve.distinct_sizes[0], 0.5)
        sizes = dict.fromkeys(self._nearest(last * factor**x) for x in range(1, _STRIDE + 1))
        return [size for size in sizes if (size > last if end else size < last)]

    def _narrowing(self, curve: Curve) -> Iterator[float]:
        """Again and again, the M at which one more run would narrow the interval most."""
        estimate = curve.threshold.estimate
        fit = curve.near(estimate).fit(estimate)
        candidates = sorted(self.sizes, key=lambda size: abs(math.log(size / estimate)))[:5]
        places = np.log2(np.array(candidates) / estimate)
        ends = np.array([-0.5, 0.5]) * math.log2(self.within)
        planned = np.zeros(0)
        while True:
            best = fit.best_place(places, planned, ends)
            planned = np.append(planned, places[best])
            yield candidates[best]


def _early_passes(curve: Curve) -> list[float]:
    """The sizes well below the threshold at which the mean is above the level even so."""
    is_early = curve.distinct_sizes < curve.threshold.low / 2
    return list(curve.distinct_sizes[is_early & (curve.means > curve.level)])


def _unconfirmed(curve: Curve, sizes: list[float]) -> list[float]:
    """The runs that would give each of these sizes enough seeds, a seed of each in turn."""
    return [
        size
        for count in range(_SEEDS_TO_CONFIRM)
        for size in sizes
        if np.sum(curve.sizes == size) <= count
    ]
