"""Predictive distributions, shared by the models' heads and the Bayes predictors.

Each is a batch of independent scalar distributions, usually one per position of a sequence.
"""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


class AbstractPrediction(eqx.Module):
    """What a predictor says about the labels."""

    @abc.abstractmethod
    def mean(self) -> Float[Array, "*batch"]:
        """The point prediction."""

    @abc.abstractmethod
    def loss(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """What training minimises, for each label."""


class AbstractDistribution(AbstractPrediction):
    """A prediction with a density, whose loss is the negative log-likelihood."""

    @abc.abstractmethod
    def log_prob(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The log density of each label."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray) -> Float[Array, "*batch"]:
        """Draw the labels."""

    def loss(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return -self.log_prob(labels)


class Point(AbstractPrediction):
    """A bare estimate, whose loss is the squared error."""

    value: Float[Array, "*batch"]

    def mean(self) -> Float[Array, "*batch"]:
        return self.value

    def loss(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return (self.value - labels) ** 2


class Normal(AbstractDistribution):
    """N(loc, variance)."""

    loc: Float[Array, "*batch"]
    variance: Float[Array, "*batch"]

    def mean(self) -> Float[Array, "*batch"]:
        return self.loc

    def log_prob(self, labels: Float[Array, "..."]) -> Float[Array, "..."]:
        return -(jnp.log(2 * jnp.pi * self.variance) + (labels - self.loc) ** 2 / self.variance) / 2

    def sample(self, key: PRNGKeyArray) -> Float[Array, "*batch"]:
        noise = jax.random.normal(key, self.loc.shape, self.loc.dtype)
        return self.loc + jnp.sqrt(self.variance) * noise


class Mixture(AbstractDistribution):
    """Σ_g softmax(logits)_g N(loc_g, variance_g), with the components along the last axis."""

    logits: Float[Array, "*batch components"]
    components: Normal

    def mean(self) -> Float[Array, "*batch"]:
        return jnp.sum(jax.nn.softmax(self.logits) * self.components.loc, axis=-1)

    def log_prob(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        joint = jax.nn.log_softmax(self.logits) + self.components.log_prob(labels[..., None])
        return jax.nn.logsumexp(joint, axis=-1)

    def sample(self, key: PRNGKeyArray) -> Float[Array, "*batch"]:
        choice_key, noise_key = jax.random.split(key)
        choice = jax.random.categorical(choice_key, self.logits)[..., None]
        chosen = jax.tree.map(lambda x: jnp.take_along_axis(x, choice, -1)[..., 0], self.components)
        return chosen.sample(noise_key)
