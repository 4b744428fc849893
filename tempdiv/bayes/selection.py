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
    """Give the references of a shipped problem, which are cheap enough for every evaluation.

    Args:
        prior: Where tasks come from.
        process: What a task generates.
        tasks: The present training tasks, in the prior's coordinates.

    Returns:
        The predictors, by name. The memorising one is absent if there are no tasks.
    """
    return tempdiv.problems.pose(prior, process).references(tasks)


def baselines(prior: AbstractPrior, process: AbstractProcess) -> dict[str, Reference]:
    """Give the baselines of a shipped problem, which are too dear for every evaluation.

    Args:
        prior: Where tasks come from.
        process: What a task generates.

    Returns:
        The predictors, by name. `bayes` is optimal under the prior.
    """
    return tempdiv.problems.pose(prior, process).baselines()
