"""Measuring a checkpoint: what `tempdiv eval` and `tempdiv pmc` do."""

import dataclasses
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tempdiv import analysis, training
from tempdiv.errors import InputError
from tempdiv.processes import Sequence
from tempdiv.runs import files
from tempdiv.runs.checkpoint import Checkpoint
from tempdiv.runs.config import MOST_ROLLOUTS
from tempdiv.runs.layers import Layer, check_length, count
from tempdiv.runs.reports import floats, shift_reports


def evaluate(
    run: Checkpoint,
    *,
    eval_batch_size: int | str | None = None,
    seed: int | str | None = None,
    shift: Iterable[float] | str | None = None,
) -> dict[str, Any]:
    """A checkpoint's metrics, and under `by_position` the same for each of the K positions.

    By default the sequences are those of the run's own evaluation at that step. A run on a task
    set also has its generalisation gap. With `shift`, such as [0, 2, 4], `shifts` has the errors
    at each.
    """
    changes = Layer.parse({"eval_batch_size": eval_batch_size}).settings
    shifts = Layer.parse({"shift": shift}).settings.get("shift")
    arguments = _arguments(run, seed, **changes)
    means, curves = training.evaluate(*arguments)
    if len(run.tasks):
        means |= analysis.generalisation_gap(means)
    report = {"step": run.step, **floats(means), "by_position": floats(curves)}
    return report | ({"shifts": shift_reports(*arguments[:2], run, shifts)} if shifts else {})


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
    process = training.regression_of(run.experiment)
    rollouts = count("--rollouts", rollouts, 2, MOST_ROLLOUTS)
    given = None if prompt is None else _checked(*prompt, process.dim)
    used = 0 if given is None else len(given.xs)
    length = process.num_examples - used if length is None else count("--length", length, 0, 2**31)
    check_length("--length", length, process.dim, process.num_examples, used)
    arguments = _arguments(run, seed, pmc_rollouts=rollouts, pmc_length=length)
    return jax.device_get(training.snapshot(*arguments, given))


def save_readout(path: Path, readout: analysis.Readout) -> None:
    """Write `samples`, `tasks` and `weights` as an .npz file."""
    with files.replacing(path) as file:
        np.savez(file, samples=readout.samples, tasks=readout.tasks, weights=readout.weights)


def read_prompt(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """The arrays `xs` and `ys` of an .npz file."""
    remedy = "Save it with numpy.savez(file, xs=xs, ys=ys)."
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            for name in {"xs", "ys"} - set(arrays):
                raise InputError(f"The prompt {path} has no array {name}. {remedy}")
            return arrays["xs"], arrays["ys"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the prompt {path}: {error.strerror}. Check the path."
        ) from None
    except (zipfile.BadZipFile, ValueError, EOFError, MemoryError):
        raise InputError(f"The prompt {path} is not an .npz file of numbers. {remedy}") from None


def _checked(xs: Any, ys: Any, dim: int) -> Sequence:
    xs, ys = np.asarray(xs), np.asarray(ys)
    if ys.ndim != 1 or xs.shape != (len(ys), dim):
        raise InputError(
            f"The --prompt has xs of shape {xs.shape} and ys of shape {ys.shape}: "
            f"give (P, {dim}) and (P,), for P examples."
        )
    for name, x in [("xs", xs), ("ys", ys)]:
        if x.dtype.kind not in "fiu" or not (np.abs(x.astype(float)) <= 1e6).all():
            raise InputError(
                f"The --prompt has NaN, ∞ or other unusable values in {name}: "
                "give real numbers within ±1e6."
            )
    return Sequence(jnp.asarray(xs, jnp.float32), jnp.asarray(ys, jnp.float32))


def _arguments(
    run: Checkpoint, seed: int | str | None, **sizes: int
) -> tuple[Any, Any, Any, Any, Any]:
    measuring = dataclasses.replace(run.experiment.measuring, **sizes)
    key = run.key if seed is None else jax.random.key(count("--seed", seed, 0, 2**31 - 1))
    experiment = dataclasses.replace(run.experiment, measuring=measuring)
    return experiment, key, run.model, run.tasks, np.int32(run.step)
