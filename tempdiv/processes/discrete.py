"""Sequences of tokens: urns and Markov chains."""

import abc
import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.devices.tunings import tuning
from tempdiv.processes.base import AbstractProcess, Sequence, Targets, joined
from tempdiv.processes.tokens import Shifted


class AbstractDiscrete(AbstractProcess):
    """A task is a table of probabilities, and each token is drawn from one of its rows.

    Priors and schedules hold that table as flat logits.

    Attributes:
        vocab_size: V, the number of different tokens.
        num_examples: K, the examples in a sequence.
    """

    dim: ClassVar[int] = 0
    vocab_size: int = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)

    @property
    @abc.abstractmethod
    def task_shape(self) -> tuple[int, ...]:
        """That of a task's probabilities."""

    @abc.abstractmethod
    def rows(self, tokens: Int[Array, " K"]) -> Int[Array, " K"]:
        """The row that each token is drawn from, or −1 where it is uniform."""

    @abc.abstractmethod
    def extend(
        self, key: PRNGKeyArray, table: Float[Array, "*rows V"], prompt: Int[Array, " P"], size: int
    ) -> Int[Array, " size"]:
        """Draw the next tokens after `prompt`."""

    @property
    def tokeniser(self) -> Shifted:
        return Shifted(self.vocab_size)

    @property
    def task_dim(self) -> int:
        return math.prod(self.task_shape)

    def probabilities(self, tasks: Float[Array, "*batch dim"]) -> Float[Array, "..."]:
        """The table of each task."""
        return jax.nn.softmax(tasks.reshape(*tasks.shape[:-1], *self.task_shape))

    def look_up(
        self, table: Float[Array, "*rows V"], tokens: Int[Array, " K"]
    ) -> Float[Array, "K V"]:
        """The probabilities that `table` gives at each position."""
        rows = self.rows(tokens)
        found = table.reshape(-1, self.vocab_size)[rows]
        return jnp.where(rows[:, None] < 0, 1 / self.vocab_size, found)

    def counts(self, tokens: Int[Array, " K"]) -> Float[Array, "*rows V"]:
        """How often each entry of the table was drawn."""
        rows = jax.nn.one_hot(self.rows(tokens), self.task_dim // self.vocab_size)
        drawn = jax.nn.one_hot(tokens, self.vocab_size)
        return jnp.dot(rows.T, drawn, precision="highest").reshape(self.task_shape)

    def sample(self, key: PRNGKeyArray, task: Float[Array, " dim"]) -> Sequence:
        none = jnp.zeros(0, jnp.int32)
        return Sequence.of_tokens(
            self.extend(key, self.probabilities(task), none, self.num_examples)
        )

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " dim"]
    ) -> tuple[Sequence, Targets]:
        drawn = self.sample(key, task)
        means = self.look_up(self.probabilities(task), drawn.ys)
        return drawn, Targets(means, jnp.zeros(len(means), means.dtype))


class Urn(AbstractDiscrete):
    """K independent draws from one vector of probabilities."""

    @property
    def task_shape(self) -> tuple[int, ...]:
        return (self.vocab_size,)

    def rows(self, tokens: Int[Array, " K"]) -> Int[Array, " K"]:
        return jnp.zeros(len(tokens), jnp.int32)

    def extend(
        self, key: PRNGKeyArray, table: Float[Array, " V"], prompt: Int[Array, " P"], size: int
    ) -> Int[Array, " size"]:
        return jax.vmap(_quantile, (None, 0))(jnp.cumsum(table), _levels(key, size))


class Markov(AbstractDiscrete):
    """A Markov chain: a uniform first token, and each next one from its predecessor's row."""

    lookback: ClassVar[int] = 1

    @property
    def task_shape(self) -> tuple[int, ...]:
        return self.vocab_size, self.vocab_size

    def rows(self, tokens: Int[Array, " K"]) -> Int[Array, " K"]:
        return jnp.pad(tokens.astype(jnp.int32), (1, 0), constant_values=-1)[:-1]

    def extend(
        self, key: PRNGKeyArray, table: Float[Array, "V V"], prompt: Int[Array, " P"], size: int
    ) -> Int[Array, " size"]:
        sums = jnp.cumsum(jnp.pad(table, ((0, 1), (0, 0)), constant_values=1), axis=1)
        last = prompt[-1].astype(jnp.int32) if len(prompt) else jnp.int32(self.vocab_size)
        levels = _levels(key, size)
        if not tuning().unrolls:
            return jax.lax.scan(lambda x, u: (y := _quantile(sums[x], u), y), last, levels)[1]
        # Each level maps every token to its successor. Composing those maps needs no loop.
        maps = jax.vmap(jax.vmap(_quantile, (0, None)), (None, 0))(sums, levels)
        return jax.lax.associative_scan(lambda f, g: jnp.take_along_axis(g, f, 1), maps)[:, last]

    def sample_switching(
        self,
        key: PRNGKeyArray,
        task: Float[Array, " dim"],
        later_task: Float[Array, " dim"],
        count: Int[ArrayLike, ""],
    ) -> tuple[Sequence, Targets]:
        """The later chain goes on from the last token of the earlier one."""
        early = self.sample(key, task).ys
        later_table, later_key = self.probabilities(later_task), jax.random.fold_in(key, 1)
        late = self.extend(later_key, later_table, early[count - 1][None], self.num_examples)
        tokens = joined(early, jnp.roll(late, count), count)
        before, after = (self.look_up(x, tokens) for x in (self.probabilities(task), later_table))
        variances = jnp.zeros(len(tokens), before.dtype)
        return Sequence.of_tokens(tokens), Targets(joined(before, after, count), variances)


def _levels(key: PRNGKeyArray, size: int) -> Float[Array, " size"]:
    """Uniform on (0, 1], so that a token of probability 0 is never drawn."""
    return 1 - jax.random.uniform(key, (size,), jnp.float32)


def _quantile(sums: Float[Array, " V"], level: Float[Array, ""]) -> Int[Array, ""]:
    return jnp.sum(sums[:-1] < level * sums[-1], dtype=jnp.int32)
