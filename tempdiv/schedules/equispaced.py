"""Task sets replaced at equal intervals (Effiezal Aswadi et al. 2026, Figure 15)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Step


class EquispacedState(eqx.Module):
    """The tasks, and t·R mod T: the product t·R itself would overflow 32 bits."""

    tasks: Float[Array, "M dim"]
    phase: Int[Array, ""]


class Equispaced(AbstractSchedule[EquispacedState]):
    """R task sets in T updates: the whole set is redrawn whenever ⌊tR/T⌋ grows."""

    prior: AbstractPrior
    num_tasks: int = eqx.field(static=True)
    num_resamples: Int[Array, ""]
    num_steps: Int[Array, ""]

    def __init__(
        self,
        prior: AbstractPrior,
        num_tasks: int,
        num_resamples: Int[ArrayLike, ""],
        num_steps: Int[ArrayLike, ""],
    ):
        self.prior = prior
        self.num_tasks = num_tasks
        self.num_resamples = jnp.asarray(num_resamples, jnp.int32)
        self.num_steps = jnp.asarray(num_steps, jnp.int32)

    def init(self, key: PRNGKeyArray) -> EquispacedState:
        return EquispacedState(self.draw_tasks(key), jnp.zeros((), jnp.int32))

    def step(self, key: PRNGKeyArray, state: EquispacedState, t: Step) -> EquispacedState:
        phase = state.phase + jnp.where(jnp.asarray(t) > 0, self.num_resamples, 0)
        due = phase >= self.num_steps
        tasks = jax.lax.cond(due, lambda: self.draw_tasks(key), lambda: state.tasks)
        return EquispacedState(tasks, phase % self.num_steps)
