"""The exact rules for tokens: counting, which generalises, and retrieval, which memorises.

The functions take K tokens and return (K, V) probabilities, where row k sees the tokens before k.
"""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import priors
from tempdiv.bayes.finite import average_over, sum_before, weighted_by
from tempdiv.bayes.regressor import Scalar
from tempdiv.distributions import Categorical, finite_log
from tempdiv.errors import InputError
from tempdiv.predictors import AbstractPredictor
from tempdiv.processes import AbstractDiscrete, Markov, Urn

_SQUARINGS = 32


class AbstractTokenRule(AbstractPredictor):
    """The posterior predictive of an urn or a chain, under some prior over its table.

    Attributes:
        process: The urn or the chain.
    """

    process: eqx.AbstractVar[AbstractDiscrete]

    @abc.abstractmethod
    def probabilities(self, xs: Float[Array, "K 0"], ys: Int[Array, " K"]) -> Float[Array, "K V"]:
        """Of each token, given those before it."""

    @abc.abstractmethod
    def sample_posterior(
        self, key: PRNGKeyArray, xs: Float[Array, "P 0"], ys: Int[Array, " P"]
    ) -> Float[Array, "*rows V"]:
        """Draw a table given these tokens: from the prior, if there are none."""

    def __call__(self, xs: Float[Array, "K 0"], ys: Int[Array, " K"]) -> Categorical:
        return Categorical(finite_log(self.probabilities(xs, ys)))

    def rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K 0"], prompt: Int[Array, " P"]
    ) -> Int[Array, " K"]:
        """Draw a table, then its tokens. By the chain rule this has the plain rollout's law."""
        task_key, token_key = jax.random.split(key)
        table = self.sample_posterior(task_key, xs[: len(prompt)], prompt)
        later = self.process.extend(token_key, table, prompt, len(xs) - len(prompt))
        return jnp.concatenate([prompt, later])


class Counting(AbstractTokenRule):
    """The rule for rows from Dirichlet(a): (nᵥ + a)/(n + Va), from the row's earlier draws.

    Attributes:
        process: The urn or the chain.
        concentration: a, the concentration of the Dirichlet prior on each row.
    """

    process: AbstractDiscrete
    concentration: Scalar

    def probabilities(self, xs: Float[Array, "K 0"], ys: Int[Array, " K"]) -> Float[Array, "K V"]:
        rows, drawn = self.process.rows(ys), jax.nn.one_hot(ys, self.process.vocab_size)
        # Zeros and ones, which every precision of a product holds exactly.
        earlier = jnp.tril(rows[:, None] == rows[None], -1).astype(drawn.dtype)
        counts = earlier @ drawn + self.concentration
        return counts / counts.sum(axis=1, keepdims=True)

    def sample_posterior(
        self, key: PRNGKeyArray, xs: Float[Array, "P 0"], ys: Int[Array, " P"]
    ) -> Float[Array, "*rows V"]:
        return jax.nn.softmax(priors.log_gamma(key, self.process.counts(ys) + self.concentration))


class Retrieval(AbstractTokenRule):
    """The rule for tables drawn from a set. Its memory does not grow with M.

    Attributes:
        process: The urn or the chain.
        tasks: The set, as tables of probabilities.
        chances: The chance of each task. By default they are equal.
    """

    process: AbstractDiscrete
    tasks: Float[Array, "M *rows V"]
    chances: Float[Array, " M"] | None = None

    def probabilities(self, xs: Float[Array, "K 0"], ys: Int[Array, " K"]) -> Float[Array, "K V"]:
        def fit(tasks: Float[Array, "m *rows V"]) -> tuple[Array, Float[Array, "K V m"]]:
            means = jax.vmap(self.process.look_up, (0, None), 2)(tasks, ys)
            return sum_before(self._fit(tasks, ys)), means

        return average_over(self.tasks, fit, self.chances)

    def evidence(self, xs: Float[Array, "K 0"], ys: Int[Array, " K"]) -> Float[Array, " K"]:
        """The set's log-likelihood of the tokens before each, up to a term that no set changes."""
        return jax.nn.logsumexp(
            weighted_by(sum_before(self._fit(self.tasks, ys)), self.chances), axis=1
        )

    def posterior(self, xs: Float[Array, "P 0"], ys: Int[Array, " P"]) -> Float[Array, " M"]:
        """The probability of each task, given all the tokens."""
        logs = finite_log(self.tasks).reshape(len(self.tasks), -1)
        fits = jnp.dot(logs, self.process.counts(ys).ravel(), precision="highest")
        return jax.nn.softmax(weighted_by(fits, self.chances))

    def sample_posterior(
        self, key: PRNGKeyArray, xs: Float[Array, "P 0"], ys: Int[Array, " P"]
    ) -> Float[Array, "*rows V"]:
        chances = self.posterior(xs, ys) if len(ys) else self.chances
        return jax.random.choice(key, self.tasks, p=chances)

    def _fit(self, tasks: Float[Array, "m *rows V"], ys: Int[Array, " K"]) -> Float[Array, "K m"]:
        """Each token's log-likelihood over a uniform token's, which keeps long sums small."""
        size, rows = self.process.vocab_size, self.process.rows(ys)
        logs = finite_log(size * tasks).reshape(len(tasks), -1).T
        return jnp.where(rows[:, None] < 0, 0, logs[rows * size + ys])


