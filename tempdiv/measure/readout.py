"""A checkpoint's implicit prior or posterior: what `tempdiv pmc` measures."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import analysis, training
from tempdiv.config.arrays import checked_prompt
from tempdiv.config.general import MOST_ROLLOUTS
from tempdiv.config.rules import check_length
from tempdiv.config.values import count
from tempdiv.measure.probes import probe
from tempdiv.processes import Sequence
from tempdiv.runs import files
from tempdiv.runs.checkpoint import Checkpoint


def pmc(
    run: Checkpoint,
    *,
    rollouts: int | str = 5000,
    length: int | str | None = None,
    prompt: tuple[Any, Any] | None = None,
    seed: int | str | None = None,
) -> analysis.Readout:
    """A checkpoint's implicit prior, or with `prompt = (xs, ys)` its implicit posterior.

    By default a rollout takes all the examples that the prompt leaves of K.
    """
    process = run.experiment.process
    run.experiment.posed.require("estimate_task")
    rollouts = count("--rollouts", rollouts, 2, MOST_ROLLOUTS)
    given = None
    if prompt is not None:
        given = Sequence(*map(jnp.asarray, checked_prompt(*prompt, process.dim)))
    used = 0 if given is None else len(given.xs)
    length = process.num_examples - used if length is None else count("--length", length, 0, 2**31)
    check_length("--length", length, process.dim, process.num_examples, used)
    arguments = probe(run, seed, pmc_rollouts=rollouts, pmc_length=length)
    return jax.device_get(training.snapshot(*arguments, given))


def save_readout(path: Path, readout: analysis.Readout) -> None:
    """Write `samples`, `tasks` and `weights` as an .npz file."""
    with files.replacing(path) as file:
        np.savez(file, samples=readout.samples, tasks=readout.tasks, weights=readout.weights)
