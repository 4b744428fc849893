"""The errors of a subject, and of every reference and baseline, under one test condition."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv._common.text import as_flag
from tempdiv.analysis.shift import target_errors
from tempdiv.devices import spreading
from tempdiv.devices.precision import full_precision
from tempdiv.devices.programs import jit_quickly
from tempdiv.errors import InputError, explain
from tempdiv.instruments.base import floats
from tempdiv.instruments.conditions import Condition, Length
from tempdiv.instruments.data import as_batch
from tempdiv.instruments.subject import Subject
from tempdiv.predictors import AbstractPredictor, Recorded
from tempdiv.problems import Problem
from tempdiv.processes import Sequence, Targets
from tempdiv.processes.tokens import vocabulary
from tempdiv.training import Experiment
from tempdiv.training.measure import all_references


class Trial(eqx.Module):
    """A test condition at one value. Other values share its compiled programs if they can.

    One on training tasks has the function `pick`, from a key to the task of a sequence. One on
    a user's own sequences has those as `data`.
    """

    condition: Condition = eqx.field(static=True)
    source: Problem
    value: Array
    key: PRNGKeyArray
    pick: Callable[[PRNGKeyArray], Array] | None = None
    data: Sequence | None = None

    def draw(self, index: Int[Array, ""]) -> tuple[Sequence, Targets]:
        if self.data is not None:
            own = jax.tree.map(lambda x: x[index], self.data)
            return own, Targets.of_labels(own.ys, vocabulary(self.source.process.tokeniser))
        key = jax.random.fold_in(self.key, index)
        if self.pick is None:
            return self.condition.draw(self.source, key, self.value)
        task_key, sequence_key = jax.random.split(key)
        return self.condition.sample(self.source, sequence_key, self.pick(task_key), self.value)


@full_precision()
def prepare(subject: Subject, condition: Condition, value: float) -> Trial:
    """The trial, if the subject can take it. Nothing is computed yet."""
    number = jnp.asarray(value, jnp.int32 if condition.whole else jnp.float32)
    source = condition.source(subject.problem, value)
    pick = None
    if condition.on_training_tasks:
        if not len(subject.tasks):
            raise InputError(
                f"{as_flag(condition.name)} tests on training tasks, and with M = ∞ there is no "
                "set of them: leave it out."
            )
        pick = eqx.Partial(Experiment.pick, subject.experiment, tasks=subject.tasks)
    trial = Trial(condition, source, number, condition.key(subject.key), pick)
    length = source.process.num_examples
    try:
        batch = eqx.filter_eval_shape(_sequences, trial, 1)
        if batch.xs.shape[1] != length:
            raise ValueError(f"the process gives {batch.xs.shape[1]} all the same")
        if not subject.outside:
            eqx.filter_eval_shape(subject.model.predict, batch.xs, batch.ys)
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(error, InputError) or length == subject.experiment.process.num_examples:
            raise
        raise InputError(
            f"This model or its process cannot take {length} examples. {explain(error)}"
        ) from error
    return trial


def prepare_data(subject: Subject, given: Any) -> Trial:
    """The trial of a user's own sequences, if the subject can take their length."""
    data = as_batch(given, subject.problem)
    return dataclasses.replace(prepare(subject, Length(), data.ys.shape[1]), data=data)


def errors_in(subject: Subject, trial: Trial) -> dict[str, Any]:
    """The model's best, mean and last error, and under `references` the same for each of those."""
    experiment, length = subject.experiment, trial.source.process.num_examples
    process = trial.condition.assumed(experiment.process)
    if length != process.num_examples:
        process = process.resized(length)
    experiment = dataclasses.replace(experiment, process=process)
    count = experiment.measuring.eval_batch_size if trial.data is None else len(trial.data.ys)
    model = subject.traceable(functools.partial(_sequences, trial, count))
    curves = jax.device_get(jit_quickly(_errors)(experiment, model, subject.tasks, trial, count))
    errors = {name: _summarise(own) for name, own in curves.items()}
    return {**errors.pop("model"), "references": errors}


@eqx.filter_jit
@full_precision()
def _sequences(trial: Trial, count: int) -> Sequence:
    return jax.vmap(lambda index: trial.draw(index)[0])(jnp.arange(count))


@spreading.together
def _errors(
    experiment: Experiment,
    model: AbstractPredictor | Recorded,
    tasks: Float[Array, "M dim"],
    trial: Trial,
    count: int,
) -> dict[str, dict[str, Float[Array, " K"]]]:
    references = all_references(experiment, tasks)
    references |= trial.condition.references(trial.source, dict(references), trial.value)
    return target_errors(model, references, lambda index: trial.draw(index), count)


def _summarise(curves: Mapping[str, np.ndarray]) -> dict[str, Any]:
    summary = {}
    for name, curve in curves.items():
        summary[f"{name}_best"] = curve.max() if name == "accuracy" else curve.min()
        summary[f"{name}_mean"] = curve.mean()
        summary[f"{name}_last"] = curve[-1]
    return floats(summary) | {"by_position": floats(curves)}
