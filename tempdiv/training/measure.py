"""Measuring a run's model, with keys that training never uses."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import priors
from tempdiv.analysis.attention import head_scores, mean_attention
from tempdiv.analysis.distances import compare, is_distance, summarise
from tempdiv.analysis.measures import is_reserved
from tempdiv.analysis.misfit import NUM_DRAWS, misfit
from tempdiv.devices import spreading
from tempdiv.devices.precision import full_precision
from tempdiv.errors import InputError, suggest
from tempdiv.keys import Stream
from tempdiv.models import Transformer
from tempdiv.predictors import AbstractPredictor, Recorded, Reference, offers_attention
from tempdiv.problems import Problem
from tempdiv.problems.base import knowing
from tempdiv.processes import Sequence
from tempdiv.training import batches
from tempdiv.training.experiment import Experiment, Measuring


@spreading.together
def evaluate(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor | Recorded,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
    pool: Float[Array, "P dim"] | None = None,
    run_key: PRNGKeyArray | None = None,
) -> tuple[dict[str, Float[Array, ""]], dict[str, Float[Array, " K"]]]:
    """Measure a model on its training tasks and on new ones, as a pure function.

    Sequences of training tasks are new at every step. Those of new tasks are the same throughout a
    run, which keeps its curves smooth.

    Args:
        experiment: The run's parts. If its schedule has a `task_distribution` of its own, give the
            experiment and the tasks that `experiment.at` returns.
        key: Decides the test sequences. In a run's own evaluations it is the run's key.
        model: The model or, of one outside JAX, its recorded predictions.
        tasks: The present training tasks, in the prior's coordinates.
        step: The number of finished updates.
        pool: The larger set that the tasks are part of, whose memorising reference is then added.
        run_key: The run's key, if `key` is another. It decides the sequences that were trained on.

    Returns:
        The `id_` and `ood_` metrics as means, and the same by position. Where they apply, the means
        also have `prior_misfit`, `frozen_loss`, `effective_sample_size`, the schedule's metrics,
        the heads' scores and the user's own metrics.
    """
    references, posed = references_of(experiment, tasks), experiment.posed
    roles, blend = posed.roles, tuple(posed.blend)
    # Where a sequence has several tasks, their places matter, and a pool's tasks have none.
    has_one_task = experiment.process.tasks_per_sequence is None
    if pool is not None and has_one_task and roles.memorising in references:
        evenly = dataclasses.replace(experiment, zipf=None, present=None)
        references["pool"] = references_of(evenly, pool)[roles.memorising]

    def compare_on(side: tuple[tuple[PRNGKeyArray, Array], Recorded | None]) -> dict[str, Array]:
        stream, recorded = side
        draw = functools.partial(_evaluation_sequence, experiment, tasks, *stream)
        count = experiment.measuring.eval_batch_size
        return compare(
            recorded or model, references, draw, count, roles, blend, posed.generalises_exactly
        )

    recorded = model if isinstance(model, Recorded) else None
    curves = jax.lax.map(compare_on, (_evaluation_streams(key, step), recorded))

    def named(by_position: bool) -> dict[str, Array]:
        used = curves if by_position else _within_prompt(curves, experiment.measuring)
        metrics = jax.vmap(lambda x: summarise(x, by_position, roles, blend))(used)
        return {
            f"{side}_{name}": x[i]
            for i, side in enumerate(["id", "ood"])
            for name, x in metrics.items()
        }

    means = named(by_position=False)
    means |= experiment.schedule.drift_metrics(Stream.DRIFT_METRICS.key(key, step), tasks)
    if len(tasks) and roles.generalising in references:
        draws = priors.draw(posed.prior, Stream.MISFIT.key(key), NUM_DRAWS)
        # Several sets may repeat their tasks, so only the first is evidence.
        one_set = tasks[: experiment.schedule.num_tasks]
        means["prior_misfit"] = misfit(posed.shown(one_set), posed.shown(draws))
    if not isinstance(model, Recorded):
        means |= _of_training(experiment, key if run_key is None else run_key, model, tasks, step)
        means |= _head_scores(experiment, key, model)
        means |= _users_metrics(experiment, model, tasks, set(means))
    return means, named(by_position=True)


@eqx.filter_jit
@full_precision()
def evaluation_sequences(
    experiment: Experiment,
    key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
) -> Sequence:
    """Those of `evaluate`. Their first axis has the in-distribution ones, and then the others."""
    draw = functools.partial(_evaluation_sequence, experiment, tasks)
    indices = jnp.arange(experiment.measuring.eval_batch_size)
    each_index = jax.vmap(draw, (None, None, 0))
    return jax.vmap(each_index, (0, 0, None))(*_evaluation_streams(key, step), indices)


@eqx.filter_jit
def frozen_sequences(
    experiment: Experiment,
    run_key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
) -> Sequence:
    """Those of `frozen_loss`, as a batch."""
    draw = functools.partial(batches.sequence, experiment, run_key, tasks, step)
    return jax.vmap(draw)(jnp.arange(experiment.measuring.eval_batch_size))


def _evaluation_streams(key: PRNGKeyArray, step: Int[ArrayLike, ""]) -> tuple[Array, Array]:
    """For each side, its key and whether its tasks come from the prior."""
    keys = jnp.stack([Stream.IN_DISTRIBUTION.key(key, step), Stream.OUT_OF_DISTRIBUTION.key(key)])
    return keys, jnp.array([False, True])


def _evaluation_sequence(
    experiment: Experiment,
    tasks: Float[Array, "M dim"],
    key: PRNGKeyArray,
    from_prior: Array,
    index: Int[Array, ""],
) -> Sequence:
    task_key, sequence_key = jax.random.split(jax.random.fold_in(key, index))
    new, known = experiment.posed.new_task(task_key), experiment.pick(task_key, tasks)
    return experiment.process.sample(sequence_key, jnp.where(from_prior, new, known))


def _of_training(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
) -> dict[str, Array]:
    """The metrics of frozen sequences and of reweighting, where the run has those."""
    metrics = {}
    if experiment.sequences_per_task is not None:
        draw = functools.partial(batches.sequence, experiment, key, tasks, step)
        metrics["frozen_loss"] = _loss(model, draw, experiment.measuring.eval_batch_size)
    if experiment.reweight is not None:
        weights = batches.importance(experiment, key, tasks, step - 1)
        metrics["effective_sample_size"] = weights.sum() ** 2 / jnp.sum(weights**2)
    return metrics


def _head_scores(experiment: Experiment, key: PRNGKeyArray, model: Any) -> dict[str, Array]:
    posed = experiment.posed
    if not (posed.has("attention_targets") and offers_attention(model)):
        return {}
    draw = functools.partial(new_sequence, experiment, key)
    count = min(experiment.measuring.eval_batch_size, 64)
    scores = head_scores(model, posed.attention_targets, draw, count)
    return {
        f"{kind}_b{block}_h{head}": score[block, head]
        for kind, score in scores.items()
        for block, head in np.ndindex(score.shape)
    }


def _users_metrics(
    experiment: Experiment, model: AbstractPredictor, tasks: Float[Array, "M dim"], taken: set[str]
) -> dict[str, Array]:
    """One that has the name of a metric of tempdiv's becomes `metric_NAME`."""
    metrics = {}
    for name, metric in experiment.measuring.metrics.items():
        value = jnp.asarray(metric(model, experiment.posed.shown(tasks)), jnp.float32)
        if value.ndim:
            raise InputError(f"The metric {name} has shape {value.shape}: return one number.")
        is_taken = name in {*taken, "step", "train_loss", "seed", "run"} or is_reserved(name)
        metrics[f"metric_{name}" if is_taken else name] = value
    return metrics


