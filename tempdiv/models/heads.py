"""Heads: a model's raw outputs in, a prediction out (Effiezal Aswadi et al. 2026, Appendix B)."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempdiv.distributions import AbstractPrediction, Categorical, Mixture, Normal, Point


class AbstractHead(eqx.Module):
    """Reads `size` raw outputs per label as a prediction. A head has no weights."""

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def __call__(self, outputs: Float[Array, "*batch size"]) -> AbstractPrediction:
        """The prediction that these outputs stand for."""


class PointHead(AbstractHead):
    """A single number, trained on squared error."""

    @property
    def size(self) -> int:
        return 1

    def __call__(self, outputs: Float[Array, "*batch 1"]) -> Point:
        return Point(outputs[..., 0])


class GaussianHead(AbstractHead):
    """A mean and a variance."""

    @property
    def size(self) -> int:
        return 2

    def __call__(self, outputs: Float[Array, "*batch 2"]) -> Normal:
        return _normal(outputs[..., 0], outputs[..., 1])


class MixtureHead(AbstractHead):
    """A mixture of G Gaussians (eq. 11): G logits, G means and G variances.

    Attributes:
        num_components: G, the number of Gaussians.
    """

    num_components: int = eqx.field(static=True)

    @property
    def size(self) -> int:
        return 3 * self.num_components

    def __call__(self, outputs: Float[Array, "*batch size"]) -> Mixture:
        logits, means, raw_variances = jnp.split(outputs, 3, axis=-1)
        return Mixture(logits, _normal(means, raw_variances))


class CategoricalHead(AbstractHead):
    """A logit for each of V tokens.

    Attributes:
        vocab_size: V, the number of different tokens.
    """

    vocab_size: int = eqx.field(static=True)

    @property
    def size(self) -> int:
        return self.vocab_size

    def __call__(self, outputs: Float[Array, "*batch V"]) -> Categorical:
        return Categorical(outputs)


def _normal(mean: Float[Array, "*batch"], raw_variance: Float[Array, "*batch"]) -> Normal:
    return Normal(mean, jax.nn.softplus(raw_variance) + 1e-6)
