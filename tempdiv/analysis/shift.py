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
    """Draw a task from N(shift·1, task_std² I), whatever the prior was, and a sequence of it.

    Args:
        key: Decides the random draws.
        process: What a task generates.
        shift: How far the tasks' mean is from 0, in each coordinate.

    Returns:
        The task, the sequence, and its labels without their noise.
    """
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
    """Measure a predictor and some references against the labels without their noise.

    Args:
        predictor: The model, or its recorded predictions.
        references: Functions from a sequence's `(xs, ys)` to a prediction of each label, by name.
        draw: A function from a number to that sequence and its targets.
        count: The number of sequences, which are numbered from 0.

    Returns:
        For "model" and each reference, mean squared errors per coordinate at each position. `mse`
        is against the targets, less their own variance where they are estimates, which leaves it
        unbiased. `raw_mse` is against the labels. On tokens and classes both are sums over the
        vocabulary, `loss` is the cross-entropy, and `accuracy` is how often the likeliest is right.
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
