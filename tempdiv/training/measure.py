"""Measuring a run's model, with keys that training never uses."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import analysis, bayes, devices
from tempdiv.analysis import pmc
from tempdiv.analysis.distances import is_distance
from tempdiv.errors import InputError, suggest
from tempdiv.keys import Stream
from tempdiv.models import Transformer
from tempdiv.predictors import AbstractPredictor
from tempdiv.priors import AbstractPrior
from tempdiv.problems import Problem
from tempdiv.processes import AbstractProcess, Regression, Sequence, Targets
from tempdiv.training import batches
from tempdiv.training.experiment import Experiment, Measuring

# Users' metrics could have these names before tempdiv's did, so theirs take their place.
_NAMES_THAT_YIELD = {"id_skill", "ood_skill", "acceptance_rate"}


@devices.together
def evaluate(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
    pool: Float[Array, "P dim"] | None = None,
) -> tuple[dict[str, Float[Array, ""]], dict[str, Float[Array, " K"]]]:
    """The `id_` and `ood_` metrics after `step` updates: as means, and by position.

    In-distribution sequences are new at every step. Out-of-distribution ones take their tasks from
    the prior, and are the same throughout a run, which keeps its curves smooth.

    Where they apply, the means also have `frozen_loss`, on the frozen training sequences, and a
    batch's `effective_sample_size` under reweighting. A `pool` adds its memorising reference.
    """
    schedule, process = experiment.schedule, experiment.process
    references, posed = references_of(experiment, tasks), experiment.posed
    roles, blend = posed.roles, tuple(posed.blend)
    if pool is not None and roles.memorising in references:
        references["pool"] = references_of(experiment, pool)[roles.memorising]

    def compare(stream: tuple[PRNGKeyArray, Array]) -> dict[str, Array]:
        key, from_prior = stream

        def draw(index: Int[Array, ""]) -> Sequence:
            task_key, sequence_key = jax.random.split(jax.random.fold_in(key, index))
            task = jnp.where(
                from_prior, schedule.prior.sample(task_key), schedule.pick(task_key, tasks)
            )
            return process.sample(sequence_key, task)

        count = experiment.measuring.eval_batch_size
        return analysis.compare(
            model, references, draw, count, roles, blend, posed.generalises_exactly
        )

    keys = jnp.stack([Stream.IN_DISTRIBUTION.key(key, step), Stream.OUT_OF_DISTRIBUTION.key(key)])
    curves = jax.lax.map(compare, (keys, jnp.array([False, True])))

    def named(by_position: bool) -> dict[str, Array]:
        used = curves if by_position else _within_prompt(curves, experiment.measuring)
        metrics = jax.vmap(lambda x: analysis.summarise(x, by_position, roles, blend))(used)
        return {
            f"{side}_{name}": x[i]
            for i, side in enumerate(["id", "ood"])
            for name, x in metrics.items()
        }

    means, size = named(by_position=False), experiment.measuring.eval_batch_size
    if experiment.sequences_per_task is not None:
        means["frozen_loss"] = _loss(
            model, lambda i: batches.sequence(experiment, key, tasks, step, i), size
        )
    if experiment.reweight is not None:
        weights = batches.importance(experiment, key, tasks, step - 1)
        means["effective_sample_size"] = weights.sum() ** 2 / jnp.sum(weights**2)
    if posed.has("attention_targets") and hasattr(model, "trace"):
        new = functools.partial(new_sequence, experiment, key)
        scores = analysis.head_scores(cast(Any, model), posed.attention_targets, new, min(size, 64))
        means |= {
            f"{k}_b{b}_h{h}": x[b, h] for k, x in scores.items() for b, h in np.ndindex(x.shape)
        }
    means |= schedule.drift_metrics(Stream.DRIFT_METRICS.key(key, step), tasks)
    for name, metric in experiment.measuring.metrics.items():
        value = jnp.asarray(metric(model, posed.shown(tasks)), jnp.float32)
        if name in means.keys() - _NAMES_THAT_YIELD or name in (
            "step",
            "train_loss",
            "seed",
            "run",
        ):
            raise InputError(f"A metric named {name} exists already: give yours another name.")
        if value.ndim:
            raise InputError(f"The metric {name} has shape {value.shape}: return one number.")
        means[name] = value
    return means, named(by_position=True)


def new_sequence(experiment: Experiment, key: PRNGKeyArray, index: Int[Array, ""]) -> Sequence:
    """One of the out-of-distribution sequences of the run with this key."""
    own_key = jax.random.fold_in(Stream.OUT_OF_DISTRIBUTION.key(key), index)
    task_key, sequence_key = jax.random.split(own_key)
    return experiment.process.sample(sequence_key, experiment.schedule.prior.sample(task_key))


@devices.together
def attention(
    experiment: Experiment, key: PRNGKeyArray, model: Transformer, count: int
) -> Float[Array, "blocks heads tokens tokens"]:
    """Each head's mean pattern on `count` sequences of new tasks."""
    return analysis.mean_attention(model, functools.partial(new_sequence, experiment, key), count)


@devices.together
def validate(
    experiment: Experiment, key: PRNGKeyArray, model: AbstractPredictor, count: int
) -> Float[Array, ""]:
    """The loss on `count` new tasks from the prior, which no other measurement uses."""

    def draw(index: Int[Array, ""]) -> Sequence:
        task_key, sequence_key = jax.random.split(Stream.VALIDATION.key(key, index))
        return experiment.process.sample(sequence_key, experiment.schedule.prior.sample(task_key))

    return _loss(model, draw, count)