def urn_memorising(
    tokens: Int[ArrayLike, " K"], tasks: Float[ArrayLike, "M V"]
) -> Float[Array, "K V"]:
    """Predict an urn's tokens from a finite set of tasks, each weighted by its likelihood so far.

    Args:
        tokens: One sequence, as whole numbers from 0 to V − 1.
        tasks: The set, with the probabilities of one urn in each row.

    Returns:
        The probabilities at each position, given the tokens before it.
    """
    return _retrieve(Urn, tokens, tasks)


def urn_generalising(
    tokens: Int[ArrayLike, " K"], vocab_size: int, concentration: Scalar
) -> Float[Array, "K V"]:
    """Predict an urn's tokens by (nᵥ + a)/(k + Va), where nᵥ of the k tokens so far were v.

    Args:
        tokens: One sequence, as whole numbers from 0 to V − 1.
        vocab_size: V, the number of different tokens.
        concentration: a, the concentration of the Dirichlet prior on each row.

    Returns:
        The probabilities at each position, given the tokens before it.
    """
    return _count(Urn, tokens, vocab_size, concentration)


def markov_memorising(
    tokens: Int[ArrayLike, " K"], tasks: Float[ArrayLike, "M V V"]
) -> Float[Array, "K V"]:
    """Predict a chain's tokens from a finite set of tasks, each weighted by its likelihood so far.

    Args:
        tokens: One sequence, as whole numbers from 0 to V − 1.
        tasks: The set, as matrices of transition probabilities.

    Returns:
        The probabilities at each position, given the tokens before it.
    """
    return _retrieve(Markov, tokens, tasks)


def markov_generalising(
    tokens: Int[ArrayLike, " K"], vocab_size: int, concentration: Scalar
) -> Float[Array, "K V"]:
    """Predict a chain's tokens by counting the earlier transitions out of the last one.

    Args:
        tokens: One sequence, as whole numbers from 0 to V − 1.
        vocab_size: V, the number of different tokens.
        concentration: a, the concentration of the Dirichlet prior on each row.

    Returns:
        The probabilities at each position, given the tokens before it.
    """
    return _count(Markov, tokens, vocab_size, concentration)


def stationary_distribution(table: Float[ArrayLike, "V V"]) -> Float[Array, " V"]:
    """The long-run frequency of each token of a Markov chain, from a uniform first token."""

    def square(_: Array, x: Float[Array, "V V"]) -> Float[Array, "V V"]:
        x = jnp.dot(x, x, precision="highest")
        return x / x.sum(axis=1, keepdims=True)

    table = jnp.asarray(table)
    lazy = (table + jnp.eye(len(table), dtype=table.dtype)) / 2  # It settles even if periodic.
    return jax.lax.fori_loop(0, _SQUARINGS, square, lazy, unroll=8).mean(axis=0)


def check_tokens(tokens: ArrayLike, vocab_size: int, label: str = "The sequence") -> None:
    """Refuse all but one row of whole numbers below V. Traced values cannot be checked."""
    if isinstance(tokens, Tracer):
        return
    found = np.asarray(tokens)
    if found.ndim != 1 or found.dtype.kind not in "iuf":
        raise InputError(
            f"{label} is {found.dtype} of shape {found.shape}: give one row of whole numbers."
        )
    for place in np.flatnonzero(~np.isin(found, np.arange(vocab_size)))[:1]:
        raise InputError(
            f"{label} has the token {found[place]} at index {place}: "
            f"give whole numbers from 0 to {vocab_size - 1}."
        )


def check_tables(tasks: ArrayLike, process: AbstractDiscrete, label: str = "The task set") -> None:
    """Refuse all but the process's tables, with rows of probabilities."""
    shape = np.shape(tasks)
    if shape[1:] != process.task_shape or not shape[0]:
        wanted = ", ".join(map(str, ["M", *process.task_shape]))
        raise InputError(f"{label} has shape {shape}: give ({wanted}).")
    if isinstance(tasks, Tracer):
        return
    found = np.asarray(tasks, float)
    sums, least = found.sum(axis=-1), found.min(axis=-1)
    for place in np.argwhere(~((least >= 0) & (np.abs(sums - 1) < 1e-3)))[:1]:
        raise InputError(
            f"{label} has a row that is not probabilities: {place.tolist()} sums to "
            f"{sums[*place]:.4g}, and its least is {least[*place]:.4g}. "
            "Give numbers from 0 up that sum to 1."
        )


def _retrieve(kind: type[Urn | Markov], tokens: ArrayLike, tasks: ArrayLike) -> Array:
    process = kind(np.shape(tasks)[-1] if np.ndim(tasks) else 0, np.size(tokens))
    check_tables(tasks, process)
    return _predict(Retrieval(process, jnp.asarray(tasks, float)), tokens)


def _count(kind: type[Urn | Markov], tokens: ArrayLike, size: int, concentration: Scalar) -> Array:
    if isinstance(concentration, int | float) and not concentration > 0:
        raise InputError(f"concentration is {concentration}: give a number above 0.")
    return _predict(Counting(kind(size, np.size(tokens)), concentration), tokens)


def _predict(rule: AbstractTokenRule, tokens: ArrayLike) -> Float[Array, "K V"]:
    check_tokens(tokens, rule.process.vocab_size)
    tokens = jnp.asarray(tokens, jnp.int32)
    return rule.probabilities(jnp.zeros((len(tokens), 0)), tokens)
