"""Measuring a run's model, with keys that training never uses."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import analysis, devices
from tempdiv.errors import InputError
from tempdiv.keys import Stream
from tempdiv.predictors import AbstractPredictor
from tempdiv.processes import Regression, Sequence
from tempdiv.training.experiment import Experiment


@devices.together
def evaluate(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
) -> tuple[dict[str, Float[Array, ""]], dict[str, Float[Array, " K"]]]:
    """The `id_` and `ood_` metrics after `step` updates: as means, and by position.

    In-distribution sequences are new at every step. Out-of-distribution ones take their tasks from
    the prior, and are the same throughout a run, which keeps its curves smooth.
    """
    schedule, process = experiment.schedule, experiment.process
    references = experiment.references(schedule.prior, process, tasks)

    def compare(stream: tuple[PRNGKeyArray, Array]) -> dict[str, Array]:
        key, from_prior = stream

        def draw(index: Int[Array, ""]) -> Sequence:
            task_key, sequence_key = jax.random.split(jax.random.fold_in(key, index))
            task = jnp.where(
                from_prior, schedule.prior.sample(task_key), schedule.pick(task_key, tasks)
            )
            return process.sample(sequence_key, task)

        return analysis.compare(model, references, draw, experiment.measuring.eval_batch_size)

    keys = jnp.stack([Stream.IN_DISTRIBUTION.key(key, step), Stream.OUT_OF_DISTRIBUTION.key(key)])
    curves = jax.lax.map(compare, (keys, jnp.array([False, True])))

    def named(by_position: bool) -> dict[str, Array]:
        metrics = jax.vmap(lambda x: analysis.summarise(x, by_position))(curves)
        return {
            f"{side}_{name}": x[i]
            for i, side in enumerate(["id", "ood"])
            for name, x in metrics.items()
        }

    return named(by_position=False), named(by_position=True)


@devices.together
def snapshot(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
    prompt: Sequence | None = None,
) -> analysis.Readout:
    """The implicit prior after `step` updates, or with a prompt the implicit posterior."""
    process, measuring = experiment.process, experiment.measuring
    if not isinstance(process, Regression):
        raise InputError(
            "Predictive Monte Carlo fits least squares, so it needs regression, "
            f"not {type(process).__name__}."
        )
    length = measuring.pmc_length or process.num_examples - (len(prompt.xs) if prompt else 0)
    key, prior = Stream.ROLLOUTS.key(key, step), experiment.schedule.prior
    return analysis.read_out(
        model, key, prior, process, tasks, measuring.pmc_rollouts, length, prompt
    )
