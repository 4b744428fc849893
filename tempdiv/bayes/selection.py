"""Which references apply to an experiment."""

import functools
from collections.abc import Callable

from jaxtyping import Array, Float

from tempdiv.bayes.finite import dmmse
from tempdiv.bayes.gaussian import ridge
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess, Regression

Reference = Callable[[Array, Array], Array]
"""The inputs and labels of one sequence in, a point prediction of each label out."""


def references(
    prior: AbstractPrior, process: AbstractProcess, tasks: Float[Array, "M dim"]
) -> dict[str, Reference]:
    """For regression: ridge, and dMMSE if there is a task set."""
    if not isinstance(process, Regression):
        return {}
    found: dict[str, Reference] = {
        "ridge": functools.partial(ridge, noise_var=process.noise_var, std=prior.std)
    }
    if len(tasks):
        found["dmmse"] = functools.partial(dmmse, tasks=tasks, noise_var=process.noise_var)
    return found
