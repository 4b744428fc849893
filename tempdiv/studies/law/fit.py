"""The window hypothesis, whose fitted form is a `Law`.

Under drift, the share is that of the stationary run of equal effective diversity.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tempdiv._common.statistics import jackknife_margin, student_factor
from tempdiv.thresholds.curve import crossing

WINDOWS = np.geomspace(2.0**-4, 2.0**26, 241)
"""Those at which a run's effective diversity is given. They run from none to any run's length."""

_ENDLESS = 1e30  # Stands for the count of a phase with M = ∞.


def faded(curve: Float[np.ndarray, " windows"]) -> Float[np.ndarray, " windows"]:
    """From the distinct tasks seen within each of `WINDOWS`, the count that fades (§6.3).

    With a window W, a task that was last seen ℓ steps ago counts as exp(−ℓ/W). Under a steady
    drift the two counts agree while W is well within the run.
    """
    counts = np.minimum(curve, _ENDLESS)
    lags = (WINDOWS[1:] + WINDOWS[:-1]) / 2
    return counts[0] + np.exp(-lags / WINDOWS[:, None]) @ np.diff(counts)


class Law(NamedTuple):
    """The mean share of stationary runs at each M, ascending, and the window in steps.

    The `shares` may be skills instead. `level` is the value that they cross at a threshold.
    """

    diversities: Float[np.ndarray, " n"]
    shares: Float[np.ndarray, " n"]
    window: float
    level: float = 0.5

    def share(self, diversity: Float[np.ndarray, "*batch"] | float) -> Float[np.ndarray, "*batch"]:
        """Linear in log M, and level beyond the stationary runs."""
        return np.asarray(np.interp(np.log(diversity), np.log(self.diversities), self.shares))

    def diversity(self, curve: Float[np.ndarray, " windows"]) -> float:
        """The effective diversity of a run that has this one at each of `WINDOWS`."""
        finite = np.log(np.minimum(curve, _ENDLESS))
        return math.exp(np.interp(math.log(self.window), np.log(WINDOWS), finite))

    def predict(self, curve: Float[np.ndarray, " windows"]) -> float:
        return float(self.share(self.diversity(curve)))

    def threshold(self, curves: dict[int, Float[np.ndarray, " windows"]]) -> float:
        """Of the drift that has these curves at each M. 0 is below the least, and ∞ above all."""
        stationary = crossing(self.diversities.tolist(), self.shares, self.level)
        if not 0 < stationary < math.inf:
            return stationary
        excess = np.log([self.diversity(x) / stationary for x in curves.values()])
        return crossing(list(curves), excess, level=0)


class Evidence(NamedTuple):
    """The shares of stationary and drifting cells: a column for each seed, NaN where absent."""

    diversities: Float[np.ndarray, " n"]
    stationary: Float[np.ndarray, "n seeds"]
    curves: Float[np.ndarray, "cells windows"]
    drifting: Float[np.ndarray, "cells seeds"]
    level: float = 0.5

    def fit(self) -> Law:
        """The window with the least squared error over the drifting cells' means."""
        from scipy import optimize  # Importing it would slow the start of every command.

        law = Law(self.diversities, np.nanmean(self.stationary, axis=1), math.nan, self.level)
        means = np.nanmean(self.drifting, axis=1)

        def error(log_window: float) -> float:
            own = law._replace(window=math.exp(log_window))
            return float(np.sum((means - [own.predict(x) for x in self.curves]) ** 2))

        best = int(np.argmin(np.sum((law.share(self.curves) - means[:, None]) ** 2, axis=0)))
        near = np.log(WINDOWS[[max(best - 1, 0), min(best + 1, len(WINDOWS) - 1)]])
        found = optimize.minimize_scalar(error, bounds=tuple(near), method="bounded")
        return law._replace(window=math.exp(found.x))  # pyright: ignore[reportAttributeAccessIssue]

    def refits(self) -> list[Law]:
        """The fit without each seed in turn. A cell that has only that seed keeps it."""

        def without(shares: np.ndarray, seed: int) -> np.ndarray:
            others = np.isfinite(np.delete(shares, seed, 1)).any(axis=1, keepdims=True)
            return np.where(others & (np.arange(shares.shape[1]) == seed), np.nan, shares)

        return [
            self._replace(
                stationary=without(self.stationary, i), drifting=without(self.drifting, i)
            ).fit()
            for i in range(self.stationary.shape[1])
        ]

    def held_out(self) -> Float[np.ndarray, " cells"]:
        """Each drifting cell's share, by the fit to the others. NaN if there are none."""
        if len(self.curves) < 2:
            return np.full(len(self.curves), np.nan)
        rests = (
            self._replace(
                curves=np.delete(self.curves, i, 0), drifting=np.delete(self.drifting, i, 0)
            )
            for i in range(len(self.curves))
        )
        return np.array(
            [x.fit().predict(curve) for x, curve in zip(rests, self.curves, strict=True)]
        )

    def held_out_constant(self) -> Float[np.ndarray, " cells"]:
        """The simplest rival to `held_out`: the mean of the other drifting cells."""
        means = np.nanmean(self.drifting, axis=1)
        if len(means) < 2:
            return np.full(len(means), np.nan)
        return (means.sum() - means) / (len(means) - 1)


class Band(NamedTuple):
    """A law's 95% intervals for the mean of a cell that it has not seen.

    They add two margins in quadrature: the jackknife's over the `refits`, each without a seed, and
    Student's for the law's root mean square `error` on a number of held-out `cells`.
    """

    law: Law
    refits: list[Law]
    error: float
    cells: int

    def margin(self, curve: Float[np.ndarray, " windows"]) -> float:
        """Half of the interval of the prediction for this run."""
        over_seeds = jackknife_margin([fit.predict(curve) for fit in self.refits])
        return math.hypot(over_seeds, student_factor(self.cells) * self.error)

    def threshold(self, curves: dict[int, Float[np.ndarray, " windows"]]) -> tuple[float, float]:
        """The range of M in which the prediction's interval holds the level. 0 and ∞ are open."""
        law, sizes = self.law, list(curves)
        margins = [self.margin(curve) for curve in curves.values()]
        half = float(np.interp(law.threshold(curves), sizes, margins))
        low = law._replace(level=law.level - half).threshold(curves)
        high = law._replace(level=law.level + half).threshold(curves)
        return low, high


def window_interval(law: Law, refits: list[Law]) -> tuple[float, float]:
    """The jackknife's 95% interval over seeds, found on a log scale. NaN for one seed."""
    half = jackknife_margin([math.log(fit.window) for fit in refits])
    return law.window * math.exp(-half), law.window * math.exp(half)
