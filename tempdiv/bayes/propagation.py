"""The posterior of regression under a log-concave prior, by expectation propagation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import priors
from tempdiv.bayes.evidence import Evidence, times
from tempdiv.bayes.quadrature import tilt
from tempdiv.priors import AbstractProductPrior

_PROPAGATIONS = 20
_FREEDOM = 6


def propagate(
    prior: AbstractProductPrior, evidence: Evidence
) -> tuple[Float[Array, "D n"], Float[Array, "D D n"], Float[Array, "D n"]]:
    """A Gaussian's mean and covariance, and the precisions that stand in it for the prior."""
    least = 1e-3 / prior.std**2

    def refine(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        sites, shifts = carry
        covariance = evidence.invert(sites)[0]
        precision = 1 / jnp.diagonal(covariance).T
        cavity = jnp.maximum(precision - sites, least / 10)
        cavity_shift = precision * times(covariance, evidence.shift + shifts) - shifts
        _, mean, variance = tilt(prior, cavity_shift / cavity, cavity)
        new_sites = jnp.maximum(1 / variance - cavity, least)
        new_shifts = mean * (cavity + new_sites) - cavity_shift
        return (sites + new_sites) / 2, (shifts + new_shifts) / 2

    start = jnp.full_like(evidence.shift, prior.std**-2), jnp.zeros_like(evidence.shift)
    sites, shifts = jax.lax.fori_loop(0, _PROPAGATIONS, refine, start)
    covariance = evidence.invert(sites)[0]
    return times(covariance, evidence.shift + shifts), covariance, sites


def corrected_mean(
    key: PRNGKeyArray, prior: AbstractProductPrior, evidence: Evidence, size: int, rounds: int
) -> Float[Array, " D"]:
    """One column's exact mean, by importance sampling from `rounds` batches of `size` draws.

    The proposal is the approximation with Student's tails, which outlast any log-concave density's.
    """
    mean, covariance, _ = (x[..., 0] for x in propagate(prior, evidence))
    root, precision = jnp.linalg.cholesky(covariance), evidence.precision[..., 0]

    def weigh(key: PRNGKeyArray) -> tuple[Float[Array, " D"], Float[Array, ""]]:
        normal_key, gamma_key = jax.random.split(key)
        scale = jnp.sqrt(_FREEDOM / 2 / priors.gamma(gamma_key, jnp.float32(_FREEDOM / 2), (size,)))
        units = jax.random.normal(normal_key, (len(mean), size), jnp.float32) * scale[None]
        steps = root @ units
        slope = (evidence.shift[:, 0] - precision @ mean)[:, None] - precision @ steps / 2
        gain = prior.log_marginal(mean[:, None] + steps).sum(axis=0) - prior.log_prob(mean)
        tails = (_FREEDOM + len(mean)) / 2 * jnp.log1p(jnp.sum(units**2, axis=0) / _FREEDOM)
        logs = jnp.sum(steps * slope, axis=0) + gain + tails
        return steps @ jax.nn.softmax(logs), jax.nn.logsumexp(logs)

    with jax.default_matmul_precision("highest"):
        steps, masses = jax.lax.map(weigh, jax.random.split(key, rounds))
        return mean + jax.nn.softmax(masses) @ steps
