"""Bayes-optimal predictors, the references that a model is measured against."""

from tempdiv.bayes.finite import Dmmse, dmmse
from tempdiv.bayes.gaussian import Ridge, ridge
from tempdiv.bayes.regressor import AbstractRegressor
from tempdiv.bayes.selection import Reference, references

__all__ = ["AbstractRegressor", "Dmmse", "Reference", "Ridge", "dmmse", "references", "ridge"]
