"""Predictive distributions, shared by the models' heads and the Bayes predictors.

Each is a batch of independent distributions of one label, usually one per position of a sequence.
"""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

__all__ = [
    "AbstractDistribution",
    "AbstractPrediction",
    "Categorical",
    "Mixture",
    "Normal",
    "Point",
]


class AbstractPrediction(eqx.Module):
    """What a predictor says about the labels."""

    @abc.abstractmethod
    def mean(self) -> Float[Array, "*batch"]:
        """The point prediction."""

    @abc.abstractmethod
    def loss(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """What training minimises, for each label."""

    def as_mean(self, labels: Array) -> Float[Array, "..."]:
        """The point prediction that would be exactly right."""
        return labels

    def inner(self, one: Float[Array, "..."], other: Float[Array, "..."]) -> Float[Array, "..."]:
        """For each label, the inner product of two differences of point predictions."""
        return one * other

    def distance(self, one: Float[Array, "..."], other: Float[Array, "..."]) -> Float[Array, "..."]:
        """For each label, the squared distance between two point predictions."""
        return self.inner(one - other, one - other)

    def scores(self, other: Float[Array, "..."], labels: Array) -> dict[str, Float[Array, "..."]]:
        """Any other scores of a point prediction: its `loss`, `accuracy` and `kl` to this one."""
        return {}


class AbstractDistribution(AbstractPrediction):
    """A prediction with a density, whose loss is the negative log-likelihood."""

    @abc.abstractmethod
    def log_prob(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The log density of each label."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray) -> Float[Array, "*batch"]:
        """Draw the labels."""

    def loss(self, labels: Real[Array, "*batch"]) -> Float[Array, "*batch"]:
        return -self.log_prob(labels)


class Point(AbstractPrediction):
    """A bare estimate, whose loss is the squared error.

    Attributes:
        value: The estimate of each label.
    """

    value: Float[Array, "*batch"]

    def mean(self) -> Float[Array, "*batch"]:
        return self.value

    def loss(self, labels: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return (self.value - labels) ** 2


class Normal(AbstractDistribution):
    """A normal distribution for each label.

    Attributes:
        loc: The means.
        variance: The variances.
    """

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
    """Σ_g softmax(logits)_g N(loc_g, variance_g), with the components along the last axis.

    Attributes:
        logits: The logarithms of the components' weights, up to a constant.
        components: Their means and variances.
    """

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


class Categorical(AbstractDistribution):
    """softmax(logits) over V tokens or classes. Its point prediction is those probabilities.

    Attributes:
        logits: The logarithms of the probabilities, up to a constant.
    """

    logits: Float[Array, "*batch V"]

    def mean(self) -> Float[Array, "*batch V"]:
        return jax.nn.softmax(self.logits)

    def log_prob(self, labels: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
        return jnp.where(self.as_mean(labels) > 0, jax.nn.log_softmax(self.logits), 0).sum(axis=-1)

    def sample(self, key: PRNGKeyArray) -> Int[Array, "*batch"]:
        return jax.random.categorical(key, self.logits).astype(jnp.int32)

    def as_mean(self, labels: Int[Array, "*batch"]) -> Float[Array, "*batch V"]:
        return jax.nn.one_hot(labels, self.logits.shape[-1], dtype=self.logits.dtype)

    def inner(self, one: Float[Array, "*batch V"], other: Float[Array, "*batch V"]) -> Array:
        return jnp.sum(one * other, axis=-1)

    def scores(
        self, other: Float[Array, "*batch V"], labels: Int[Array, "*batch"]
    ) -> dict[str, Float[Array, "*batch"]]:
        terms = special.xlogy(other, other) - other * jax.nn.log_softmax(self.logits)
        is_right = (other.argmax(axis=-1) == labels).astype(other.dtype)
        return {
            "loss": Categorical(finite_log(other)).loss(labels),
            "accuracy": jnp.where(jnp.isnan(other).any(axis=-1), jnp.nan, is_right),
            "kl": terms.sum(axis=-1),
        }


def finite_log(probabilities: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Logarithms with the least normal number for 0, so that no token rules out every task."""
    return jnp.log(jnp.maximum(probabilities, jnp.finfo(probabilities.dtype).tiny))
