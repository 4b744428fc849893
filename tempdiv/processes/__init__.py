"""Processes: a task in, a sequence out."""

from tempdiv.processes.base import AbstractProcess, AbstractTokeniser, Sequence, Targets
from tempdiv.processes.ou import OrnsteinUhlenbeck
from tempdiv.processes.regression import Interleaved, Regression
from tempdiv.processes.series import States
from tempdiv.processes.volterra import Volterra

__all__ = [
    "AbstractProcess",
    "AbstractTokeniser",
    "Interleaved",
    "OrnsteinUhlenbeck",
    "Regression",
    "Sequence",
    "States",
    "Targets",
    "Volterra",
]
