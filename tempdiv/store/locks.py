"""One writer for each folder."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from tempdiv.errors import InputError
from tempdiv.store import files


class Busy(InputError):
    """Another process holds this folder, or left a marker that says so."""


@contextlib.contextmanager
def holding(folder: Path, patience: float = 1.0, doing: str = "training") -> Iterator[None]:
    """Hold the folder. The system lets go of it when the process ends, however it ends.

    Without `flock` the lock is a marker file, which outlasts a process killed on another machine.
    """
    files.make_folder(folder)
    if not os.access(folder, os.W_OK):  # A reader changes nothing, and so needs no lock.
        yield
        return
    lock = filelock.FileLock(folder / ".lock")
    try:
        held = lock.acquire(timeout=patience)
    except filelock.Timeout:
        if hasattr(lock, "pid"):  # Only a marker has one.
            raise Busy(
                f"Another process is {doing} in {folder}, or was killed there: this file system "
                f"has no flock to tell which. If none is running, delete {lock.lock_file}."
            ) from None
        raise Busy(
            f"Another process is {doing} in {folder}: wait for it, or choose another --out."
        ) from None
    except PermissionError:
        raise InputError(
            f"{lock.lock_file} is another user's: have them delete it, or choose another --out."
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"The file system cannot lock {folder} ({error.strerror}): choose an --out on "
            "another, or ask its administrator to enable flock."
        ) from None
    with held:
        yield


def obstacle(folder: Path) -> str | None:
    """Why the folder cannot be held now, if it cannot."""
    try:
        with holding(folder, patience=0):
            return None
    except (InputError, OSError) as error:
        return str(error)


def is_held(folder: Path) -> bool:
    """Whether a process may be training there."""
    import fcntl  # Windows has none, and gets its refusal elsewhere.

    path = folder / ".lock"
    if os.access(path if path.exists() else folder, os.W_OK):
        return obstacle(folder) is not None
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
