"""What the exact predictive rules of regression have in common."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv.predictors import AbstractPredictor

Scalar = float | Float[ArrayLike, ""]


class AbstractRegressor(AbstractPredictor):
    """The posterior predictive of y = task·x + N(0, noise_var), under some prior over tasks.

    Attributes:
        noise_var: σ², the variance of the labels' noise.
    """

    noise_var: eqx.AbstractVar[Scalar]

    @abc.abstractmethod
    def sample_posterior(
        self, key: PRNGKeyArray, xs: Float[Array, "P D"], ys: Float[Array, " P"]
    ) -> Float[Array, " D"]:
        """Draw a task given these examples: from the prior, if there are none."""

    def rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K D"], prompt: Float[Array, " P"]
    ) -> Float[Array, " K"]:
        """Draw a task, then its labels. By the chain rule this has the plain rollout's law."""
        task_key, noise_key = jax.random.split(key)
        task = self.sample_posterior(task_key, xs[: len(prompt)], prompt)
        means = jnp.dot(xs[len(prompt) :], task, precision="highest")
        noise = jax.random.normal(noise_key, means.shape, means.dtype)
        return jnp.concatenate([prompt, means + self.noise_var**0.5 * noise])
