"""dMMSE: regression over a finite task set (Effiezal Aswadi et al. 2026, eq. 2 and 3)."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.bayes.regressor import AbstractRegressor, Scalar
from tempdiv.devices.tunings import tuning
from tempdiv.distributions import Mixture, Normal, finite_log


def dmmse(
    xs: Float[ArrayLike, "K D"],
    ys: Float[ArrayLike, " K"],
    tasks: Float[ArrayLike, "M D"],
    noise_var: Scalar,
    chances: Float[Array, " M"] | None = None,
) -> Float[Array, " K"]:
    """Predict by dMMSE, which knows that the task is one of a finite set.

    This is `Dmmse(tasks, noise_var, chances)(xs, ys).mean()`, in memory that does not grow with M.

    Args:
        xs: The inputs of one sequence.
        ys: Its labels.
        tasks: The set, with a task in each row.
        noise_var: σ², the variance of the labels' noise.
        chances: The chance of each task. By default they are equal.

    Returns:
        The posterior mean of each label, given the examples before it.
    """
    xs, ys, tasks = jnp.asarray(xs), jnp.asarray(ys), jnp.asarray(tasks)

    def fit(tasks: Float[Array, "m D"]) -> tuple[Float[Array, "K m"], Float[Array, "K 1 m"]]:
        mixture = Dmmse(tasks=tasks, noise_var=noise_var)(xs, ys)
        return mixture.logits, mixture.components.loc[:, None]

    return average_over(tasks, fit, chances)[:, 0]


def average_over(
    tasks: Float[Array, " M *task"],
    fit: Callable[
        [Float[Array, " m *task"]], tuple[Float[Array, "K m"], Float[Array, "K label m"]]
    ],
    chances: Float[Array, " M"] | None = None,
) -> Float[Array, "K label"]:
    """The tasks' predictions, weighted by their posterior. `fit` gets them in chunks."""
    size = min(len(tasks), tuning().dmmse_tasks)

    def absorb(index: Int[Array, ""], sums: tuple[Array, ...]) -> tuple[Array, ...]:
        """Add a chunk to the sums, whose terms are relative to the `top` logit."""
        top, mass, weighted = sums
        indices = index * size + jnp.arange(size)
        logits, means = fit(jnp.take(tasks, indices, axis=0, mode="clip"))
        if chances is not None:
            logits = weighted_by(logits, jnp.take(chances, indices, mode="clip"))
        logits = jnp.where(indices[None] < len(tasks), logits, -jnp.inf)
        new_top = jnp.maximum(top, logits.max(axis=1, keepdims=True))
        weights, decay = jnp.exp(logits - new_top), jnp.exp(top - new_top)
        return (
            new_top,
            decay * mass + weights.sum(axis=1, keepdims=True),
            decay * weighted + jnp.sum(weights[:, None] * means, axis=2),
        )

    logits, means = jax.eval_shape(fit, tasks[:size])
    zeros = jnp.zeros(means.shape[:2], logits.dtype)
    start = zeros[:, :1] - jnp.inf, zeros[:, :1], zeros
    _, mass, weighted = jax.lax.fori_loop(0, math.ceil(len(tasks) / size), absorb, start)
    return weighted / mass


def weighted_by(
    log_likelihoods: Float[Array, "*batch M"], chances: Float[Array, " M"] | None
) -> Float[Array, "*batch M"]:
    """The tasks' log posterior, up to a constant. None stands for equal chances."""
    if chances is None:
        return log_likelihoods
    # No likelihood may outweigh a chance of 0, and yet sums over chunks must stay finite.
    logs = jnp.where(chances > 0, finite_log(chances), -1e30)
    return log_likelihoods + jnp.broadcast_to(logs, log_likelihoods.shape)


def sum_before(terms: Float[Array, " K *rest"]) -> Float[Array, " K *rest"]:
    """At each position, the sum of the terms at the earlier ones."""
    return jnp.cumsum(jnp.concatenate([jnp.zeros_like(terms[:1]), terms[:-1]]), axis=0)


class Dmmse(AbstractRegressor):
    """dMMSE, the discrete minimum mean squared error predictor: the exact rule for a task set.

    Attributes:
        tasks: The set.
        noise_var: σ², the variance of the labels' noise.
        chances: The chance of each task. By default they are equal.
    """

    tasks: Float[Array, "M D"]
    noise_var: Scalar
    chances: Float[Array, " M"] | None = None

    def __call__(self, xs: Float[Array, "K D"], ys: Float[Array, " K"]) -> Mixture:
        means, log_likelihoods = self._fit(xs, ys)
        earlier = jnp.tri(len(xs), k=-1, dtype=log_likelihoods.dtype)
        logits = weighted_by(jnp.dot(earlier, log_likelihoods, precision="highest"), self.chances)
        return Mixture(logits, Normal(means, jnp.full(means.shape, self.noise_var)))

    def evidence(self, xs: Float[Array, "K D"], ys: Float[Array, " K"]) -> Float[Array, " K"]:
        """The set's log-likelihood of the labels before each, up to a term that no set changes."""
        return jax.nn.logsumexp(self(xs, ys).logits, axis=1)

    def posterior(self, xs: Float[Array, "P D"], ys: Float[Array, " P"]) -> Float[Array, " M"]:
        """The probability of each task, given all the examples."""
        return jax.nn.softmax(weighted_by(self._fit(xs, ys)[1].sum(axis=0), self.chances))

    def sample_posterior(
        self, key: PRNGKeyArray, xs: Float[Array, "P D"], ys: Float[Array, " P"]
    ) -> Float[Array, " D"]:
        chances = self.posterior(xs, ys) if len(xs) else self.chances
        return jax.random.choice(key, self.tasks, p=chances)

    def _fit(
        self, xs: Float[Array, "K D"], ys: Float[Array, " K"]
    ) -> tuple[Float[Array, "K M"], Float[Array, "K M"]]:
        """Each task's prediction of each label, and its log-likelihood up to a constant."""
        means = jnp.dot(xs, self.tasks.T, precision="highest")
        return means, -((ys[:, None] - means) ** 2) / (2 * self.noise_var)
