"""The likelihood of regression, for several posteriors at once.

They are the last axis of every array: column c has seen the examples k for which `seen[k, c]` is 1.
A CPU then vectorises over the columns, where a library would take one small matrix at a time.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

_einsum = functools.partial(jnp.einsum, precision="highest")


class Evidence:
    """The likelihood of examples with unit noise, in natural parameters: A = XᵀX and g = Xᵀy."""

    def __init__(self, xs: Float[Array, "K D"], ys: Float[Array, " K"], seen: Float[Array, "K n"]):
        self.xs, self.seen = xs, seen
        self.precision = _einsum("ki,kj,kn->ijn", xs, xs, seen)
        self.shift = _einsum("ki,k,kn->in", xs, ys, seen)

    def invert(self, sites: Float[Array, "D n"]) -> tuple[Float[Array, "D D n"], Array]:
        """The inverse of P = A + diag(sites), and log det P, by Gauss-Jordan elimination."""
        dim = len(sites)

        def eliminate(j: Int[Array, ""], carry: tuple[Array, Array]) -> tuple[Array, Array]:
            matrix, log_det = carry
            is_pivot = (jnp.arange(dim) == j)[:, None]
            pivot, row = matrix[j, j][None], jnp.where(is_pivot, -1, matrix[j])
            rest = jnp.where(is_pivot[None] | is_pivot[:, None], 0, matrix)
            return rest - row[None] * (row / pivot)[:, None], log_det + jnp.log(pivot[0])

        matrix = self.precision + jnp.eye(dim)[..., None] * sites[None]
        matrix, log_det = jax.lax.fori_loop(0, dim, eliminate, (matrix, jnp.zeros_like(sites[0])))
        return -matrix, log_det

    def jitter(self, key: PRNGKeyArray, sites: Float[Array, "D n"]) -> Float[Array, "D n"]:
        """A draw from N(0, P). Times P⁻¹, it has the posterior's covariance."""
        label_key, site_key = jax.random.split(key)
        labels = jax.random.normal(label_key, self.seen.shape, jnp.float32) * self.seen
        own = jnp.sqrt(sites) * jax.random.normal(site_key, sites.shape, jnp.float32)
        return _einsum("ki,kn->in", self.xs, labels) + own


def times(matrix: Float[Array, "D D n"], vector: Float[Array, "D n"]) -> Float[Array, "D n"]:
    return jnp.sum(matrix * vector[:, None], axis=0)