def new_sequence(experiment: Experiment, key: PRNGKeyArray, index: Int[Array, ""]) -> Sequence:
    """One of the out-of-distribution sequences of the run with this key."""
    own_key = jax.random.fold_in(Stream.OUT_OF_DISTRIBUTION.key(key), index)
    task_key, sequence_key = jax.random.split(own_key)
    return experiment.process.sample(sequence_key, experiment.posed.new_task(task_key))


@eqx.filter_jit
@full_precision()
def new_sequences(experiment: Experiment, key: PRNGKeyArray, count: int) -> Sequence:
    """The first `count` of those, as a batch."""
    return jax.vmap(functools.partial(new_sequence, experiment, key))(jnp.arange(count))


@spreading.together
def attention(
    experiment: Experiment, key: PRNGKeyArray, model: Transformer, count: int
) -> Float[Array, "blocks heads tokens tokens"]:
    """Average each head's pattern over sequences of new tasks.

    Args:
        experiment: The run's parts.
        key: The run's key.
        model: A model that has attention.
        count: The number of sequences.

    Returns:
        For each block and head, what each token pays to each other.
    """
    return mean_attention(model, functools.partial(new_sequence, experiment, key), count)


@spreading.together
def validate(
    experiment: Experiment, key: PRNGKeyArray, model: AbstractPredictor, count: int
) -> Float[Array, ""]:
    """The mean loss on `count` sequences of new tasks that no other measurement uses."""

    def draw(index: Int[Array, ""]) -> Sequence:
        task_key, sequence_key = jax.random.split(Stream.VALIDATION.key(key, index))
        return experiment.process.sample(sequence_key, experiment.posed.new_task(task_key))

    return _loss(model, draw, count)


def _within_prompt(curves: dict[str, Array], measuring: Measuring) -> dict[str, Array]:
    """Each Δ at only the positions that count, and the tail's beside it."""
    length, start = measuring.delta_prompt_length, measuring.delta_tail_start
    found = {k: x[:, :length] if is_distance(k) else x for k, x in curves.items()}
    for name in (x for x in curves if x.startswith("delta_") and start is not None):
        found[name.replace("delta_", "delta_tail_", 1)] = curves[name][:, start:]
    return found


def references_of(experiment: Experiment, tasks: Float[Array, "M dim"]) -> dict[str, Reference]:
    chances = experiment.chances(tasks)
    if experiment.references is None:
        found = dict(knowing(chances, experiment.posed.references)(tasks))
    else:
        own = knowing(chances, experiment.references)
        found = dict(own(experiment.prior, experiment.process, tasks))
    if experiment.problem and len(tasks) and experiment.posed.roles != Problem.roles:
        for name in set(experiment.posed.roles) - found.keys():
            raise InputError(
                f"{experiment.problem.__name__} gives a role to {name}, which is not among its "
                f"references. {suggest(name, found)}"
            )
    return found


def all_references(experiment: Experiment, tasks: Float[Array, "M dim"]) -> dict[str, Reference]:
    """The baselines, and the references of every evaluation."""
    return {**experiment.posed.baselines(), **references_of(experiment, tasks)}


def _loss(
    model: AbstractPredictor, draw: Callable[[Int[Array, ""]], Sequence], count: int
) -> Float[Array, ""]:
    return compare(model, {}, draw, count)["loss"].mean()
