"""Arrays that users give: task sets and prompts. Nothing here starts JAX."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Float

from tempdiv.errors import InputError


def read_tasks(path: str | os.PathLike) -> Float[np.ndarray, "M dim"]:
    """The task set of an .npy file."""
    with _reading(path, "task set", "an .npy", "numpy.save(file, tasks)") as file:
        tasks = np.lib.format.read_array(file)
    return checked_tasks(tasks, f"The task set {path}")


def checked_tasks(tasks: Any, label: str) -> Float[np.ndarray, "M dim"]:
    tasks = np.asarray(tasks)
    if tasks.ndim != 2 or not tasks.size:
        raise InputError(f"{label} has shape {tasks.shape}: give (M, D), with a task in each row.")
    return _real(tasks, label)


def read_prompt(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """The arrays `xs` and `ys` of an .npz file."""
    call = "numpy.savez(file, xs=xs, ys=ys)"
    with _reading(path, "prompt", "an .npz", call) as file, np.lib.npyio.NpzFile(file) as arrays:
        for name in {"xs", "ys"} - set(arrays):
            raise InputError(f"The prompt {path} has no array {name}. Save it with {call}.")
        return arrays["xs"], arrays["ys"]


def checked_prompt(
    xs: Any, ys: Any, dim: int
) -> tuple[Float[np.ndarray, "P D"], Float[np.ndarray, " P"]]:
    xs, ys = np.asarray(xs), np.asarray(ys)
    if ys.ndim != 1 or xs.shape != (len(ys), dim):
        raise InputError(
            f"The --prompt has xs of shape {xs.shape} and ys of shape {ys.shape}: "
            f"give (P, {dim}) and (P,), for P examples."
        )
    return _real(xs, "The --prompt's xs"), _real(ys, "The --prompt's ys")


def _real(values: np.ndarray, label: str) -> np.ndarray:
    if values.dtype.kind not in "fiu" or not (np.abs(values.astype(float)) <= 1e6).all():
        raise InputError(
            f"{label} has NaN, ∞ or other unusable values: give real numbers within ±1e6."
        )
    return np.ascontiguousarray(values, np.float32)


@contextlib.contextmanager
def _reading(path: str | os.PathLike, what: str, kind: str, call: str) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from None
    except (zipfile.BadZipFile, ValueError, EOFError, MemoryError):
        raise InputError(
            f"The {what} {path} is not {kind} file of numbers. Save it with {call}."
        ) from None
