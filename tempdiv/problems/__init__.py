"""The mathematics wing's problems: what is known about a process under a prior."""

from tempdiv.problems.base import Problem, Roles, pose
from tempdiv.problems.classes import Classes
from tempdiv.problems.discrete import Discrete, Markov
from tempdiv.problems.ou import OrnsteinUhlenbeck
from tempdiv.problems.regression import Regression

__all__ = [
    "Classes",
    "Discrete",
    "Markov",
    "OrnsteinUhlenbeck",
    "Problem",
    "Regression",
    "Roles",
    "pose",
]