@devices.together
def under_shift(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    shift: Float[ArrayLike, ""],
) -> dict[str, dict[str, Float[Array, " K"]]]:
    """The errors of the model and of every reference on shifted tasks, as in `shift_errors`."""
    experiment.posed.require_test("shift")
    references = _all_references(experiment, tasks)
    key, count = Stream.SHIFTED.key(key), experiment.measuring.eval_batch_size
    return analysis.shift_errors(model, references, key, experiment.process, shift, count)


@devices.together
def under_distortion(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    process: AbstractProcess,
    prior: AbstractPrior | None = None,
) -> dict[str, dict[str, Float[Array, " K"]]]:
    """The same errors on new tasks, with sequences from another `process` or another `prior`.

    The references are those of the experiment's own process: like the model, they are not told.
    """

    def draw(index: Int[Array, ""]) -> tuple[Sequence, Targets]:
        own_key = jax.random.fold_in(Stream.OUT_OF_DISTRIBUTION.key(key), index)
        task_key, sequence_key = jax.random.split(own_key)
        return process.sample_with_targets(sequence_key, source.sample(task_key))

    source = prior or experiment.schedule.prior
    references, count = _all_references(experiment, tasks), experiment.measuring.eval_batch_size
    return analysis.target_errors(model, references, draw, count)


def snapshot(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
    prompt: Sequence | None = None,
) -> analysis.Readout:
    """The implicit prior after `step` updates, or with a prompt the implicit posterior.

    This is `analysis.read_out` as two programs, which compile side by side and run in turn.
    """
    process, measuring = experiment.process, experiment.measuring
    length = measuring.pmc_length or process.num_examples - (len(prompt.xs) if prompt else 0)
    shared = key, step, experiment.posed, length, prompt
    rolling = model, measuring.pmc_rollouts, *shared
    # Under `jit` even constant arguments are traced, which only a new array shows.
    if any(isinstance(x, Tracer) for x in jax.tree.leaves((rolling, tasks, jax.device_put(0)))):
        return _judge(_roll_out(*rolling), tasks, *shared)
    roll_out, judge = (cast(Any, devices.lightly(x)) for x in (_roll_out, _judge))
    with ThreadPoolExecutor(1) as pool:  # JAX keeps these for the calls below.
        pool.submit(roll_out.lower(*rolling).compile)
        like = eqx.filter_eval_shape(_roll_out, *rolling)
        judge.lower(np.zeros(like.shape, like.dtype), tasks, *shared).compile()
    # Samples that stayed on the devices would need another program than the one compiled.
    return judge(np.asarray(roll_out(*rolling)), tasks, *shared)


@devices.together
def _roll_out(
    model: AbstractPredictor,
    count: int,
    key: PRNGKeyArray,
    step: Int[ArrayLike, ""],
    posed: Problem,
    length: int,
    prompt: Sequence | None,
) -> Float[Array, " count *task"]:
    return pmc.roll_out(model, Stream.ROLLOUTS.key(key, step), posed, count, length, prompt)


@devices.together
def _judge(
    samples: Float[ArrayLike, " count *task"],
    tasks: Float[Array, "M dim"],
    key: PRNGKeyArray,
    step: Int[ArrayLike, ""],
    posed: Problem,
    length: int,
    prompt: Sequence | None,
) -> analysis.Readout:
    key = Stream.ROLLOUTS.key(key, step)
    return pmc.judge(jnp.asarray(samples), key, posed, tasks, length, prompt)


def regression_of(
    experiment: Experiment, why: str = "Predictive Monte Carlo fits least squares"
) -> Regression:
    """The experiment's process, for a measurement that needs it to be regression."""
    if not isinstance(experiment.process, Regression):
        raise InputError(
            f"{why}, so it needs regression, not {type(experiment.process).__name__}. "
            "Measure this model with `tempdiv eval --shift`."
        )
    return experiment.process


def _within_prompt(curves: dict[str, Array], measuring: Measuring) -> dict[str, Array]:
    """Each Δ at only the positions that count, and the tail's beside it."""
    length, start = measuring.delta_prompt_length, measuring.delta_tail_start
    found = {k: x[:, :length] if is_distance(k) else x for k, x in curves.items()}
    for name in (x for x in curves if x.startswith("delta_") and start is not None):
        found[name.replace("delta_", "delta_tail_", 1)] = curves[name][:, start:]
    return found


def references_of(
    experiment: Experiment, tasks: Float[Array, "M dim"]
) -> dict[str, bayes.Reference]:
    if experiment.references is bayes.references:
        found = dict(experiment.posed.references(tasks))
    else:
        found = dict(experiment.references(experiment.schedule.prior, experiment.process, tasks))
    if experiment.problem and len(tasks) and experiment.posed.roles != Problem.roles:
        for name in set(experiment.posed.roles) - found.keys():
            raise InputError(
                f"{experiment.problem.__name__} gives a role to {name}, which is not among its "
                f"references. {suggest(name, found)}"
            )
    return found


def _all_references(
    experiment: Experiment, tasks: Float[Array, "M dim"]
) -> dict[str, bayes.Reference]:
    return {**experiment.posed.baselines(), **references_of(experiment, tasks)}


def _loss(
    model: AbstractPredictor, draw: Callable[[Int[Array, ""]], Sequence], count: int
) -> Float[Array, ""]:
    return analysis.compare(model, {}, draw, count)["loss"].mean()
