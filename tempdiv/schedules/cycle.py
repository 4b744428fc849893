"""A window that moves through a fixed pool of tasks (Effiezal Aswadi et al. 2026, §6.5)."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import priors
from tempdiv.errors import InputError
from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Span, Step


class CycleState(eqx.Module):
    """The state of a `Cycle`.

    Attributes:
        tasks: The present tasks.
        pool: The ring that they are part of.
    """

    tasks: Float[Array, "M dim"]
    pool: Float[Array, "P dim"]


class Cycle(AbstractSchedule[CycleState]):
    """M neighbouring tasks of a ring of P, which move on by one place every `period` updates.

    The pool is the task set of the stationary run with M = P and the same seed. So over a whole
    cycle of P·`period` updates the two runs have the same distribution of data.

    Args:
        prior: Where tasks come from.
        num_tasks: M, the size of the task set.
        pool_size: P, the number of tasks in the ring.
        period: The updates between moves.
    """

    prior: AbstractPrior
    num_tasks: int = eqx.field(static=True)
    pool_size: int = eqx.field(static=True)
    period: Int[Array, ""]

    def __init__(
        self, prior: AbstractPrior, num_tasks: int, pool_size: int, period: Int[ArrayLike, ""]
    ):
        if pool_size < num_tasks:
            raise InputError(f"pool_size is {pool_size}: give at least num_tasks, {num_tasks}.")
        self.prior = prior
        self.num_tasks = num_tasks
        self.pool_size = pool_size
        self.period = jnp.asarray(period, jnp.int32)

    def init(self, key: PRNGKeyArray) -> CycleState:
        return self.start_from(key, priors.draw(self.prior, key, self.pool_size))

    @property
    def start_shape(self) -> tuple[int, int]:
        return self.pool_size, self.prior.dim

    def start_from(self, key: PRNGKeyArray, tasks: Float[Array, "P dim"]) -> CycleState:
        return CycleState(tasks[: self.num_tasks], tasks)

    def step(self, key: PRNGKeyArray, state: CycleState, t: Step) -> CycleState:
        places = (t // self.period + jnp.arange(self.num_tasks)) % self.pool_size
        return CycleState(state.pool[places], state.pool)

    def phase_after(self, earlier: AbstractSchedule, t: Step) -> Step | None:
        """The same place in the ring, and as long at that place as this period allows."""
        if not isinstance(earlier, Cycle) or earlier.pool_size != self.pool_size:
            return None
        place, stay = t // earlier.period % self.pool_size, t % earlier.period
        return place * self.period + jnp.minimum(stay, self.period - 1)

    def diversity(self, steps: Span) -> Float[Array, ""]:
        return jnp.minimum(self.num_tasks + steps / self.period, self.pool_size)
