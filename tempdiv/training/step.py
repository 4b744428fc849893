"""One update."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from tempdiv import schedules
from tempdiv.devices import spreading
from tempdiv.devices.precision import full_precision, model_precision
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError
from tempdiv.keys import Stream, is_key
from tempdiv.predictors import AbstractPredictor
from tempdiv.schedules.base import Step, stream_step
from tempdiv.training import batches
from tempdiv.training.experiment import Experiment
from tempdiv.training.state import TrainState


@eqx.filter_jit
@full_precision()
def init(experiment: Experiment, key: PRNGKeyArray) -> TrainState:
    """Make a run's first model and tasks.

    Args:
        experiment: The run's parts.
        key: The run's key.

    Returns:
        The state before the first update.
    """
    model = experiment.make_model(Stream.MODEL.key(key))
    if not isinstance(model, AbstractPredictor):
        raise InputError(
            f"The model is a {type(model).__name__}: make it a subclass of "
            "`tempdiv.predictors.AbstractPredictor`."
        )
    params = eqx.filter(model, eqx.is_inexact_array)
    opt_state = jax.tree.map(_storable, experiment.optimiser.init(params))
    task_state = jax.tree.map(
        jnp.asarray, schedules.begin(experiment.schedule, key, experiment.start)
    )
    loss = jnp.zeros((), jnp.float32)
    average = None if experiment.ema is None else params
    return TrainState(model, opt_state, task_state, loss, experiment.start, average)


def step(experiment: Experiment, key: PRNGKeyArray, state: TrainState, t: Step) -> TrainState:
    """Make one update: move the tasks, draw a batch from them, and descend.

    Args:
        experiment: The run's parts.
        key: The run's key.
        state: The state before it.
        t: The number of the update, from 0.

    Returns:
        The state after it.
    """
    if experiment.phases:
        raise InputError("This experiment has phases: use `train`, or give `experiment.during(t)`.")
    task_state = schedules.advance(experiment.schedule, key, state.task_state, t, state.start)
    now, tasks = experiment.at(task_state, t, state.start)
    params, rest = eqx.partition(state.unaveraged, eqx.is_inexact_array)

    def loss_and_gradient(params: PyTree) -> tuple[Float[Array, ""], PyTree]:
        model = eqx.combine(params, rest)
        return gradient(now, key, model, tasks, stream_step(t, state.start))

    def tangent(params: PyTree) -> Float[Array, ""]:
        """The loss for a line search, which cannot itself differentiate a sum over devices."""
        fixed = jax.lax.stop_gradient(params)
        loss, grads = loss_and_gradient(fixed)
        return loss + optax.tree.vdot(grads, optax.tree.sub(params, fixed))

    loss, grads = loss_and_gradient(params)
    if experiment.clip_norm is not None:
        grads, _ = optax.clip_by_global_norm(experiment.clip_norm).update(grads, optax.EmptyState())
    extras = {}
    if isinstance(experiment.optimiser, optax.GradientTransformationExtraArgs):
        extras = {"value": loss, "grad": grads, "value_fn": tangent}
    with model_precision():
        updates, opt_state = experiment.optimiser.update(grads, state.opt_state, params, **extras)
    model = eqx.apply_updates(state.unaveraged, updates)
    average = None if experiment.ema is None else _averaged(state, model, experiment.ema, t)
    return TrainState(model, opt_state, task_state, loss, state.start, average)


def _averaged(state: TrainState, model: AbstractPredictor, decay: Any, t: Step) -> PyTree:
    """The mean of the weights after updates 0 to t, in which those after i have decay ** (t − i).

    It is corrected as Adam's moments are, so the first random weights do not linger in it.
    """
    newest = (decay - 1) / jnp.expm1((t + 1) * jnp.log(decay))
    params = eqx.filter(model, eqx.is_inexact_array)
    return optax.tree.cast_like(optax.incremental_update(params, state.average, newest), params)


def gradient(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    t: Step,
) -> tuple[Float[Array, ""], PyTree]:
    """The mean loss of the batch of update `t`, and its gradient in the model's weights."""
    size, importance = experiment.batch_size, batches.importance(experiment, key, tasks, t)

    def micro_batch(indices: Int[Array, " n"], mask: Float[Array, " n"]) -> tuple[Array, PyTree]:
        batch = jax.vmap(lambda i: batches.sequence(experiment, key, tasks, t, i))(indices)
        loss_weights = mask * importance[indices]

        def loss(model: AbstractPredictor) -> Float[Array, ""]:
            with model_precision():
                prediction = model.predict(batch.xs, batch.ys)
            losses = prediction.loss(batch.ys)
            return jnp.sum(losses.reshape(len(mask), -1).mean(axis=1) * loss_weights) / size

        return eqx.filter_value_and_grad(loss)(model)

    return spreading.total(
        micro_batch, size, micro_batch_size(size, experiment.process.num_examples)
    )


def micro_batch_size(batch_size: int, num_examples: int) -> int:
    """The most sequences that a device differentiates at once."""
    examples = tuning().gradient_examples
    return batch_size if examples is None else max(1, examples // num_examples)


def _storable(leaf: Any) -> Any:
    """Stored runs hold the keys in Optax's states as plain data, which work as keys too."""
    return jax.random.key_data(leaf) if is_key(leaf) else leaf
