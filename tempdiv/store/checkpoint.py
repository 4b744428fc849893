"""A run at one step, in one self-contained file: a line of JSON, then Equinox's leaves."""

import dataclasses
import io
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import keys, training
from tempdiv._common.given import as_path
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.devices.precision import full_precision
from tempdiv.devices.programs import make_room
from tempdiv.errors import InputError
from tempdiv.predictors import AbstractPredictor
from tempdiv.schedules import Start
from tempdiv.store import files, header
from tempdiv.store.header import Header, Leaf
from tempdiv.training import Experiment, TrainState
from tempdiv.training.phases import last_renewal


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A run after some number of updates: its model, its tasks, and all that training goes on from.

    Attributes:
        experiment: The run's parts. Of a run in phases, it has the schedule and the optimiser of
            the last update.
        state: The weights, the optimiser's state and the schedule's state.
        step: The number of finished updates.
        seed: The run's seed.
        config: Its settings, or None if its experiment was made from parts.
        origin: The path and digest of each file that it started from, if there were any.
        generator: JAX's settings that decide which random numbers the seed gives.
        since: The step at which the schedule of the last update took over.
    """

    experiment: Experiment
    state: TrainState
    step: int
    seed: int
    config: Config | None = None
    origin: dict[str, Any] | None = None
    generator: dict[str, Any] | None = None
    since: int = 0

    @property
    def model(self) -> AbstractPredictor:
        return self.state.model

    @property
    def tasks(self) -> Float[Array, " M *task"]:
        """On tokens they are probabilities, where `state.tasks` are the prior's coordinates."""
        return self.experiment.posed.shown(self.state.tasks)

    @property
    def key(self) -> PRNGKeyArray:
        self.check_generator()
        return jax.random.key(self.seed)

    def present(self) -> tuple[Experiment, Float[Array, "rows dim"]]:
        """The experiment as it stood in the last update, and the tasks that this drew from."""
        task_state, t = jax.device_put((self.state.task_state, np.int32(max(self.step - 1, 0))))
        with full_precision():
            return self.experiment.at(task_state, t, self.state.start)

    def check_generator(self) -> None:
        """Refuse JAX settings under which the seed would give other random numbers."""
        if changed := _unlike(self.generator or {}):
            raise InputError(
                f"This run's random numbers need {changed}, and JAX is set otherwise: change that."
            )


def as_checkpoint(run: Any) -> Checkpoint:
    """The checkpoint that a user means by one, by its path, or by a subject that has one."""
    run = getattr(run, "checkpoint", None) or run
    if not isinstance(run, Checkpoint | str | os.PathLike):
        raise InputError(
            f"A {type(run).__name__} is no checkpoint: give one, the path of one, or "
            "`tempdiv.wrap(state, experiment)`."
        )
    return run if isinstance(run, Checkpoint) else load(run)


def save(path: str | os.PathLike, checkpoint: Checkpoint) -> None:
    """Write a checkpoint. Whatever happens, the file holds all of it, or what it held before.

    The file is a line of JSON, and then one .npy array after another, as Equinox writes them: the
    leaves of the model, the optimiser's state, the task state, the last loss and any given start.
    `load` checks their sizes before it allocates. The line has these fields:

    - `kind` is "tempdiv checkpoint", and `format` is 1. A newer format is refused.
    - `checksum` is the SHA-256 of the whole file, taken with 64 zeros in this field.
    - `step` and `seed` decide every later random key.
    - `config` has the settings. It is null for an experiment that was made from parts.
    - `origin` is null for a run that began from its seed alone. Otherwise it has the `path` and
      `sha256` of its `tasks` and `init_from`. Any other object is kept as it is.
    - `versions` are those of tempdiv, JAX, Equinox, Optax and NumPy.
    - `generator` has JAX's settings that decide what a seed gives. If it is absent, tempdiv warns
      that it cannot check them.
    - `leaves` has each array's `path`, `shape` and `dtype`.

    Args:
        path: The file, whose name should end in .eqx.
        checkpoint: What to write.

    Example:
        >>> tempdiv.save("copy.eqx", tempdiv.load("runs/first"))
        >>> tempdiv.load("copy.eqx").seed
        0
    """
    checkpoint = as_checkpoint(checkpoint)
    leaves = io.BytesIO()
    plain = jax.tree.map(
        lambda x: jax.random.key_data(x) if keys.is_key(x) else x, checkpoint.state
    )
    eqx.tree_serialise_leaves(leaves, plain)
    payload = leaves.getvalue()
    head = Header(
        format=files.FORMAT,
        step=checkpoint.step,
        seed=checkpoint.seed,
        config=checkpoint.config,
        origin=checkpoint.origin,
        versions=header.versions(),
        generator=checkpoint.generator or keys.generator(),
        leaves=_describe(checkpoint.state),
    )
    with files.replacing(as_path(path)) as file:
        file.write(head.line(payload))
        file.write(payload)


