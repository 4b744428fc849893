"""One writer for each folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from tempdiv.errors import InputError
from tempdiv.runs import files


class Busy(InputError):
    """Another process is training in this folder."""


@contextlib.contextmanager
def holding(folder: Path, patience: float = 1.0) -> Iterator[None]:
    """Hold the folder. The system lets go of it when the process ends, however it ends."""
    files.make_folder(folder)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=patience)
    except filelock.Timeout:
        raise Busy(
            f"Another process is training in {folder}: wait for it, or choose another --out."
        ) from None
    with held:
        yield


def is_held(folder: Path) -> bool:
    """Whether a process may be training there."""
    with contextlib.suppress(Busy, PermissionError), holding(folder, patience=0):
        return False
    return True
