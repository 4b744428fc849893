"""The mathematics wing's references: Bayes-optimal predictors, and simple ones."""

from tempdiv.bayes.discrete import (
    markov_generalising,
    markov_memorising,
    urn_generalising,
    urn_memorising,
)
from tempdiv.bayes.finite import Dmmse, dmmse
from tempdiv.bayes.gaussian import Ridge, ridge
from tempdiv.bayes.heavy import optimal, posterior_mean, posteriors
from tempdiv.bayes.ou import ou_dmmse, ou_optimal
from tempdiv.bayes.regressor import AbstractRegressor
from tempdiv.bayes.simple import autoregression, last_value, least_squares, running_mean

__all__ = [
    "AbstractRegressor",
    "Dmmse",
    "Ridge",
    "autoregression",
    "dmmse",
    "last_value",
    "least_squares",
    "markov_generalising",
    "markov_memorising",
    "optimal",
    "ou_dmmse",
    "ou_optimal",
    "posterior_mean",
    "posteriors",
    "ridge",
    "running_mean",
    "urn_generalising",
    "urn_memorising",
]
