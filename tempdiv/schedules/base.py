"""The contract of a schedule, and how a run drives one."""

import abc
from typing import Any, Generic, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import priors
from tempdiv.keys import Stream
from tempdiv.priors import AbstractPrior

Step = Int[ArrayLike, ""]
State = TypeVar("State")


class TaskState(eqx.Module):
    """The state of a schedule that remembers nothing but its tasks."""

    tasks: Float[Array, "M dim"]


class AbstractSchedule(eqx.Module, Generic[State]):
    """A set of `num_tasks` tasks that may move during training.

    Its state is any PyTree of arrays whose attribute `tasks` has shape (num_tasks, prior.dim).
    Update t = 0, 1, … first calls `step(key, state, t)` and then trains on the result. A schedule
    with no set at all (M = ∞) has `num_tasks = 0`.
    """

    prior: eqx.AbstractVar[AbstractPrior]
    num_tasks: eqx.AbstractVar[int]

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> State:
        """The state before training."""

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, state: State, t: Step) -> State:
        """The state that update `t` trains on."""

    def draw_tasks(self, key: PRNGKeyArray) -> Float[Array, "M dim"]:
        """A whole new set. Starting from `draw_tasks(key)` pairs runs that differ only in drift."""
        return priors.draw(self.prior, key, self.num_tasks)

    def pick(self, key: PRNGKeyArray, tasks: Float[Array, "M dim"]) -> Float[Array, " dim"]:
        """The task of one sequence: uniform on the set, or from the prior where there is none."""
        if self.num_tasks == 0:
            return self.prior.sample(key)
        return tasks[jax.random.randint(key, (), 0, self.num_tasks, jnp.int32)]


def begin(schedule: AbstractSchedule[State], run_key: PRNGKeyArray) -> State:
    """The schedule's first state in the run with this key."""
    return schedule.init(Stream.FIRST_TASKS.key(run_key))


def advance(
    schedule: AbstractSchedule[State], run_key: PRNGKeyArray, state: State, t: Step
) -> State:
    """The schedule's state for update `t` of the run with this key."""
    return schedule.step(Stream.TASKS.key(run_key, t), state, t)


@eqx.filter_jit
def replay(
    schedule: AbstractSchedule, run_key: PRNGKeyArray, num_steps: int, period: int = 1
) -> Float[Array, "frames M dim"]:
    """A run's task history, without training: the tasks after `period`, 2·`period`, … updates."""

    def frame(state: Any, start: Step) -> tuple[Any, Float[Array, "M dim"]]:
        state = jax.lax.fori_loop(
            0, period, lambda i, state: advance(schedule, run_key, state, start + i), state
        )
        return state, state.tasks

    starts = period * jnp.arange(num_steps // period, dtype=jnp.int32)
    return jax.lax.scan(frame, begin(schedule, run_key), starts)[1]
