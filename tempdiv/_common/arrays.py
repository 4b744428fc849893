"""Arrays that users give: task sets and prompts. Nothing here starts JAX."""

import contextlib
import operator
import os
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Float

from tempdiv._common.given import as_path
from tempdiv.errors import InputError


def read_tasks(path: str | os.PathLike) -> Float[np.ndarray, " M *task"]:
    """The task set of an .npy file."""
    with _reading(path, "task set", "an .npy", "numpy.save(file, tasks)") as file:
        tasks = np.lib.format.read_array(file)
    return checked_tasks(tasks, f"The task set {path}")


def checked_tasks(tasks: Any, label: str) -> Float[np.ndarray, " M *task"]:
    tasks = np.asarray(tasks)
    if tasks.shape[2:] == (1,):  # Column vectors, as the code of Raventós et al. has them.
        tasks = tasks[..., 0]
    if tasks.ndim < 2 or not tasks.size:
        raise InputError(f"{label} has shape {tasks.shape}: give (M, D), with a task in each row.")
    return reals(tasks, label)


def read_named(path: str | os.PathLike, names: tuple[str, ...], what: str) -> Any:
    """These arrays of an .npz file or, for one name, that array. Errors call the file `what`."""
    call = f"numpy.savez(file, {', '.join(f'{x}={x}' for x in names)})"
    with _reading(path, what, "an .npz", call) as file, np.lib.npyio.NpzFile(file) as arrays:
        for name in (x for x in names if x not in arrays):
            raise InputError(f"The {what} {path} has no array {name}. Save it with {call}.")
        return operator.itemgetter(*names)(arrays)


def reals(values: np.ndarray, label: str) -> np.ndarray:
    """As float32, if they are usable."""
    if not np.can_cast(values.dtype, float, "same_kind"):
        raise InputError(
            f"{label} has the dtype {values.dtype}, which NumPy does not read as real numbers: "
            "convert it to float32 first."
        )
    if not (np.abs(values.astype(float)) <= 1e6).all():
        raise InputError(f"{label} has NaN, ∞ or huge values: give real numbers within ±1e6.")
    return np.ascontiguousarray(values, np.float32)


@contextlib.contextmanager
def _reading(path: str | os.PathLike, what: str, kind: str, call: str) -> Iterator[BinaryIO]:
    try:
        with as_path(path).open("rb") as file:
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
