"""Tasks on a random walk (Effiezal Aswadi et al. 2026, §4.1)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Span, Step, TaskState


class Mala(AbstractSchedule[TaskState]):
    """Each task takes one Metropolis-adjusted Langevin step of size γ per update.

    The proposal is t + (γ/2)·∇log π(t) + √γ·ξ, and the Metropolis-Hastings test keeps the prior π
    invariant at any γ. For π = N(0, I) these are eq. 7 and 8. γ = 0 is stationary.
    """

    prior: AbstractPrior
    num_tasks: int = eqx.field(static=True)
    step_size: Float[Array, ""]

    def __init__(
        self, prior: AbstractPrior, num_tasks: int, step_size: float | Float[ArrayLike, ""]
    ):
        self.prior = prior
        self.num_tasks = num_tasks
        self.step_size = jnp.asarray(step_size, jnp.float32)

    def step(self, key: PRNGKeyArray, state: TaskState, t: Step) -> TaskState:
        return TaskState(jax.vmap(self._move)(jax.random.split(key, self.num_tasks), state.tasks))

    def diversity(self, steps: Span) -> Float[Array, ""]:
        """Resampling at the rate γ/(2·std²) has the walk's autocorrelation, and this count.

        That holds for γ well under std², where few proposals are rejected.
        """
        rate = jnp.minimum(self.step_size / self.prior.std**2 / 2, 1)
        return self.num_tasks * (1 + rate * steps)

    def effective_diversity(self, window: Span) -> Float[Array, ""]:
        """A model takes a task for new once its squared correlation with its past is down to 1/e.

        That is twice as soon as `diversity` does. The factor was measured, not derived.
        """
        return self.diversity(2 * window)

    def _move(self, key: PRNGKeyArray, task: Float[Array, " dim"]) -> Float[Array, " dim"]:
        noise_key, test_key = jax.random.split(key)
        density_and_score = jax.value_and_grad(self.prior.log_prob)
        root = jnp.sqrt(self.step_size)

        noise = jax.random.normal(noise_key, task.shape, task.dtype)
        log_density, score = density_and_score(task)
        proposal = task + self.step_size / 2 * score + root * noise
        new_log_density, new_score = density_and_score(proposal)

        # The noise that would propose the way back, written so that nothing is divided by γ.
        noise_back = -noise - root / 2 * (score + new_score)
        log_ratio = new_log_density - log_density + jnp.sum(noise**2 - noise_back**2) / 2
        accept = jnp.log(jax.random.uniform(test_key, dtype=task.dtype)) < log_ratio
        return jnp.where(accept, proposal, task)
