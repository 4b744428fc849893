"""A checkpoint's local learning coefficient: what `tempdiv llc` measures."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import analysis
from tempdiv.config.values import above, blaming, whole, within
from tempdiv.errors import InputError, suggest
from tempdiv.keys import Stream
from tempdiv.measure.probes import measuring_key
from tempdiv.predictors import AbstractPredictor
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.training import Experiment, Measuring, batches

_PARSERS: dict[str, Callable[[Any], Any]] = {
    "n_beta": above(0, 1e9),
    "step_size": above(0, 1),
    "localisation": lambda x: within(x, 0, 1e9),
    "chains": lambda x: whole(x, 2, 512),
    "draws": lambda x: whole(x, 2, 10**6),
    "burn_in": lambda x: whole(x, 0, 10**6),
}


def llc(
    run: Checkpoint,
    *,
    seed: int | str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **settings: Any,
) -> analysis.Coefficient:
    """Of the training loss on the present tasks. `settings` are `learning_coefficient`'s."""
    checked = {}
    for name, value in settings.items():
        if name not in _PARSERS:
            raise InputError(f"{name} is not a setting of the sampler. {suggest(name, _PARSERS)}")
        with blaming("--" + name.replace("_", "-"), value):
            checked[name] = _PARSERS[name](value)
    experiment = dataclasses.replace(run.experiment, measuring=Measuring())
    loss = eqx.Partial(_batch_loss, experiment, run.key, run.state.tasks)
    key = Stream.LEARNING_COEFFICIENT.key(measuring_key(run, seed))
    return analysis.learning_coefficient(key, loss, run.model, on_progress=on_progress, **checked)


def is_drifting(run: Checkpoint) -> bool:
    """Whether the tasks move, or may. The weights are then at no minimum of the present loss."""
    schedule = run.experiment.schedule
    return bool(schedule.num_tasks and schedule.diversity(2**24) != schedule.num_tasks)


def _batch_loss(
    experiment: Experiment,
    run_key: PRNGKeyArray,
    tasks: Float[Array, "M dim"],
    model: AbstractPredictor,
    key: PRNGKeyArray,
) -> Float[Array, ""]:
    """On the batch of an update that training never reaches. Frozen sequences stay the run's."""
    t, size = jax.random.randint(key, (), 2**30, 2**31 - 1), experiment.batch_size
    batch = jax.vmap(lambda i: batches.sequence(experiment, run_key, tasks, t, i))(jnp.arange(size))
    losses = model.predict(batch.xs, batch.ys).loss(batch.ys).reshape(size, -1).mean(axis=1)
    return jnp.mean(losses * batches.importance(experiment, run_key, tasks, t))
