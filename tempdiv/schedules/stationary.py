"""Task distributions that do not change (Raventós et al. 2023)."""

import equinox as eqx
from jaxtyping import PRNGKeyArray

from tempdiv.priors import AbstractPrior
from tempdiv.schedules.base import AbstractSchedule, Step, TaskState


class Stationary(AbstractSchedule[TaskState]):
    """M tasks, drawn once."""

    prior: AbstractPrior
    num_tasks: int = eqx.field(static=True)

    def init(self, key: PRNGKeyArray) -> TaskState:
        return TaskState(self.draw_tasks(key))

    def step(self, key: PRNGKeyArray, state: TaskState, t: Step) -> TaskState:
        return state


def Fresh(prior: AbstractPrior) -> Stationary:
    """M = ∞: there is no task set, and every sequence has a new task from the prior."""
    return Stationary(prior, num_tasks=0)
