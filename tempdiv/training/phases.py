"""Passing from one phase of a run to the next."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from tempdiv import priors, schedules
from tempdiv.keys import Stream
from tempdiv.schedules import Start
from tempdiv.schedules.base import schedule_step, stream_step
from tempdiv.training.experiment import Experiment
from tempdiv.training.state import TrainState


def renewals(experiment: Experiment) -> list[int]:
    """The steps at which another schedule takes over."""
    return [x.step for x in experiment.phases or () if x.schedule is not None]


@eqx.filter_jit
def enter(experiment: Experiment, key: PRNGKeyArray, state: TrainState, step: int) -> TrainState:
    """The state after `step` updates, made ready for a phase that begins there.

    A smaller set keeps the first of the present tasks, and a larger one has new tasks after them.
    A cycle that follows one of its own size goes on from the place reached.
    """
    if step not in renewals(experiment):
        return state
    before, after = (experiment.during(t).schedule for t in (step - 1, step))
    place = after.phase_after(before, schedule_step(step, state.start))
    held = state.tasks if place is None or state.pool is None else state.pool
    now, count = stream_step(step, state.start), after.start_shape[0]
    added = priors.draw(after.prior, Stream.ADDED_TASKS.key(key, now), count)
    own = Start(jnp.concatenate([held[:count], added[len(held) :]]), now, place)
    task_state = jax.tree.map(jnp.asarray, schedules.begin(after, key, own))
    return TrainState(state.model, state.opt_state, task_state, state.loss, moved(own, -step))


def moved(start: Start | None, steps: int) -> Start | None:
    """The same start, for a count of updates whose 0 is `steps` later."""
    if start is None or steps == 0:
        return start
    return Start(start.tasks, stream_step(steps, start), schedule_step(steps, start))
