"""The contract of a schedule, and how a run drives one."""

import abc
from typing import Any, Generic, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from tempdiv import priors
from tempdiv.devices.precision import full_precision
from tempdiv.errors import InputError
from tempdiv.keys import Stream
from tempdiv.priors import AbstractPrior

Step = Int[ArrayLike, ""]
Span = Real[ArrayLike, ""]
State = TypeVar("State")


class TaskState(eqx.Module):
    """The state of a schedule that remembers nothing but its tasks.

    Attributes:
        tasks: The present tasks, with one in each row.
    """

    tasks: Float[Array, "M dim"]


class TaskDistribution(eqx.Module):
    """Where the sequences of one update get their tasks. Every measurement follows it.

    Attributes:
        prior: The prior in force, which new tasks and the generalising reference follow.
        tasks: The set. It may also be several sets of M tasks, one after another.
        chances: Numbers in proportion to each task's chance. By default they are equal.
    """

    prior: AbstractPrior
    tasks: Float[Array, "rows dim"]
    chances: Float[Array, " rows"] | None = None

    def __check_init__(self):
        if jnp.ndim(self.tasks) != 2:
            raise InputError(
                f"A TaskDistribution has tasks of shape {jnp.shape(self.tasks)}: "
                "give one in each row."
            )
        if self.chances is not None and jnp.shape(self.chances) != (len(self.tasks),):
            raise InputError(
                f"A TaskDistribution has {len(self.tasks)} tasks, and chances of shape "
                f"{jnp.shape(self.chances)}: give one for each."
            )


class AbstractSchedule(eqx.Module, Generic[State]):
    """A set of `num_tasks` tasks that may move during training. Only `step` is required.

    Its state is any PyTree of arrays whose attribute `tasks` has shape (num_tasks, prior.dim). If
    it also has a `pool` of tasks, evaluations compare the model with that pool's dMMSE too.
    Update t = 0, 1, … first calls `step(key, state, t)` and then trains on the result's
    `task_distribution`. A schedule with no set at all (M = ∞) has `num_tasks = 0`.

    Attributes:
        prior: Where tasks come from.
        num_tasks: M, the size of the task set.
    """

    prior: eqx.AbstractVar[AbstractPrior]
    num_tasks: eqx.AbstractVar[int]

    def init(self, key: PRNGKeyArray) -> State:
        """The state before training: by default a `TaskState`."""
        return cast(State, TaskState(self.draw_tasks(key)))

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, state: State, t: Step) -> State:
        """The state that update `t` trains on."""

    def task_distribution(self, state: State, t: Step) -> TaskDistribution:
        """What update `t` draws its tasks from. By default, the present ones with equal chances."""
        return TaskDistribution(self.prior, cast(Any, state).tasks)

    @property
    def has_own_distribution(self) -> bool:
        """Whether it may take more than the present tasks to say what an update draws from."""
        return type(self).task_distribution is not AbstractSchedule.task_distribution

    @property
    def start_shape(self) -> tuple[int, int]:
        """That of the tasks which `start_from` takes."""
        return self.num_tasks, self.prior.dim

    def start_from(self, key: PRNGKeyArray, tasks: Float[Array, "M dim"]) -> State:
        """As `init`, with these tasks in place of drawn ones."""
        return eqx.tree_at(lambda state: state.tasks, self.init(key), tasks)

    def phase_after(self, earlier: "AbstractSchedule", t: Step) -> Step | None:
        """The t at which to go on from where `earlier` stands at `t`. None starts again from 0."""
        return None

    def diversity(self, steps: Span) -> Float[Array, ""]:
        """The mean number of distinct tasks in a stretch of this many updates. NaN if unknown.

        Over a whole run this is §6.2's total task diversity.
        """
        return jnp.float32(jnp.nan)

    def effective_diversity(self, window: Span) -> Float[Array, ""]:
        """§6.3's effective task diversity: the tasks that a model tells apart in a window."""
        return self.diversity(window)

    def drift_metrics(
        self, key: PRNGKeyArray, tasks: Float[Array, "M dim"]
    ) -> dict[str, Float[Array, ""]]:
        """What each evaluation reports of this schedule, by name, given the present tasks."""
        return {}

    def draw_tasks(self, key: PRNGKeyArray) -> Float[Array, "M dim"]:
        """A whole new set. Starting from `draw_tasks(key)` pairs runs that differ only in drift."""
        return priors.draw(self.prior, key, self.num_tasks)

    def pick(self, key: PRNGKeyArray, tasks: Float[Array, "M dim"]) -> Float[Array, " dim"]:
        """The task of one sequence: uniform on the set, or from the prior where there is none."""
        if self.num_tasks == 0:
            return self.prior.sample(key)
        return tasks[jax.random.randint(key, (), 0, len(tasks), jnp.int32)]


