"""The references of a shipped process. Its problem, a layer above, decides them."""

from collections.abc import Callable

from jaxtyping import Array, Float

import tempdiv
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess

Reference = Callable[[Array, Array], Array]
"""The inputs and labels of one sequence in, a point prediction of each label out."""


def references(
    prior: AbstractPrior, process: AbstractProcess, tasks: Float[Array, "M dim"]
) -> dict[str, Reference]:
    """Those cheap enough for every evaluation. `dmmse` needs a task set."""
    return tempdiv.problems.pose(prior, process).references(tasks)


def baselines(prior: AbstractPrior, process: AbstractProcess) -> dict[str, Reference]:
    """Those that only an evaluation under shift adds. `bayes` is optimal under `prior`."""
    return tempdiv.problems.pose(prior, process).baselines()
