"""A run at one step, in one self-contained file: a line of JSON, then Equinox's leaves."""

import dataclasses
import io
import itertools
import math
import os
import re
from pathlib import Path
from typing import Any, BinaryIO

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import training
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.errors import InputError
from tempdiv.predictors import AbstractPredictor
from tempdiv.runs import files, header
from tempdiv.runs.header import Header, Leaf
from tempdiv.schedules import Start
from tempdiv.training import Experiment, TrainState


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A run after `step` updates. `config` is None if its experiment was made from parts."""

    experiment: Experiment
    state: TrainState
    step: int
    seed: int
    config: Config | None = None
    origin: dict[str, Any] | None = None

    @property
    def model(self) -> AbstractPredictor:
        return self.state.model

    @property
    def tasks(self) -> Float[Array, "M dim"]:
        return self.state.tasks

    @property
    def key(self) -> PRNGKeyArray:
        return jax.random.key(self.seed)


def save(path: str | os.PathLike, checkpoint: Checkpoint) -> None:
    """Write `checkpoint`. Whatever happens, `path` holds all of it or what it held before."""
    leaves = io.BytesIO()
    eqx.tree_serialise_leaves(leaves, checkpoint.state)
    payload = leaves.getvalue()
    first = Header(
        format=files.FORMAT,
        step=checkpoint.step,
        seed=checkpoint.seed,
        config=checkpoint.config,
        origin=checkpoint.origin,
        versions=header.versions(),
        leaves=_describe(checkpoint.state),
    )
    with files.replacing(Path(path)) as file:
        file.write(first.line(payload))
        file.write(payload)


def load(path: str | os.PathLike, like: Experiment | None = None) -> Checkpoint:
    """Read a `.eqx` file, or a run folder's. One made from your own parts needs them, as `like`.

    Nothing is unpickled, and nothing that the file names is imported.
    """
    path = header.locate(path)
    found, payload = header.read(path)
    try:
        experiment = like or (found.config and build(found.config))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if experiment is None:
        raise InputError(
            f"{path} was made from parts, not from settings: "
            "open it with tempdiv.load(path, like=experiment)."
        )
    started = like or dataclasses.replace(experiment, start=_start_shapes(found, experiment))
    template = eqx.filter_eval_shape(training.init, started, jax.random.key(0))
    for stored, expected in itertools.zip_longest(found.leaves, _describe(template)):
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
    config = found.config if like is None else None
    return Checkpoint(
        experiment, jax.device_put(state), found.step, found.seed, config, found.origin
    )


def _start_shapes(found: Header, experiment: Experiment) -> Start | None:
    """The shapes of the start that the file holds, if it has one."""
    paths, shape = {leaf.path for leaf in found.leaves}, experiment.schedule.start_shape
    if ".start.steps" not in paths:
        return None
    tasks = jax.ShapeDtypeStruct(shape, np.float32) if ".start.tasks" in paths else None
    return eqx.filter_eval_shape(Start, tasks)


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


def _read_leaf(stream: BinaryIO, like: jax.ShapeDtypeStruct) -> np.ndarray:
    """The next .npy array. `np.load` would first allocate whatever size that claimed."""
    np.lib.format.read_magic(stream)
    shape, by_column, _ = np.lib.format.read_array_header_1_0(stream)
    if shape != like.shape:
        raise ValueError(shape)
    data = stream.read(math.prod(shape) * like.dtype.itemsize)
    return np.frombuffer(data, like.dtype).reshape(shape, order="F" if by_column else "C")
