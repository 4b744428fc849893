"""The contract of a process."""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from tempdiv.processes.tokens import AbstractTokeniser, Interleaved


class Sequence(eqx.Module):
    """K examples of one task. Label `ys[k]` is predicted from `xs[:k + 1]` and `ys[:k]`.

    Tokens are labels: whole numbers, with inputs of no columns.
    """

    xs: Float[Array, "*batch K D"]
    ys: Real[Array, "..."]

    @classmethod
    def empty(cls, dim: int) -> "Sequence":
        """No examples, with scalar labels."""
        return cls(jnp.zeros((0, dim), jnp.float32), jnp.zeros(0, jnp.float32))

    @classmethod
    def of_tokens(cls, tokens: Int[ArrayLike, " K"]) -> "Sequence":
        """Labels alone."""
        tokens = jnp.asarray(tokens, jnp.int32)
        return cls(jnp.zeros((len(tokens), 0), jnp.float32), tokens)

    @classmethod
    def of_path(cls, start: Float[Array, " D"], later: Float[Array, "K D"]) -> "Sequence":
        """The examples (X₀, X₁), (X₁, X₂), … of a stochastic process."""
        return cls(jnp.concatenate([start[None], later[:-1]]), later)


class Targets(eqx.Module):
    """Each label's mean given the task and the past, and that mean's variance if estimated."""

    mean: Float[Array, "..."]
    variance: Float[Array, "..."]

    @classmethod
    def exact(cls, mean: Float[Array, "..."]) -> "Targets":
        return cls(mean, jnp.zeros_like(mean))


class AbstractProcess(eqx.Module):
    """Turns a task into sequences of `num_examples` examples with `dim`-dimensional inputs.

    Only `sample` is required. `task_std` is the spread of the tasks of a test under shift.
    """

    task_std: ClassVar[float] = 1.0
    dim: eqx.AbstractVar[int]
    num_examples: eqx.AbstractVar[int]

    @property
    def tokeniser(self) -> AbstractTokeniser:
        """By default that of scalar labels."""
        return Interleaved(self.dim)

    @property
    def task_dim(self) -> int:
        """The size of a task."""
        return self.dim

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, task: Float[Array, " task"]) -> Sequence:
        """Draw one sequence of `task`."""

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " task"]
    ) -> tuple[Sequence, Targets]:
        """`sample`, and its labels without their noise. By default the labels stand in."""
        drawn = self.sample(key, task)
        return drawn, Targets.exact(drawn.ys)
