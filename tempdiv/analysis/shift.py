"""Errors on tasks that have moved away from the prior (the priors paper, §4)."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.analysis.distances import part_of_mean
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.predictors import AbstractPredictor, Recorded, Reference, predict_drawn
from tempdiv.priors import Gaussian, Moved
from tempdiv.processes import AbstractProcess, Sequence, Targets


def draw_shifted(
    key: PRNGKeyArray, process: AbstractProcess, shift: Float[ArrayLike, ""]
) -> tuple[Float[Array, "*n task"], Sequence, Targets]:
    """A task from N(shift·1, task_std² I), whatever the prior was, its sequence and its targets."""
    task_key, sequence_key = jax.random.split(key)
    shifted = Moved(Gaussian(process.task_dim, process.task_std), shift)
    task = process.draw_tasks(task_key, shifted.sample)
    return task, *process.sample_with_targets(sequence_key, task)


def target_errors(
    predictor: AbstractPredictor | Recorded,
    references: Mapping[str, Reference],
    draw: Callable[[Int[Array, ""]], tuple[Sequence, Targets]],
    count: int,
) -> dict[str, dict[str, Float[Array, " K"]]]:
    """For "model" and each reference, the errors at each position of `count` drawn sequences.

    `mse` is against the targets, less their own variance where they are estimates, which leaves it
    unbiased. `raw_mse` is against the labels. Tokens and classes add `loss` and `accuracy`.
    """

    def measure(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> dict[str, dict]:
        batch, targets = jax.vmap(draw)(indices)
        means = {name: jax.vmap(rule)(batch.xs, batch.ys) for name, rule in references.items()}
        prediction = predict_drawn(predictor, batch.xs, batch.ys, indices)
        means["model"] = prediction.mean()
        errors = {
            name: {
                "mse": prediction.distance(mean, targets.mean) - targets.variance,
                "raw_mse": prediction.distance(mean, prediction.as_mean(batch.ys)),
                **{k: x for k, x in prediction.scores(mean, batch.ys).items() if k != "kl"},
            }
            for name, mean in means.items()
        }
        return part_of_mean(errors, weights, count)

    length = jax.eval_shape(draw, jnp.int32(0))[0].xs.shape[0]
    return spreading.total(measure, count, tuning().shift_examples // length)
