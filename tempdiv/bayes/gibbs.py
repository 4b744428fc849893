"""The posterior of regression under Student's prior."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from tempdiv import priors
from tempdiv.bayes.evidence import Evidence, times
from tempdiv.priors import StudentT


def gibbs(
    key: PRNGKeyArray, prior: StudentT, evidence: Evidence, sweeps: int
) -> tuple[Array, Array]:
    """Each column's posterior mean, and its last draw.

    Student's t is a Gaussian whose precision is Gamma: a sweep draws each given the other.
    With few examples any coordinate could be the large one, and the posterior has a mode for each.
    So a sweep also weighs the precisions against a swap of two of them, which jumps between modes.
    """
    shape, burn_in = evidence.shift.shape, sweeps // 10

    def given(sites: Array) -> tuple[Array, Array, Array]:
        covariance, log_det = evidence.invert(sites)
        mean = times(covariance, evidence.shift)
        return covariance, mean, (jnp.sum(mean * evidence.shift, axis=0) - log_det) / 2

    def sweep(i: Int[Array, ""], carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total, task = carry
        site_key, pair_key, swap_key, task_key = jax.random.split(jax.random.fold_in(key, i), 4)
        rates = ((prior.nu - 2) * prior.std**2 + task**2) / 2
        sites = priors.gamma(site_key, (prior.nu + 1) / 2, shape) / rates
        pair = jax.random.permutation(pair_key, shape[0])[:2]
        swapped = sites.at[pair].set(sites[pair[::-1]])

        (covariance, mean, score), (other, other_mean, other_score) = given(sites), given(swapped)
        chance = jax.nn.sigmoid(other_score - score)[None]
        total += jnp.where(i >= burn_in, mean + chance * (other_mean - mean), 0)
        swap = jax.random.bernoulli(swap_key, chance)
        jitter = evidence.jitter(task_key, jnp.where(swap, swapped, sites))
        return total, times(jnp.where(swap[None], other, covariance), evidence.shift + jitter)

    start = given(jnp.full(shape, prior.std**-2))[1]
    total, task = jax.lax.fori_loop(0, sweeps, sweep, (jnp.zeros_like(start), start))
    return total / (sweeps - burn_in), task
