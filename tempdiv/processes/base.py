"""The contract of a process."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


class Sequence(eqx.Module):
    """K examples of one task. Label `ys[k]` is predicted from `xs[:k + 1]` and `ys[:k]`."""

    xs: Float[Array, "*batch K D"]
    ys: Float[Array, "..."]

    @classmethod
    def empty(cls, dim: int) -> "Sequence":
        """No examples, with scalar labels."""
        return cls(jnp.zeros((0, dim), jnp.float32), jnp.zeros(0, jnp.float32))


class AbstractTokeniser(eqx.Module):
    """How a sequence is laid out for a transformer.

    Each example becomes `tokens_per_example` tokens. The first is its query: it holds nothing of
    the example's label, and the label's prediction is read there.
    """

    tokens_per_example: eqx.AbstractClassVar[int]
    token_size: eqx.AbstractVar[int]
    label_shape: eqx.AbstractVar[tuple[int, ...]]

    @abc.abstractmethod
    def __call__(
        self, xs: Float[Array, "K D"], ys: Float[Array, " K *label"]
    ) -> Float[Array, "tokens token_size"]:
        """The tokens of a sequence, example after example."""


class AbstractProcess(eqx.Module):
    """Turns a task into sequences of `num_examples` examples with `dim`-dimensional inputs."""

    dim: eqx.AbstractVar[int]
    num_examples: eqx.AbstractVar[int]
    tokeniser: eqx.AbstractVar[AbstractTokeniser]

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, task: Float[Array, " task"]) -> Sequence:
        """Draw one sequence of `task`."""
