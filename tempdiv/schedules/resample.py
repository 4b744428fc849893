"""Tasks replaced one by one at random times (Effiezal Aswadi et al. 2026, §4.2)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.devices.tunings import tuning
from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Span, State, Step

# With R ≤ T, a task has more changes than this in one update with a chance under 1/17! ≈ 3·10⁻¹⁵.
_MOST_CHANGES = 16


class ResampleState(eqx.Module):
    """The state of a `Resample` schedule.

    Attributes:
        tasks: The present tasks.
        changes_left: The changes that each has ahead of it.
        wait: The updates until each one's next.
    """

    tasks: Float[Array, "M dim"]
    changes_left: Int[Array, " M"]
    wait: Float[Array, " M"]


def _int32(count: Int[ArrayLike, ""]) -> Int[Array, ""]:
    return jnp.asarray(count, jnp.int32)


class AbstractRedrawing(AbstractSchedule[State]):
    """A schedule in which each task takes R values in T updates."""

    prior: AbstractPrior
    num_tasks: int = eqx.field(static=True)
    num_resamples: Int[Array, ""] = eqx.field(converter=_int32)
    num_steps: Int[Array, ""] = eqx.field(converter=_int32)

    def diversity(self, steps: Span) -> Float[Array, ""]:
        rate = jnp.minimum((self.num_resamples - 1) / self.num_steps, 1)
        return self.num_tasks * (1 + rate * steps)


class Resample(AbstractRedrawing[ResampleState]):
    """Each task is redrawn R − 1 times in T updates, in Dirichlet(1) segments (eq. 9 and 10).

    Such change times are R − 1 sorted uniform draws on (0, T), so each can be drawn when the one
    before it has passed, and no table of them is kept. Times count down from the present, which
    float32 does exactly up to 2²⁴ updates. Changes within one update collapse into one. R = 1 is
    stationary.

    After T updates the tasks stay, unless it `repeats`: then every T updates have R − 1 changes.

    `sparse` says that R ≤ T was known when the schedule was made. An update then needs no loop
    whose length depends on data.

    Args:
        prior: Where tasks come from.
        num_tasks: M, the size of the task set.
        num_resamples: R, the number of values that each task takes in the run.
        num_steps: T, the length of the run.
        repeats: Whether the drift goes on after T updates.
    """

    repeats: bool = eqx.field(static=True, default=False)
    sparse: bool = eqx.field(static=True, init=False, repr=False)

    def __post_init__(self):
        try:
            self.sparse = int(self.num_resamples) <= int(self.num_steps)
        except TypeError:  # They are traced, or many.
            self.sparse = False

    def init(self, key: PRNGKeyArray) -> ResampleState:
        changes = jnp.full(self.num_tasks, self.num_resamples - 1)
        # The tasks take `key` itself, and with it the indices below M.
        wait = _next_change(self._noise(key, self.num_tasks), changes, 0.0, self.num_steps)
        return ResampleState(self.draw_tasks(key), changes, wait)

    def step(self, key: PRNGKeyArray, state: ResampleState, t: Step) -> ResampleState:
        task_key, time_key = jax.random.split(key)
        if self.repeats:
            fresh = self.start_from(jax.random.fold_in(key, 2), state.tasks)
            is_due, t = (jnp.asarray(t) > 0) & (t % self.num_steps == 0), t % self.num_steps
            state = jax.tree.map(lambda new, old: jnp.where(is_due, new, old), fresh, state)

        def pass_one_change(noise: Array, changes: Array, wait: Array) -> tuple[Array, Array]:
            due = wait < 1
            changes = changes - due
            later = _next_change(noise, changes, wait, self.num_steps - t)
            return changes, jnp.where(due, later, wait)

        changes, wait = state.changes_left, state.wait
        if self.sparse and not tuning().branches:
            for noise in jax.vmap(self._noise, (None, 0))(time_key, jnp.arange(_MOST_CHANGES)):
                changes, wait = pass_one_change(noise, changes, wait)
        else:
            _, changes, wait = jax.lax.while_loop(
                lambda x: jnp.any(x[2] < 1),
                lambda x: (x[0] + 1, *pass_one_change(self._noise(time_key, x[0]), *x[1:])),
                (jnp.int32(0), changes, wait),
            )
        tasks = jnp.where(state.wait[:, None] < 1, self.draw_tasks(task_key), state.tasks)
        return ResampleState(tasks, changes, wait - 1)

    def _noise(self, key: PRNGKeyArray, index: Int[ArrayLike, ""]) -> Float[Array, " M"]:
        key = jax.random.fold_in(key, index)
        return jax.random.exponential(key, (self.num_tasks,), jnp.float32)


def _next_change(
    noise: Float[Array, " M"],
    count: Int[Array, " M"],
    start: Float[ArrayLike, "*#M"],
    end: Int[Array, ""],
) -> Float[Array, " M"]:
    """From Exp(1) noise, the least of `count` uniform draws on [start, end), or ∞ if none."""
    fraction = -jnp.expm1(-noise / count)
    last = jnp.nextafter(end.astype(jnp.float32), 0)
    return jnp.where(count > 0, jnp.minimum(start + (end - start) * fraction, last), jnp.inf)
