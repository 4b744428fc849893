"""The quantities in the two theorems of the priors paper, as measurements."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import bayes, devices
from tempdiv.analysis.distances import part_of_mean
from tempdiv.analysis.shift import draw_shifted
from tempdiv.priors import AbstractPrior
from tempdiv.processes import Regression


def renyi_divergence(
    task: Float[Array, " D"],
    truth: Float[Array, " D"],
    noise_var: float | Float[ArrayLike, ""],
    order: float = 0.5,
) -> Float[Array, ""]:
    """D_ρ between two regression tasks, per example: log(1 + ρ(1−ρ)‖θ−θ*‖²/σ²) / 2(1−ρ).

    Eq. D.22 and D.23 square the factor ρ(1−ρ), which simulation contradicts.
    """
    distance = jnp.sum((task - truth) ** 2) / noise_var
    return jnp.log1p(order * (1 - order) * distance) / (2 * (1 - order))


@devices.together
def concentration(
    key: PRNGKeyArray,
    prior: AbstractPrior,
    process: Regression,
    shift: Float[ArrayLike, ""],
    count: int,
    order: float = 0.5,
) -> dict[str, Float[Array, " K"]]:
    """How the posterior closes in on shifted tasks after T = 1, …, K examples: means of `count`.

    `renyi` is the left side of Theorem 1, the posterior's mean D_ρ. `leading_term` is the first
    term of its right side, −(1+ρ)·log π(θ*) / (1−ρ)T, which alone is not a bound. `risk` is the
    squared distance from the posterior mean to θ*: the Bayes predictor's error on a new input.
    """
    sampler_key, data_key = jax.random.split(key)
    length = process.num_examples
    seen = jnp.tri(length, dtype=jnp.float32).T

    def measure(index: Int[Array, ""]) -> dict[str, Array]:
        truth, drawn, _ = draw_shifted(jax.random.fold_in(data_key, index), process, shift)
        own_key = jax.random.fold_in(sampler_key, index)
        means, draws = bayes.posteriors(own_key, prior, drawn.xs, drawn.ys, process.noise_var, seen)
        divergence = jax.vmap(lambda x: renyi_divergence(x, truth, process.noise_var, order))
        return {
            "renyi": divergence(draws.T),
            "leading_term": -(1 + order) * prior.log_prob(truth) / (1 - order) / seen.sum(axis=0),
            "risk": jnp.sum((means - truth[:, None]) ** 2, axis=0),
        }

    def chunk(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> dict[str, Array]:
        return part_of_mean(jax.vmap(measure)(indices), weights, count)

    return devices.total(chunk, count, devices.chunk_size(1024 // length, 16384 // length))


def generalisation_gap(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Eq. 8 from a row of metrics: the loss on new tasks, less that on the training data.

    It is the sum of `…_tasks`, from new tasks against training tasks, and `…_sequences`, from new
    sequences of those against the frozen ones, which is 0 if training drew fresh sequences.
    """
    trained = metrics.get("frozen_loss", metrics["id_loss"])
    return {
        "generalisation_gap": metrics["ood_loss"] - trained,
        "generalisation_gap_tasks": metrics["ood_loss"] - metrics["id_loss"],
        "generalisation_gap_sequences": metrics["id_loss"] - trained,
    }