class Start(eqx.Module):
    """How a run starts, if not from its key alone.

    Args:
        tasks: Its first tasks, or a cycle's pool. With None they are drawn.
        steps: The updates that its model has had already. Its random streams go on from there, so
            that it repeats no batch and no drift.
        phase: What is added to the t that its schedule sees.
    """

    tasks: Float[Array, "M dim"] | None
    steps: Int[Array, ""]
    phase: Int[Array, ""] | None

    def __init__(
        self,
        tasks: Float[ArrayLike, "M dim"] | None = None,
        steps: Step = 0,
        phase: Step | None = None,
    ):
        self.tasks = None if tasks is None else jnp.asarray(tasks, jnp.float32)
        self.steps = jnp.asarray(steps, jnp.int32)
        self.phase = None if phase is None else jnp.asarray(phase, jnp.int32)


def schedule_step(t: Step, start: Start | None) -> Step:
    """Update `t` as the schedule counts it."""
    return t if start is None or start.phase is None else t + start.phase


def stream_step(t: Step, start: Start | None) -> Step:
    """The place of update `t` in the random streams."""
    return t if start is None else t + start.steps


@full_precision()
def begin(
    schedule: AbstractSchedule[State], run_key: PRNGKeyArray, start: Start | None = None
) -> State:
    """Draw a run's first tasks.

    Args:
        schedule: How the tasks move.
        run_key: The run's key.
        start: How the run starts, if not from its key alone.

    Returns:
        The schedule's state before any update.
    """
    key = Stream.FIRST_TASKS.key(run_key, stream_step(0, start))
    if start is None or start.tasks is None:
        return schedule.init(key)
    if start.tasks.shape != schedule.start_shape:
        raise InputError(
            f"The given tasks have shape {start.tasks.shape}: "
            f"give {schedule.start_shape}, with a task in each row."
        )
    return schedule.start_from(key, start.tasks)


@full_precision()
def advance(
    schedule: AbstractSchedule[State],
    run_key: PRNGKeyArray,
    state: State,
    t: Step,
    start: Start | None = None,
) -> State:
    """Move a run's tasks on by one update.

    Args:
        schedule: How the tasks move.
        run_key: The run's key.
        state: The schedule's state before it.
        t: The number of the update, from 0.
        start: How the run starts, if not from its key alone.

    Returns:
        The state that update `t` trains on.
    """
    return schedule.step(
        Stream.TASKS.key(run_key, stream_step(t, start)), state, schedule_step(t, start)
    )


def replay(
    schedule: AbstractSchedule, run_key: PRNGKeyArray, num_steps: int, period: int = 1
) -> Float[Array, "frames M dim"]:
    """Give a run's task history, without training. `jax.grad` works through it.

    Args:
        schedule: How the tasks move.
        run_key: The run's key.
        num_steps: The length of the run.
        period: The updates between frames.

    Returns:
        The task set after `period`, 2·`period`, … updates.
    """
    firsts = jnp.arange(0, num_steps - period + 1, period, jnp.int32)
    return _frames(schedule, run_key, firsts, int(period))


@eqx.filter_jit
def _frames(
    schedule: AbstractSchedule, run_key: PRNGKeyArray, firsts: Int[Array, " frames"], period: int
) -> Float[Array, "frames M dim"]:
    """Unlike those of `follow`, these loops have a fixed length, which reverse mode needs."""

    def frame(state: Any, first: Array) -> tuple[Any, Array]:
        state = jax.lax.fori_loop(
            0, period, lambda i, state: advance(schedule, run_key, state, first + i), state
        )
        return state, state.tasks

    return jax.lax.scan(frame, begin(schedule, run_key), firsts)[1]


@eqx.filter_jit
def tasks_after(
    schedule: AbstractSchedule,
    run_key: PRNGKeyArray,
    steps: Int[ArrayLike, " frames"],
    start: Start | None = None,
) -> Float[Array, "frames M dim"]:
    """A run's task set after each of these ascending numbers of updates, without training."""
    return follow(schedule, run_key, begin(schedule, run_key, start), 0, steps, start)[1]


def follow(
    schedule: AbstractSchedule[State],
    run_key: PRNGKeyArray,
    state: State,
    done: int,
    steps: Int[ArrayLike, " frames"],
    start: Start | None,
) -> tuple[State, Float[Array, "frames M dim"]]:
    """`tasks_after` from the state after `done` updates, and the last state too."""

    def frame(carry: tuple[Any, Array], stop: Array) -> tuple[tuple[Any, Array], Array]:
        state = jax.lax.fori_loop(
            carry[1], stop, lambda t, state: advance(schedule, run_key, state, t, start), carry[0]
        )
        return (state, stop), state.tasks

    (state, _), tasks = jax.lax.scan(frame, (state, jnp.int32(done)), jnp.asarray(steps, jnp.int32))
    return state, tasks
