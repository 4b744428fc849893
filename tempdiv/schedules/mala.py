"""Tasks on a random walk (Effiezal Aswadi et al. 2026, §4.1)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv import priors
from tempdiv.devices.precision import full_precision
from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Span, Step, TaskState

LOW_ACCEPTANCE = 0.25
"""Below this rate a walk moves far less than its step size says. MALA mixes best near 0.57."""

# An acceptance rate is a mean over this many proposals, or fewer where tasks are very large.
_PROPOSALS, _MOST_NUMBERS = 1024, 2**18


class Mala(AbstractSchedule[TaskState]):
    """Each task takes one Metropolis-adjusted Langevin step of size γ per update.

    The proposal is t + (γ/2)·∇log π(t) + √γ·ξ, and the Metropolis-Hastings test keeps the prior π
    invariant at any γ. For π = N(0, I) these are eq. 7 and 8. γ = 0 is stationary.

    Args:
        prior: Where tasks come from.
        num_tasks: M, the size of the task set.
        step_size: γ.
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

    def drift_metrics(
        self, key: PRNGKeyArray, tasks: Float[Array, "M dim"]
    ) -> dict[str, Float[Array, ""]]:
        """`acceptance_rate`: the mean chance that a proposal from the present tasks is taken."""
        choice_key, proposal_key = jax.random.split(key)
        starts = jax.random.choice(choice_key, tasks, (_count_proposals(self.prior),))
        return {"acceptance_rate": _acceptance(self.prior, self.step_size, proposal_key, starts)}

    def diversity(self, steps: Span) -> Float[Array, ""]:
        """Resampling at the rate aγ/(2·std²) has the walk's autocorrelation, and this count.

        A rejected proposal moves nothing, so a is the rate at which they are accepted.
        """
        moved = _usual_acceptance(self.prior, self.step_size) * self.step_size
        rate = jnp.minimum(moved / self.prior.std**2 / 2, 1)
        return self.num_tasks * (1 + rate * steps)

    def effective_diversity(self, window: Span) -> Float[Array, ""]:
        """A model takes a task for new once its squared correlation with its past is down to 1/e.

        That is twice as soon as `diversity` does. The factor was measured, not derived.
        """
        return self.diversity(2 * window)

    def _move(self, key: PRNGKeyArray, task: Float[Array, " dim"]) -> Float[Array, " dim"]:
        noise_key, test_key = jax.random.split(key)
        proposal, log_ratio = _propose(self.prior, self.step_size, noise_key, task)
        accept = jnp.log(jax.random.uniform(test_key, dtype=task.dtype)) < log_ratio
        return jnp.where(accept, proposal, task)


def _propose(
    prior: AbstractPrior, step_size: Float[Array, ""], key: PRNGKeyArray, task: Float[Array, " dim"]
) -> tuple[Float[Array, " dim"], Float[Array, ""]]:
    """A proposal, and the logarithm of its Metropolis-Hastings ratio."""
    density_and_score = jax.value_and_grad(prior.log_prob)
    root = jnp.sqrt(step_size)

    noise = jax.random.normal(key, task.shape, task.dtype)
    log_density, score = density_and_score(task)
    proposal = task + step_size / 2 * score + root * noise
    new_log_density, new_score = density_and_score(proposal)

    # The noise that would propose the way back, written so that nothing is divided by γ.
    noise_back = -noise - root / 2 * (score + new_score)
    return proposal, new_log_density - log_density + jnp.sum(noise**2 - noise_back**2) / 2


def _acceptance(
    prior: AbstractPrior,
    step_size: Float[Array, ""],
    key: PRNGKeyArray,
    tasks: Float[Array, "n dim"],
) -> Float[Array, ""]:
    keys = jax.random.split(key, len(tasks))
    _, log_ratios = jax.vmap(_propose, (None, None, 0, 0))(prior, step_size, keys, tasks)
    return jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratios, 0))).mean()  # NaN is rejected.


@eqx.filter_jit
@full_precision()
def _usual_acceptance(prior: AbstractPrior, step_size: Float[Array, ""]) -> Float[Array, ""]:
    """From tasks of the prior, which the walk keeps invariant."""
    task_key, proposal_key = jax.random.split(jax.random.key(0))
    tasks = priors.draw(prior, task_key, _count_proposals(prior))
    return _acceptance(prior, step_size, proposal_key, tasks)


def _count_proposals(prior: AbstractPrior) -> int:
    return max(16, min(_PROPOSALS, _MOST_NUMBERS // prior.dim))
