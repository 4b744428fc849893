"""How a run starts: from its seed alone, from given tasks, or from another run's checkpoint."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import keys, training
from tempdiv._common.arrays import read_tasks
from tempdiv.config import registry
from tempdiv.config.registry import flag
from tempdiv.devices.precision import full_precision
from tempdiv.devices.programs import jit_quickly
from tempdiv.errors import InputError
from tempdiv.runs import computing
from tempdiv.schedules import Start
from tempdiv.schedules.base import schedule_step, stream_step
from tempdiv.store import checkpoint, header, versions
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.record import Record
from tempdiv.training import Experiment
from tempdiv.training.experiment import Trained


def going_on(experiment: Experiment, run: Checkpoint) -> Experiment:
    """Start an experiment from a trained model, with a new optimiser state, as `--init-from` does.

    Unless it has first tasks of its own, it takes the run's present tasks or pool, whichever has
    the size that its schedule starts from. If neither has, it draws new ones. A cycle goes on from
    the place that it had reached.

    Args:
        experiment: How training is to go on.
        run: The checkpoint to go on from.

    Returns:
        The experiment, with that model and those tasks as its start.

    Example:
        >>> run = tempdiv.load("runs/first")
        >>> later = tempdiv.going_on(tempdiv.experiment("small"), run)
        >>> bool((later.start.tasks == run.tasks).all())
        True
    """
    run, shape = checkpoint.as_checkpoint(run), experiment.schedule.start_shape
    tasks = experiment.start.tasks if experiment.start else None
    reached = schedule_step(run.step, run.state.start)
    phase = None
    if tasks is None:
        phase = experiment.schedule.phase_after(run.experiment.schedule, reached)
        candidates = run.state.tasks, run.state.pool
        fitting = [held for held in candidates if held is not None and held.shape == shape]
        if fitting:
            tasks = fitting[0] if phase is None else fitting[-1]
    start = Start(tasks, stream_step(run.step, run.state.start), phase)
    return dataclasses.replace(experiment, make_model=Trained(run.model), start=start)


@full_precision()
def started(experiment: Experiment, record: Record) -> Experiment:
    """`experiment`, starting from the files that `record` names."""
    _check_prior(experiment, record)
    if record.tasks is not None:
        tasks = experiment.posed.held(read_tasks(record.tasks), f"The task set {record.tasks}")
        experiment = dataclasses.replace(experiment, start=Start(tasks))
    if record.init_from is None:
        return experiment
    source = checkpoint.load(header.locate(record.init_from, record.seed))
    settings = record.given()
    shaping = [name for name, setting in registry.of_run(settings).items() if setting.is_shaping]
    if settings.get("positions") != "learned":  # Otherwise the model has a vector for each place.
        shaping.remove("num_examples")
    for name in shaping:
        theirs, ours = dict(source.config or {}).get(name), settings.get(name)
        if theirs != ours:
            remedy = "--preset and the model's settings"
            if name == "num_examples":
                remedy = "--preset and K, or go on from a model with --positions rope or none"
            raise InputError(
                f"{flag(name)} is {ours}, but the model in {record.init_from} has {theirs}: "
                f"with --init-from, leave out {remedy}."
            )
    # The new run's own model holds the weights, since its precision may differ.
    shapes = eqx.filter_eval_shape(experiment.make_model, source.key)
    if _leaf_shapes(shapes) != _leaf_shapes(source.model):
        raise InputError(
            f"The model in {record.init_from} has weights of other shapes than these settings "
            "give: with --init-from, leave out those that change the model."
        )
    model = jax.tree.unflatten(jax.tree.structure(shapes), jax.tree.leaves(source.model))
    return dataclasses.replace(going_on(experiment, source), make_model=Trained(model))


def _check_prior(experiment: Experiment, record: Record) -> None:
    """A problem with inputs gets a prior over probabilities only if its spec names that prior."""
    for spec in record.specs():
        is_unasked = spec.chooser == "process" and spec.discrete and "prior" not in spec.defaults
        if is_unasked and experiment.process.dim:
            raise InputError(
                f"The problem {spec.name} has inputs, and `discrete = True` would replace its "
                "prior with one over probabilities. If its labels are classes, write "
                "`classifies = True` instead. If its tasks are probabilities, add "
                '`defaults = {"prior": "dirichlet"}`.'
            )


def _leaf_shapes(model: Any) -> list[tuple[int, ...] | None]:
    return [getattr(leaf, "shape", None) for leaf in jax.tree.leaves(model)]


def first_checkpoint(experiment: Experiment, initial: Experiment, record: Record) -> Checkpoint:
    """The run before any update. `initial` is the experiment as it has `started`."""
    sources = _fingerprints(record)
    key = jax.random.key(record.seed)
    state = computing.compute(lambda: jax.device_get(jit_quickly(training.init)(initial, key)))
    return Checkpoint(
        experiment.during(0), state, 0, record.seed, record.config, sources, keys.generator()
    )


def blank_checkpoint(experiment: Experiment, initial: Experiment, record: Record) -> Checkpoint:
    """`first_checkpoint` with zeros for its arrays, which takes no compilation."""
    shapes = eqx.filter_eval_shape(training.init, initial, jax.random.key(record.seed))
    return Checkpoint(experiment.during(0), jax.tree.map(_zeros, shapes), 0, record.seed)


def _zeros(like: Any) -> Any:
    """On the host, but for a random key, which NumPy cannot hold."""
    if keys.is_key(like):
        return jnp.zeros(like.shape, like.dtype)
    return np.zeros(like.shape, like.dtype)


def _fingerprints(record: Record) -> dict[str, Any] | None:
    """A checkpoint's `origin`: the `path` and `sha256` of each file that the run starts from."""
    paths = {"tasks": record.tasks, "init_from": record.init_from}
    if record.init_from is not None:
        paths["init_from"] = str(header.locate(record.init_from, record.seed))
    sources = {
        name: {"path": path, "sha256": versions.digest_of(path)}
        for name, path in paths.items()
        if path is not None
    }
    return sources or None
