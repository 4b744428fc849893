"""The mathematics wing's processes: a task in, a sequence out."""

from tempdiv.processes.base import AbstractProcess, Sequence, Targets
from tempdiv.processes.classes import Classes
from tempdiv.processes.discrete import AbstractDiscrete, Markov, Urn
from tempdiv.processes.ou import OrnsteinUhlenbeck
from tempdiv.processes.regression import Regression
from tempdiv.processes.tokens import AbstractTokeniser, Interleaved, Labelled, Shifted, States
from tempdiv.processes.volterra import Volterra

__all__ = [
    "AbstractDiscrete",
    "AbstractProcess",
    "AbstractTokeniser",
    "Classes",
    "Interleaved",
    "Labelled",
    "Markov",
    "OrnsteinUhlenbeck",
    "Regression",
    "Sequence",
    "Shifted",
    "States",
    "Targets",
    "Urn",
    "Volterra",
]
