"""The quantities in the two theorems of the priors paper, as measurements."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import problems
from tempdiv.analysis.distances import part_of_mean
from tempdiv.analysis.shift import draw_shifted
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess


@spreading.together
def concentration(
    key: PRNGKeyArray,
    prior: AbstractPrior,
    process: AbstractProcess,
    shift: Float[ArrayLike, ""],
    count: int,
    order: float = 0.5,
    problem: type[problems.Problem] | None = None,
) -> dict[str, Float[Array, " K"]]:
    """Measure how the exact posterior closes in on shifted tasks, as examples come.

    Args:
        key: Decides the random draws.
        prior: Where tasks come from.
        process: What a task generates.
        shift: How far the tasks' mean is from 0, in each coordinate.
        count: The tasks to average over.
        order: ρ, the order of the Rényi divergence.
        problem: The problem's class. By default it is the shipped one that fits the process.

    Returns:
        Three curves over T = 1, …, K examples. `renyi` is the left side of the second paper's
        Theorem 1, the posterior's mean D_ρ. `leading_term` is the first term of its right side,
        −(1+ρ)·log π(θ*) / (1−ρ)T, which alone is not a bound. `risk` is the squared distance from
        the posterior mean to θ*, which is the Bayes predictor's error on a new input.
    """
    if not 0 < order < 1:
        raise InputError(f"order is {order}: Theorem 1's divergences need one between 0 and 1.")
    sampler_key, data_key = jax.random.split(key)
    length, posed = process.num_examples, problems.pose(prior, process, problem)
    seen = jnp.tri(length, dtype=jnp.float32).T

    def measure(index: Int[Array, ""]) -> dict[str, Array]:
        truth, drawn, _ = draw_shifted(jax.random.fold_in(data_key, index), process, shift)
        own_key = jax.random.fold_in(sampler_key, index)
        means, draws = posed.posteriors(own_key, drawn, seen)
        divergence = jax.vmap(lambda x: posed.divergence(x, truth, order))
        return {
            "renyi": divergence(draws.T),
            "leading_term": -(1 + order) * prior.log_prob(truth) / (1 - order) / seen.sum(axis=0),
            "risk": jnp.sum((means - truth[:, None]) ** 2, axis=0),
        }

    def chunk(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> dict[str, Array]:
        return part_of_mean(jax.vmap(measure)(indices), weights, count)

    return spreading.total(chunk, count, tuning().shift_examples // length)


def generalisation_gap(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Find the loss on new tasks less that on the training data, as in the second paper's eq. 8.

    Args:
        metrics: Those of one evaluation.

    Returns:
        `generalisation_gap`, and its two parts. `generalisation_gap_tasks` is from new tasks
        against training tasks. `generalisation_gap_sequences` is from new sequences of those
        against the frozen ones, and is 0 if training drew fresh sequences.
    """
    trained = metrics.get("frozen_loss", metrics["id_loss"])
    return {
        "generalisation_gap": metrics["ood_loss"] - trained,
        "generalisation_gap_tasks": metrics["ood_loss"] - metrics["id_loss"],
        "generalisation_gap_sequences": metrics["id_loss"] - trained,
    }
