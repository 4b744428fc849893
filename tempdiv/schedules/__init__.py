"""The mathematics wing's schedules: which tasks exist at each step of training."""

from tempdiv.schedules.base import (
    AbstractSchedule,
    Start,
    TaskDistribution,
    TaskState,
    advance,
    begin,
    replay,
)
from tempdiv.schedules.cycle import Cycle
from tempdiv.schedules.equispaced import Equispaced
from tempdiv.schedules.mala import Mala
from tempdiv.schedules.partly import Partly
from tempdiv.schedules.resample import Resample
from tempdiv.schedules.stationary import Stationary

__all__ = [
    "AbstractSchedule",
    "Cycle",
    "Equispaced",
    "Mala",
    "Partly",
    "Resample",
    "Start",
    "Stationary",
    "TaskDistribution",
    "TaskState",
    "advance",
    "begin",
    "replay",
]
