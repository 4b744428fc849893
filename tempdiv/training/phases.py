"""Passing from one phase of a run to the next."""

import itertools
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv import priors, schedules
from tempdiv.devices.precision import full_precision
from tempdiv.keys import Stream
from tempdiv.schedules import AbstractSchedule, Start
from tempdiv.schedules.base import follow, schedule_step, stream_step
from tempdiv.training.experiment import Experiment
from tempdiv.training.state import TrainState


def renewals(experiment: Experiment) -> list[int]:
    """The steps at which another schedule takes over."""
    return [x.step for x in experiment.phases or () if x.schedule is not None]


def last_renewal(experiment: Experiment, step: int) -> int:
    """The step at which the schedule of the last of `step` updates took over."""
    return max([0, *(renewal for renewal in renewals(experiment) if renewal < step)])


def enter(experiment: Experiment, key: PRNGKeyArray, state: TrainState, step: int) -> TrainState:
    """Make a state ready for a phase that may begin now.

    A smaller set keeps the first of the present tasks, and a larger one has new tasks after them.
    A cycle that follows one of its own size goes on from the place reached.

    Args:
        experiment: The run's parts.
        key: The run's key.
        state: The state after `step` updates.
        step: The number of finished updates.

    Returns:
        The same state, with the tasks of any phase that begins there.
    """
    if step not in renewals(experiment):
        return state
    return state.with_tasks(*renew(experiment, key, state.task_state, state.start, step))


def replay(
    experiment: Experiment, key: PRNGKeyArray, steps: Int[np.ndarray, " frames"]
) -> list[Float[Array, "n M dim"]]:
    """For each schedule in turn, its tasks after those of `steps` that fall to it. They ascend."""
    return [tasks for *_, tasks in _follow_each(experiment, key, steps)]


def last_task_state(experiment: Experiment, key: PRNGKeyArray) -> tuple[Any, Start | None]:
    """The schedule's state and start at the end of the run with this key, without training."""
    *_, (state, start, _) = _follow_each(experiment, key, np.zeros(0, int))
    return state, start


def _follow_each(
    experiment: Experiment, key: PRNGKeyArray, steps: Int[np.ndarray, " frames"]
) -> Iterator[tuple[Any, Start | None, Float[Array, "n M dim"]]]:
    state, start = schedules.begin(experiment.schedule, key, experiment.start), experiment.start
    for first, last in itertools.pairwise([0, *renewals(experiment), experiment.num_steps]):
        if first:
            state, start = renew(experiment, key, state, start, first)
        own = np.append(steps[(first < steps) & (steps <= last)], last)
        state, tasks = follow(experiment.during(first).schedule, key, state, first, own, start)
        yield state, start, tasks[:-1]


def moved(start: Start | None, steps: int) -> Start | None:
    """The same start, for a count of updates whose 0 is `steps` later."""
    if start is None or steps == 0:
        return start
    return Start(start.tasks, stream_step(steps, start), schedule_step(steps, start))


def renew(
    experiment: Experiment, key: PRNGKeyArray, state: Any, start: Start | None, step: int
) -> tuple[Any, Start]:
    """The state and the start of the schedule that takes over at one of the `renewals`."""
    before, after = (experiment.during(t).schedule for t in (step - 1, step))
    same_drift = (experiment.phases or ())[experiment.phase_of(step) - 1].same_drift
    return _hand_over(before, after, same_drift, key, state, offsets_only(start), np.int32(step))


def offsets_only(start: Start | None) -> Start:
    """All that an update reads of a start, in one form, so that runs and phases share programs."""
    return Start(None, stream_step(0, start), schedule_step(0, start))


@eqx.filter_jit
@full_precision()
def _hand_over(
    before: AbstractSchedule,
    after: AbstractSchedule,
    same_drift: bool,
    key: PRNGKeyArray,
    state: Any,
    start: Start,
    step: np.int32 | Int[Array, ""],
) -> tuple[Any, Start]:
    """The state and the start of the schedule that takes over. It compiles once for each shape."""
    place = after.phase_after(before, schedule_step(step, start))
    pool = getattr(state, "pool", None)
    held = state.tasks if place is None or pool is None else pool
    now, count = stream_step(step, start), after.start_shape[0]
    added = priors.draw(after.prior, Stream.ADDED_TASKS.key(key, now), count)
    own = Start(jnp.concatenate([held[:count], added[len(held) :]]), now, place)

    leaves, structure = jax.tree.flatten(schedules.begin(after, key, own))
    clocks = [x for x in jax.tree.leaves(state) if not np.ndim(x)]
    if same_drift and clocks and len(clocks) == sum(not np.ndim(x) for x in leaves):
        leaves = [x if np.ndim(x) else clocks.pop(0) for x in leaves]
        own = Start(own.tasks, now, schedule_step(step, start))
    # The run goes on counting its updates from `step`, where `own` counts from 0.
    rewound = Start(own.tasks, stream_step(-step, own), schedule_step(-step, own))
    return structure.unflatten(map(jnp.asarray, leaves)), rewound
