"""Processes: a task in, a sequence out."""

from tempdiv.processes.base import AbstractProcess, Sequence, Targets
from tempdiv.processes.distorted import Distorted
from tempdiv.processes.ou import OrnsteinUhlenbeck
from tempdiv.processes.regression import Regression
from tempdiv.processes.tokens import AbstractTokeniser, Interleaved, States
from tempdiv.processes.volterra import Volterra

__all__ = [
    "AbstractProcess",
    "AbstractTokeniser",
    "Distorted",
    "Interleaved",
    "OrnsteinUhlenbeck",
    "Regression",
    "Sequence",
    "States",
    "Targets",
    "Volterra",
]
