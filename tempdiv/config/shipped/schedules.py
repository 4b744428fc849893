from typing import TYPE_CHECKING

import tempdiv
from tempdiv.config import registry
from tempdiv.config.fields import Setting, setting
from tempdiv.config.specs import ScheduleSpec
from tempdiv.config.values import MOST_STEPS, whole
from tempdiv.errors import InputError

if TYPE_CHECKING:
    from tempdiv.config.configuration import Config
    from tempdiv.priors import AbstractPrior
    from tempdiv.schedules import AbstractSchedule


class Stationary(ScheduleSpec):
    """The tasks are drawn once."""

    name = "none"

    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        return tempdiv.schedules.Stationary(prior, config.num_tasks)


class Mala(ScheduleSpec):
    """Each task is on a random walk that keeps the prior."""

    name = "mala"
    mala_step_size: float = setting(
        "γ, the step size of the tasks' random walk. Implies --nonstat mala.",
        0.01,
        between=(0, 1000),
        alias="gamma",
        symbol="γ",
        neutral=0,
    )

    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        return tempdiv.schedules.Mala(prior, config.num_tasks, self.mala_step_size)


class Resample(ScheduleSpec):
    """Tasks are replaced one by one, at random times."""

    name = "resample"
    num_resamples: int = setting(
        "R, the values that each task takes in a run. Implies --nonstat resample.",
        100,
        # The first paper's scripts write 0 for stationary.
        parse=lambda value: max(whole(value, 0, 2**20), 1),
        alias="R",
        neutral=1,
        traced=True,
    )

    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        return tempdiv.schedules.Resample(
            prior,
            config.num_tasks,
            self.num_resamples,
            config.num_steps,
            repeats=bool(config.extended_from),
        )


class Equispaced(Resample):
    """The whole set is replaced at equal intervals."""

    name = "equispaced"

    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        return tempdiv.schedules.Equispaced(
            prior, config.num_tasks, self.num_resamples, config.num_steps
        )


class Cycle(ScheduleSpec):
    """The set moves through a fixed ring of tasks."""

    name = "cycle"
    start_size = "pool_size"
    pool_size: int = setting(
        "P, the tasks that the set cycles through: at least M. Implies --nonstat cycle.",
        16,
        between=(1, 2**24),
        short="P",
    )
    cycle_period: int = setting(
        "N, the steps between a cycle's moves. Implies --nonstat cycle.",
        100,
        between=(1, MOST_STEPS),
        symbol="N",
        short="N",
        traced=True,
    )

    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        return tempdiv.schedules.Cycle(prior, config.num_tasks, self.pool_size, self.cycle_period)

    def check(self, config: "Config") -> None:
        num_moving = min(config.num_tasks, config.moving_tasks or config.num_tasks)
        if self.pool_size < num_moving:
            raise InputError(
                f"--pool-size is {self.pool_size}, which cannot hold a set of --task-diversity "
                f"(--M) {config.num_tasks}: give a larger pool or a smaller M."
            )

    @classmethod
    def axis(cls) -> Setting:
        return registry.settings()["cycle_period"]
