"""A smooth curve through the runs near a crossing, and how uncertain it is.

With x the distance from the crossing in doublings of M, a run's value is modelled as

    a + b·x + (terms in x², x³, …, which bend the line) + (its seed's effect) + (its own noise).

The line's a and b are left to the data. Each bending term has a normal prior, so a bend that the
trained sizes cannot reveal widens the interval, and distant runs count for little. The size of the
noise, and the part of it that a seed carries to every M, are averaged over by their likelihood.
That has the effect of Student's factor, with the degrees of freedom that the runs really have.
"""

import dataclasses
import math
from typing import Self

import numpy as np
from jaxtyping import Float

_DEGREE = 5
# The prior's standard deviation of the term in xᵏ is the curve's slope times this to the k − 1.
# The skill is the most bent measure: its term in x² is 0.2 to 0.6 times its slope.
_BEND = 0.35
# A curve whose ends happen to be level is still allowed the bend of one with this slope.
_LEAST_SLOPE = 0.03

# The hypotheses about the noise: its standard deviation, and its correlation within a seed. The
# least is below any that real runs have, and keeps an interval from having no width.
_NOISE_STDS = np.geomspace(0.004, 1.5, 24)
_CORRELATIONS = np.array([0.05, 0.35, 0.65, 0.85, 0.96, 0.993])
# Stationary seeds usually differ by about this much, and less noise than that needs more evidence.
# Otherwise a search would tend to stop just when its few runs happen to agree.
_USUAL_NOISE = 0.05

Doublings = Float[np.ndarray, " points"]


@dataclasses.dataclass(frozen=True)
class Fit:
    """The posterior of the polynomial's terms, as a mixture over hypotheses about the noise."""

    posterior: Float[np.ndarray, " hypotheses"]
    noise_stds: Float[np.ndarray, " hypotheses"]
    means: Float[np.ndarray, "hypotheses terms"]
    covariances: Float[np.ndarray, "hypotheses terms terms"]
    bend_scales: Float[np.ndarray, " bending_terms"]

    @classmethod
    def of(
        cls,
        xs: Float[np.ndarray, " runs"],
        ys: Float[np.ndarray, " runs"],
        seeds: Float[np.ndarray, " runs"],
    ) -> Self:
        """Fit values `ys` at `xs`, which must not all be the same."""
        slope = max(abs(np.polyfit(xs, ys, 1, w=np.exp(-np.abs(xs)))[0]), _LEAST_SLOPE)
        bend_scales = slope * _BEND ** np.arange(1, _DEGREE)
        prior_precision = np.diag([0, 0, *bend_scales**-2])

        products, log_determinants = _whitened_products(np.column_stack([_powers(xs), ys]), seeds)
        noise_stds = np.repeat(_NOISE_STDS, len(_CORRELATIONS))
        products = np.tile(products, (len(_NOISE_STDS), 1, 1)) / noise_stds[:, None, None] ** 2
        terms_by_values, values_squared = products[:, :-1, -1], products[:, -1, -1]
        covariances = np.linalg.inv(products[:, :-1, :-1] + prior_precision)
        means = np.einsum("hij,hj->hi", covariances, terms_by_values)

        # Minus twice the log of each hypothesis's marginal likelihood, up to a constant.
        residuals = values_squared - np.sum(means * terms_by_values, axis=1)
        deviance = residuals - np.linalg.slogdet(covariances)[1]
        deviance += 2 * len(ys) * np.log(noise_stds) + np.tile(log_determinants, len(_NOISE_STDS))
        prior = np.minimum(noise_stds / _USUAL_NOISE, 1) ** 2
        posterior = prior * np.exp((deviance.min() - deviance) / 2)
        return cls(posterior / posterior.sum(), noise_stds, means, covariances, bend_scales)

    @property
    def terms(self) -> Float[np.ndarray, " terms"]:
        """The posterior mean of a, b and the bending terms."""
        return self.posterior @ self.means

    def chance_above(self, xs: Doublings) -> Float[np.ndarray, " points"]:
        """The chance that the mean over all seeds is above 0 at each of `xs`."""
        from scipy import special  # Importing it would slow the start of every command.

        powers, likely = _powers(xs), self.posterior > 1e-5
        variances = np.sum(powers @ self.covariances[likely] * powers, axis=2)
        above = special.ndtr(self.means[likely] @ powers.T / np.sqrt(variances))
        return self.posterior[likely] @ above / self.posterior[likely].sum()

    def bend_errors(self) -> Float[np.ndarray, " bending_terms"]:
        """How far a typical value of each bending term would pull the fit off at x = 0."""
        return self.posterior @ self.covariances[:, 0, 2:] / self.bend_scales

    def best_place(self, places: Doublings, planned: Doublings, targets: Doublings) -> int:
        """Which of `places` for a new seed, beside those `planned`, tells most about `targets`."""
        likeliest = self.posterior.argmax()
        precision = np.linalg.inv(self.covariances[likeliest])

        def variance_left(place: float) -> float:
            added = _powers(np.append(planned, place)) / self.noise_stds[likeliest]
            covariance = np.linalg.inv(precision + added.T @ added)
            return np.trace(_powers(targets) @ covariance @ _powers(targets).T)

        return int(np.argmin([variance_left(place) for place in places]))


def _powers(xs: Doublings) -> Float[np.ndarray, "points terms"]:
    return np.vander(xs, _DEGREE + 1, increasing=True)


def _whitened_products(
    columns: Float[np.ndarray, "runs n"], seeds: Float[np.ndarray, " runs"]
) -> tuple[Float[np.ndarray, "correlations n n"], Float[np.ndarray, " correlations"]]:
    """CᵀR⁻¹C and log det R, where R has a correlation between runs of one seed, and else none.

    R has a block for each seed, whose inverse and determinant are known in closed form.
    """
    _, seed_of_run, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), columns.shape[1]))
    np.add.at(sums, seed_of_run, columns)
    products, log_determinants = [], []
    for shared in _CORRELATIONS:
        own = 1 - shared
        of_sums = shared / (own + counts * shared)
        products.append((columns.T @ columns - sums.T * of_sums @ sums) / own)
        log_determinants.append(
            np.sum(np.log(own + counts * shared) + (counts - 1) * math.log(own))
        )
    return np.array(products), np.array(log_determinants)
