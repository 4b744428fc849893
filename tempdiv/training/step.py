"""One update."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from tempdiv import devices, schedules
from tempdiv.keys import Stream
from tempdiv.predictors import AbstractPredictor
from tempdiv.schedules.base import Step
from tempdiv.training import batches
from tempdiv.training.experiment import Experiment

# The examples of one micro-batch on a CPU: its activations then stay in the core's cache.
_MICRO_BATCH = 256


class TrainState(eqx.Module):
    """What training carries from one update to the next. `loss` is that of the last batch."""

    model: AbstractPredictor
    opt_state: PyTree
    task_state: Any
    loss: Float[Array, "*seeds"]

    @property
    def tasks(self) -> Float[Array, "*seeds M dim"]:
        """The tasks that the last update trained on."""
        return self.task_state.tasks


@eqx.filter_jit
def init(experiment: Experiment, key: PRNGKeyArray) -> TrainState:
    """The state before the first update of the run with this key."""
    model = experiment.make_model(Stream.MODEL.key(key))
    opt_state = experiment.optimiser.init(eqx.filter(model, eqx.is_inexact_array))
    task_state = schedules.begin(experiment.schedule, key)
    return TrainState(model, opt_state, task_state, jnp.zeros((), jnp.float32))


def step(experiment: Experiment, key: PRNGKeyArray, state: TrainState, t: Step) -> TrainState:
    """Update t = 0, 1, …: move the tasks, draw a batch from them, and descend."""
    task_state = schedules.advance(experiment.schedule, key, state.task_state, t)
    loss, grads = gradient(experiment, key, state.model, task_state.tasks, t)
    params = eqx.filter(state.model, eqx.is_inexact_array)
    updates, opt_state = experiment.optimiser.update(grads, state.opt_state, params)
    return TrainState(eqx.apply_updates(state.model, updates), opt_state, task_state, loss)


def gradient(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    t: Step,
) -> tuple[Float[Array, ""], PyTree]:
    """The mean loss of the batch of update `t`, and its gradient."""
    size, importance = experiment.batch_size, batches.importance(experiment, key, tasks, t)

    def micro_batch(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> tuple[Array, PyTree]:
        batch = jax.vmap(lambda i: batches.sequence(experiment, key, tasks, t, i))(indices)
        weights *= importance[indices]

        def loss(model: AbstractPredictor) -> Float[Array, ""]:
            losses = model.predict(batch.xs, batch.ys).loss(batch.ys)
            return jnp.sum(losses.reshape(len(weights), -1).mean(axis=1) * weights) / size

        return eqx.filter_value_and_grad(loss)(model)

    return devices.total(micro_batch, size, micro_batch_size(size, experiment.process.num_examples))


def micro_batch_size(batch_size: int, num_examples: int) -> int:
    """The most sequences that a device differentiates at once."""
    return devices.chunk_size(cpu=_MICRO_BATCH // num_examples, accelerator=batch_size)
