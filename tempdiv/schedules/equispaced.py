"""Task sets replaced at equal intervals (Effiezal Aswadi et al. 2026, Figure 15)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv.devices.tunings import tuning
from tempdiv.schedules.base import Step
from tempdiv.schedules.resample import AbstractRedrawing


class EquispacedState(eqx.Module):
    """The state of an `Equispaced` schedule.

    Attributes:
        tasks: The present tasks.
        phase: t·R mod T, since the product t·R itself would overflow 32 bits.
    """

    tasks: Float[Array, "M dim"]
    phase: Int[Array, ""]


class Equispaced(AbstractRedrawing[EquispacedState]):
    """R task sets in T updates: the whole set is redrawn whenever ⌊tR/T⌋ grows.

    Args:
        prior: Where tasks come from.
        num_tasks: M, the size of the task set.
        num_resamples: R, the number of values that each task takes in the run.
        num_steps: T, the length of the run.
    """

    def init(self, key: PRNGKeyArray) -> EquispacedState:
        return EquispacedState(self.draw_tasks(key), jnp.zeros((), jnp.int32))

    def step(self, key: PRNGKeyArray, state: EquispacedState, t: Step) -> EquispacedState:
        phase = state.phase + jnp.where(jnp.asarray(t) > 0, self.num_resamples, 0)
        due = (phase >= self.num_steps) & (self.num_resamples > 1)  # Still, even beyond T.
        if tuning().branches:
            tasks = jax.lax.cond(due, lambda: self.draw_tasks(key), lambda: state.tasks)
        else:
            tasks = jnp.where(due, self.draw_tasks(key), state.tasks)
        return EquispacedState(tasks, phase % self.num_steps)
