"""In-context linear regression."""

from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import bayes, processes
from tempdiv.bayes.heavy import renyi_divergence
from tempdiv.devices.batching import one_at_a_time
from tempdiv.priors import AbstractProductPrior, Gaussian, centred
from tempdiv.problems.base import Problem, Reference
from tempdiv.processes import AbstractProcess, Sequence
from tempdiv.processes.distorted import Distorted


class Regression(Problem):
    """Linear regression. dMMSE memorises, ridge generalises, and least squares estimates a task."""

    applies_to: ClassVar[type[AbstractProcess]] = processes.Regression
    tests: ClassVar[tuple[str, ...]] = (
        *Problem.tests,
        *("input_scale", "input_skew", "input_rank", "noise_var"),
    )

    def references(
        self, tasks: Float[Array, "M D"], chances: Float[Array, " M"] | None = None
    ) -> dict[str, Reference]:
        noise_var, found = self.process.noise_var, super().references(tasks)
        found["ridge"] = lambda xs, ys: self._ridge()(jnp.asarray(xs), jnp.asarray(ys)).mean()
        if len(tasks):
            found["dmmse"] = partial(bayes.dmmse, tasks=tasks, noise_var=noise_var, chances=chances)
        return found

    def baselines(self) -> dict[str, Reference]:
        found = super().baselines() | {"least_squares": bayes.least_squares}
        if isinstance(self.prior, AbstractProductPrior):
            # All sequences share the sampler's noise, which is then drawn only once.
            key, noise_var = jax.random.key(0), self.process.noise_var
            found["bayes"] = partial(bayes.optimal, key, self.prior, noise_var=noise_var)
        return found

    def estimate_task(self, xs: Float[Array, "L D"], ys: Float[Array, " L"]) -> Float[Array, " D"]:
        with jax.default_matmul_precision("highest"):
            return one_at_a_time(jnp.linalg.solve)(xs.T @ xs, xs.T @ ys)

    def draw_inputs(self, key: PRNGKeyArray, length: int) -> Float[Array, "length D"]:
        return jax.random.normal(key, (length, self.process.dim), jnp.float32)

    def memoriser(
        self, tasks: Float[Array, "M D"], chances: Float[Array, " M"] | None = None
    ) -> bayes.Dmmse:
        return bayes.Dmmse(tasks=tasks, noise_var=self.process.noise_var, chances=chances)

    def generaliser(self) -> bayes.Ridge | None:
        return self._ridge() if isinstance(centred(self.prior)[0], Gaussian) else None

    def posteriors(
        self, key: PRNGKeyArray, drawn: Sequence, seen: Float[Array, "K n"]
    ) -> tuple[Float[Array, "D n"], Float[Array, "D n"]]:
        return bayes.posteriors(key, self.prior, drawn.xs, drawn.ys, self.process.noise_var, seen)

    def divergence(
        self, task: Float[Array, " D"], truth: Float[Array, " D"], order: float
    ) -> Float[Array, ""]:
        return renyi_divergence(task, truth, self.process.noise_var, order)

    def distorted(self, **changes: float) -> Problem:
        return Problem(self.prior, Distorted(self.process, **changes))

    def _ridge(self) -> bayes.Ridge:
        """It takes the prior's spread, and follows it if it has moved."""
        prior, mean = centred(self.prior)
        if prior.dim != self.process.dim:  # A task is then no vector of weights.
            return bayes.Ridge(self.process.noise_var, prior.std)
        return bayes.Ridge(self.process.noise_var, prior.std, mean)
