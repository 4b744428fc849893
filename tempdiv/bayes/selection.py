"""Which references apply to an experiment."""

from collections.abc import Callable
from functools import partial

import jax
from jaxtyping import Array, Float

from tempdiv.bayes.finite import dmmse
from tempdiv.bayes.gaussian import ridge
from tempdiv.bayes.heavy import optimal
from tempdiv.bayes.ou import ou_dmmse, ou_optimal
from tempdiv.bayes.simple import autoregression, last_value, least_squares, running_mean, warm_up
from tempdiv.priors import AbstractPrior, AbstractProductPrior
from tempdiv.processes import AbstractProcess, OrnsteinUhlenbeck, Regression, States

Reference = Callable[[Array, Array], Array]
"""The inputs and labels of one sequence in, a point prediction of each label out."""


def references(
    prior: AbstractPrior, process: AbstractProcess, tasks: Float[Array, "M dim"]
) -> dict[str, Reference]:
    """Those cheap enough for every evaluation. `dmmse` needs a task set."""
    found: dict[str, Reference] = {}
    if isinstance(process, Regression):
        found["ridge"] = partial(ridge, noise_var=process.noise_var, std=prior.std)
        if len(tasks):
            found["dmmse"] = partial(dmmse, tasks=tasks, noise_var=process.noise_var)
    if isinstance(process.tokeniser, States):
        found |= {"last_value": last_value, "running_mean": running_mean}
    if isinstance(process, OrnsteinUhlenbeck) and len(tasks):
        found["dmmse"] = partial(ou_dmmse, tasks=tasks, process=process)
    return found


def baselines(prior: AbstractPrior, process: AbstractProcess) -> dict[str, Reference]:
    """Those that only an evaluation under shift adds. `bayes` is optimal under `prior`."""
    found: dict[str, Reference] = {}
    if isinstance(process, Regression):
        found["least_squares"] = least_squares
        if isinstance(prior, AbstractProductPrior):
            # All sequences share the sampler's noise, which is then drawn only once.
            found["bayes"] = partial(optimal, jax.random.key(0), prior, noise_var=process.noise_var)
    if isinstance(process.tokeniser, States) and process.num_examples > warm_up(5):
        found["ar5"] = autoregression
    if isinstance(process, OrnsteinUhlenbeck) and isinstance(prior, AbstractProductPrior):
        found["bayes"] = partial(ou_optimal, prior=prior, process=process)
    return found
