"""Processes: a task in, a sequence out."""

from tempdiv.processes.base import AbstractProcess, AbstractTokeniser, Sequence
from tempdiv.processes.regression import Interleaved, Regression

__all__ = ["AbstractProcess", "AbstractTokeniser", "Interleaved", "Regression", "Sequence"]
