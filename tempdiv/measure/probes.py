"""A checkpoint as the arguments of a measurement."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from tempdiv.config.values import count
from tempdiv.store.checkpoint import Checkpoint


def measuring_key(run: Checkpoint, seed: int | str | None) -> PRNGKeyArray:
    """The run's own key, unless a `seed` asks for other sequences."""
    return run.key if seed is None else jax.random.key(count("--seed", seed, 0, 2**31 - 1))


def probe(run: Checkpoint, seed: int | str | None, **sizes: int) -> tuple[Any, Any, Any, Any, Any]:
    """The experiment with these `sizes` of `Measuring`, and a key, model, tasks and step."""
    measuring = dataclasses.replace(run.experiment.measuring, **sizes)
    experiment = dataclasses.replace(run.experiment, measuring=measuring)
    return experiment, measuring_key(run, seed), run.model, run.state.tasks, np.int32(run.step)
