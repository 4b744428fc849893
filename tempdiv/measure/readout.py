"""A checkpoint's implicit prior or posterior: what `tempdiv pmc` measures."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tempdiv import analysis, training
from tempdiv.config.general import MOST_ROLLOUTS
from tempdiv.config.rules import check_length
from tempdiv.config.values import count
from tempdiv.errors import InputError
from tempdiv.measure.probes import probe
from tempdiv.store import files
from tempdiv.store.checkpoint import Checkpoint


def pmc(
    run: Checkpoint,
    *,
    rollouts: int | str = 5000,
    length: int | str | None = None,
    prompt: Any = None,
    seed: int | str | None = None,
) -> analysis.Readout:
    """A checkpoint's implicit prior, or with `prompt = (xs, ys)` its implicit posterior.

    A prompt of tokens is just those. By default a rollout takes all the examples that the prompt
    leaves of K. Beside each energy distance, the metrics have one that starts `wasserstein`.
    """
    process = run.experiment.process
    run.experiment.posed.require("estimate_task")
    rollouts = count("--rollouts", rollouts, 2, MOST_ROLLOUTS)
    given = None if prompt is None else run.experiment.posed.prompt(prompt)
    used = 0 if given is None else len(given.xs)
    length = process.num_examples - used if length is None else count("--length", length, 0, 2**31)
    check_length("--length", length, process.dim, process.num_examples, used)
    arguments = probe(run, seed, pmc_rollouts=rollouts, pmc_length=length)
    if given is not None:
        run.experiment.posed.check_possible(given, run.state.tasks)
    found = jax.device_get(training.snapshot(*arguments, given))
    _check_defined(found, is_prompted=given is not None)
    targets = {"prior": (found.draws, None), "tasks": (found.tasks, found.weights)}
    sliced = {
        f"wasserstein_to_{name}{end}": np.float32(analysis.sliced_wasserstein(x, *targets[name]))
        for name, exact in found.exact.items()
        for end, x in {"": found.samples, "_floor": exact}.items()
    }
    return dataclasses.replace(found, metrics=found.metrics | sliced)


def _check_defined(found: analysis.Readout, is_prompted: bool) -> None:
    samples = np.reshape(found.samples, (len(found.samples), -1))
    if lost := int((~np.isfinite(samples).all(axis=1)).sum()):
        raise InputError(
            f"{lost} of the {len(samples)} rollouts gave NaN or ∞ for a task, so no distance is "
            "defined. `tempdiv eval` shows whether this model's training has failed."
        )
    if is_prompted and not np.isfinite(found.weights).all():
        raise InputError("The tasks have no posterior given this --prompt: give a likelier one.")


def save_readout(path: Path, readout: analysis.Readout) -> None:
    """Write `samples`, `tasks` and `weights` as an .npz file."""
    with files.replacing(path) as file:
        np.savez(file, samples=readout.samples, tasks=readout.tasks, weights=readout.weights)
