"""Schedules: which tasks exist at each step of training."""

from tempdiv.schedules.base import AbstractSchedule, TaskState, advance, begin, replay
from tempdiv.schedules.equispaced import Equispaced, EquispacedState
from tempdiv.schedules.mala import Mala
from tempdiv.schedules.resample import Resample, ResampleState
from tempdiv.schedules.stationary import Fresh, Stationary

__all__ = [
    "AbstractSchedule",
    "Equispaced",
    "EquispacedState",
    "Fresh",
    "Mala",
    "Resample",
    "ResampleState",
    "Stationary",
    "TaskState",
    "advance",
    "begin",
    "replay",
]
