"""Distributions over tasks."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy import stats
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray


class AbstractPrior(eqx.Module):
    """Where tasks come from: a distribution on R^dim.

    `std` is the standard deviation of a coordinate; ridge takes it as the scale of its own prior.
    """

    dim: eqx.AbstractVar[int]
    std: eqx.AbstractVar[Float[Array, ""]]

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        """Draw one task."""

    @abc.abstractmethod
    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        """The log density of one task. MALA differentiates it."""


class Gaussian(AbstractPrior):
    """N(0, std² I)."""

    dim: int = eqx.field(static=True)
    std: Float[Array, ""]

    def __init__(self, dim: int, std: float | Float[ArrayLike, ""] = 1.0):
        self.dim = dim
        self.std = jnp.asarray(std, jnp.float32)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        return self.std * jax.random.normal(key, (self.dim,), jnp.float32)

    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        return stats.norm.logpdf(task, scale=self.std).sum()


def draw(prior: AbstractPrior, key: PRNGKeyArray, count: int) -> Float[Array, "count dim"]:
    """`count` independent tasks. With one key, a smaller draw is the start of a larger one."""
    return jax.vmap(prior.sample)(jax.random.split(key, count))
