"""One coordinate of a prior, times a Gaussian likelihood."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tempdiv.priors import AbstractProductPrior

_NODES, _WEIGHTS = (x.astype(np.float32)[None] for x in np.polynomial.legendre.leggauss(8))
_DEVIATIONS = np.array([-8, -3, 0, 3, 8], np.float32)


def tilt(
    prior: AbstractProductPrior, centre: Float[Array, "*shape"], precision: Float[Array, "*#shape"]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"], Float[Array, "*shape"]]:
    """The log mass, mean and variance of π(θ)·exp(−precision·(θ − centre)²/2).

    Gauss-Legendre panels run between the landmarks of both factors, so either may be the narrower.
    """

    @jnp.vectorize
    def integrate(centre: Array, precision: Array) -> tuple[Array, Array, Array]:
        landmarks = [centre + _DEVIATIONS * precision**-0.5, prior.std * _DEVIATIONS]
        edges = jnp.sort(jnp.concatenate(landmarks))[:, None]
        halves = jnp.diff(edges, axis=0) / 2
        points = edges[:-1] + halves * (1 + _NODES)
        logs = prior.log_marginal(points) - precision * (points - centre) ** 2 / 2
        masses = halves * _WEIGHTS * jnp.exp(logs - logs.max())
        mean = jnp.sum(masses * points) / masses.sum()
        variance = jnp.sum(masses * (points - mean) ** 2) / masses.sum()
        return logs.max() + jnp.log(masses.sum()), mean, variance

    return integrate(centre, precision)
