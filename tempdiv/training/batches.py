"""What an update trains on.

Sequence i of update t has a key of its own, so a batch is the same however it is divided.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.devices.precision import full_precision
from tempdiv.errors import InputError
from tempdiv.keys import Stream
from tempdiv.predictors import AbstractPredictor
from tempdiv.processes import Sequence
from tempdiv.schedules.base import Step
from tempdiv.training.experiment import Experiment


@full_precision()
def sequence(
    experiment: Experiment,
    key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    t: Step,
    i: Int[ArrayLike, ""],
) -> Sequence:
    """Sequence `i` of update `t`, in the run with this key."""
    return experiment.process.sample(*_origin(experiment, key, tasks, t, i))


def whole(
    experiment: Experiment, key: PRNGKeyArray, tasks: Float[Array, "M dim"], t: Step
) -> Sequence:
    """All the sequences of update `t`."""
    indices = jnp.arange(experiment.batch_size)
    return jax.vmap(lambda i: sequence(experiment, key, tasks, t, i))(indices)


@full_precision()
def importance(
    experiment: Experiment, key: PRNGKeyArray, tasks: Float[Array, "M dim"], t: Step
) -> Float[Array, " B"]:
    """Each sequence's weight in the loss: π(θ)^(−κ), scaled to a mean of 1 over the whole batch."""
    size = experiment.batch_size
    if experiment.reweight is None:
        return jnp.ones(size, jnp.float32)
    chosen = jax.vmap(lambda i: _origin(experiment, key, tasks, t, i)[1])(jnp.arange(size))
    each = jax.vmap(experiment.prior.log_prob)(chosen.reshape(-1, chosen.shape[-1]))
    log_densities = each.reshape(size, -1).sum(axis=1)
    return size * jax.nn.softmax(-log_densities * experiment.reweight)


def unseen_loss(
    experiment: Experiment,
    run_key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    model: AbstractPredictor,
    key: PRNGKeyArray,
) -> Float[Array, ""]:
    """On the batch of an update that training never reaches. Frozen sequences stay the run's."""
    t, size = jax.random.randint(key, (), 2**30, 2**31 - 1), experiment.batch_size
    batch = whole(experiment, run_key, tasks, t)
    losses = model.predict(batch.xs, batch.ys).loss(batch.ys).reshape(size, -1).mean(axis=1)
    return jnp.mean(losses * importance(experiment, run_key, tasks, t))


def _origin(
    experiment: Experiment,
    key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    t: Step,
    i: Int[ArrayLike, ""],
) -> tuple[PRNGKeyArray, Float[Array, "*n dim"]]:
    """A sequence's key and task. A frozen sequence is drawn again from its key, never stored."""
    task_key, sequence_key = jax.random.split(jax.random.fold_in(Stream.BATCHES.key(key, t), i))
    if experiment.sequences_per_task is None:
        return sequence_key, experiment.pick(task_key, tasks)
    if experiment.process.tasks_per_sequence is not None:
        raise InputError(
            f"A sequence of {type(experiment.process).__name__} has several tasks, so no task has "
            "sequences of its own: leave out --sequences-per-task."
        )
    if (chances := experiment.chances(tasks)) is None:
        index = jax.random.randint(task_key, (), 0, len(tasks), jnp.int32)
    else:
        index = jax.random.choice(task_key, len(tasks), p=chances)
    number = jax.random.randint(sequence_key, (), 0, experiment.sequences_per_task, jnp.int32)
    return jax.random.fold_in(Stream.FROZEN.key(key, index), number), tasks[index]
