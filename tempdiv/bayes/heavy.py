"""Regression under heavy-tailed priors, where the posterior has no closed form."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv.bayes.evidence import Evidence, times
from tempdiv.bayes.gaussian import Ridge, ridge
from tempdiv.bayes.gibbs import gibbs
from tempdiv.bayes.propagation import corrected_mean, propagate
from tempdiv.bayes.regressor import Scalar
from tempdiv.devices.precision import full_precision
from tempdiv.errors import InputError
from tempdiv.priors import AbstractPrior, AbstractProductPrior, Gaussian, StudentT


@eqx.filter_jit
@full_precision()
def posterior_mean(
    key: PRNGKeyArray,
    prior: AbstractPrior,
    xs: Float[ArrayLike, "K D"],
    ys: Float[ArrayLike, " K"],
    noise_var: Scalar,
    *,
    chains: int = 512,
    sweeps: int = 2000,
) -> Float[Array, " D"]:
    """Find a regression task's posterior mean, given all the examples.

    Args:
        key: Decides the random draws.
        prior: Where tasks come from.
        xs: The inputs of one sequence.
        ys: Its labels.
        noise_var: σ², the variance of the labels' noise.
        chains: The number of chains, where the prior is not Gaussian.
        sweeps: The draws from each.

    Returns:
        The mean.
    """
    xs, ys = jnp.asarray(xs, jnp.float32), jnp.asarray(ys, jnp.float32)
    if isinstance(prior, Gaussian):
        return Ridge(noise_var, prior.std).posterior(xs, ys)[0]
    seen = jnp.ones((len(xs), chains), jnp.float32)
    if isinstance(prior, StudentT):
        return posteriors(key, prior, xs, ys, noise_var, seen, sweeps)[0].mean(axis=1)
    return corrected_mean(key, *_evidence(prior, xs, ys, noise_var, seen[:, :1]), chains, sweeps)


def optimal(
    key: PRNGKeyArray,
    prior: AbstractPrior,
    xs: Float[ArrayLike, "K D"],
    ys: Float[ArrayLike, " K"],
    noise_var: Scalar,
    *,
    sweeps: int = 500,
) -> Float[Array, " K"]:
    """Predict as a Bayesian with this prior would, in regression.

    Args:
        key: Decides the random draws.
        prior: Where tasks come from.
        xs: The inputs of one sequence.
        ys: Its labels.
        noise_var: σ², the variance of the labels' noise.
        sweeps: The length of the Gibbs sampler, where one is needed.

    Returns:
        The posterior mean of each label, given the examples before it.
    """
    xs, ys = jnp.asarray(xs, jnp.float32), jnp.asarray(ys, jnp.float32)
    if isinstance(prior, Gaussian):
        return ridge(xs, ys, noise_var, prior.std)
    earlier = jnp.tri(len(xs), k=-1, dtype=jnp.float32).T
    return jnp.sum(xs.T * posteriors(key, prior, xs, ys, noise_var, earlier, sweeps)[0], axis=0)


def posteriors(
    key: PRNGKeyArray,
    prior: AbstractPrior,
    xs: Float[Array, "K D"],
    ys: Float[Array, " K"],
    noise_var: Scalar,
    seen: Float[Array, "K n"],
    sweeps: int = 500,
) -> tuple[Float[Array, "D n"], Float[Array, "D n"]]:
    """Find a regression task's posterior, given each of several sets of examples.

    Student's prior takes Gibbs sampling. Others take expectation propagation, which suits a
    log-concave prior, and get the mean and a draw of its Gaussian approximation.

    Args:
        key: Decides the random draws.
        prior: Where tasks come from.
        xs: The inputs of one sequence.
        ys: Its labels.
        noise_var: σ², the variance of the labels' noise.
        seen: A column for each set, with 1 for the examples in it.
        sweeps: The length of the Gibbs sampler, where one is needed.

    Returns:
        The posterior's mean and a draw from it, each with a column for each set.
    """
    prior, evidence = _evidence(prior, xs, ys, noise_var, seen)
    if isinstance(prior, StudentT):
        return gibbs(key, prior, evidence, sweeps)
    mean, covariance, sites = propagate(prior, evidence)
    return mean, mean + times(covariance, evidence.jitter(key, sites))


def renyi_divergence(
    task: Float[Array, " D"],
    truth: Float[Array, " D"],
    noise_var: float | Float[ArrayLike, ""],
    order: float = 0.5,
) -> Float[Array, ""]:
    """D_ρ between the regression tasks θ and θ*, per example, for an `order` ρ between 0 and 1.

    It is log(1 + ρ(1−ρ)‖θ−θ*‖²/σ²) / 2(1−ρ). Eq. D.22 and D.23 square the factor ρ(1−ρ), which
    simulation contradicts.
    """
    distance = jnp.sum((task - truth) ** 2) / noise_var
    return jnp.log1p(order * (1 - order) * distance) / (2 * (1 - order))


def _evidence(
    prior: AbstractPrior,
    xs: Float[Array, "K D"],
    ys: Float[Array, " K"],
    noise_var: Scalar,
    seen: Float[Array, "K n"],
) -> tuple[AbstractProductPrior, Evidence]:
    if not isinstance(prior, AbstractProductPrior):
        raise InputError(
            f"The posterior under {type(prior).__name__} is not known: "
            "it needs independent coordinates, as an AbstractProductPrior has."
        )
    return prior, Evidence(xs / noise_var**0.5, ys / noise_var**0.5, seen)