def load(path: str | os.PathLike, like: Experiment | None = None) -> Checkpoint:
    """Read a checkpoint.

    Nothing is unpickled, and nothing that the file names is imported.

    Args:
        path: A .eqx file, or a run's folder.
        like: The run's experiment, if that was made from parts, since a checkpoint holds no code.

    Returns:
        A `Checkpoint`, with the `model`, its `tasks`, its `config` and its `step`.

    Example:
        >>> run = tempdiv.load("runs/first")
        >>> run.tasks.shape
        (8, 4)
    """
    path = header.locate(path)
    return restored(path, *header.read(path), like)


def restored(path: Path, head: Header, payload: bytes, like: Experiment | None) -> Checkpoint:
    """`load`, for a file that has been read."""
    try:
        experiment = like or (head.config and build(head.config))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if experiment is None:
        raise InputError(
            f"{path} was made from parts, not from settings: "
            "open it with tempdiv.load(path, like=experiment)."
        )
    if head.generator is None and (changed := _unlike(keys.USUAL_GENERATOR)):
        logging.getLogger("tempdiv").warning(
            f"{path} does not record JAX's random settings. Unless it was trained under the "
            f"present ones, its random numbers need {changed}."
        )
    since = last_renewal(experiment, head.step)
    experiment = experiment.during(head.step - 1)
    make_room(experiment)
    started = dataclasses.replace(experiment, start=_start_shapes(head, experiment))
    template = eqx.filter_eval_shape(training.init, started, jax.random.key(0))
    for stored, expected in itertools.zip_longest(head.leaves, _describe(template)):
        if stored != expected:
            reason = f"it holds {_show(stored)} in the place of {_show(expected)}"
            if like is None:
                raise header.damaged(path, reason)
            raise InputError(
                f"{path} does not fit `like`: {reason}. Give the experiment it came from."
            )

    stream = io.BytesIO(payload)
    try:
        state = jax.tree.map(lambda leaf: _read_leaf(stream, leaf), template)
    except ValueError:
        raise header.damaged(path, "its arrays are not those that its header lists") from None
    config = head.config if like is None else None
    return Checkpoint(
        experiment,
        jax.device_put(state),
        head.step,
        head.seed,
        config,
        head.origin,
        head.generator,
        since,
    )


def checkpoints(folder: str | os.PathLike, like: Experiment | None = None) -> Iterator[Checkpoint]:
    """Read the checkpoints that a run kept, one at a time.

    Args:
        folder: The folder of a run that was trained with `keep_checkpoints`.
        like: The run's experiment, if that was made from parts.

    Returns:
        An iterator that gives each as a `Checkpoint`, in order of step.

    Example:
        >>> steps = [run.step for run in tempdiv.checkpoints("runs/first")]
        >>> steps == sorted(steps)
        True
    """
    return (load(path, like) for path in header.kept(folder))


def _start_shapes(head: Header, experiment: Experiment) -> Start | None:
    """The shapes of the start that the file holds, if it has one."""
    paths = {leaf.path for leaf in head.leaves}
    shape = experiment.schedule.start_shape
    if ".start.steps" not in paths:
        return None
    tasks = jax.ShapeDtypeStruct(shape, np.float32) if ".start.tasks" in paths else None
    phase = 0 if ".start.phase" in paths else None
    return eqx.filter_eval_shape(Start, tasks, 0, phase)


def _unlike(wanted: dict[str, Any]) -> str:
    """The variables that would give JAX these random settings."""
    now = keys.generator()
    differing = [name for name in wanted if name in now and now[name] != wanted[name]]
    return " and ".join(f"{name.upper()}={wanted[name]}" for name in differing)


def _describe(state: TrainState) -> list[Leaf]:
    """In the file, the weights go by the name `model`."""
    return [
        Leaf(
            path=re.sub(r"^\.weights", ".model", jax.tree_util.keystr(path)),
            shape=leaf.shape,
            dtype=str(leaf.dtype),
        )
        for path, leaf in jax.tree.leaves_with_path(state)
    ]


def _show(leaf: Leaf | None) -> str:
    return f"{leaf.path} {leaf.dtype}{list(leaf.shape)}" if leaf else "nothing"


def _read_leaf(stream: BinaryIO, like: jax.ShapeDtypeStruct) -> np.ndarray | Array:
    """The next .npy array. `np.load` would first allocate whatever size that claimed."""
    if keys.is_key(like):
        data = _read_leaf(stream, jax.eval_shape(jax.random.key_data, like))
        return jax.random.wrap_key_data(jax.numpy.asarray(data), dtype=like.dtype)
    np.lib.format.read_magic(stream)
    shape, by_column, _ = np.lib.format.read_array_header_1_0(stream)
    if shape != like.shape:
        raise ValueError(shape)
    data = stream.read(math.prod(shape) * like.dtype.itemsize)
    return np.frombuffer(data, like.dtype).reshape(shape, order="F" if by_column else "C")
