"""Writing files so that a crash, at any moment, leaves what was there before."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal

from tempdiv.errors import InputError

FORMAT = 1
"""The version of checkpoints, run folders and sweep folders."""
REMEDY = "mend it or move it away."


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with _synced(partial, "wb", blame=path) as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def make_folder(path: Path) -> None:
    """Create an output folder, or say why the user's choice of it will not do."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot make the folder {path}: {error.strerror}. Choose another --out."
        ) from None


def check_writable(folder: Path) -> None:
    """Refuse a folder that `make_folder` could not create, or in which nothing could be written."""
    nearest = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        problem = "cannot be written" if nearest.is_dir() else "is not a folder"
        aim = "write in" if nearest == folder else "make the folder"
        raise InputError(f"Cannot {aim} {folder}: {nearest} {problem}. Choose another --out.")


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(to_json(value, indent=2).encode() + b"\n")


def append_json(path: Path, row: dict[str, Any]) -> None:
    """Add a line. A crash can leave it unfinished, which `JsonLines` ignores."""
    with _synced(path, "ab", blame=path) as file:
        file.write(to_json(row).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    fields = parse_json(path, path.read_bytes())
    if not isinstance(fields, dict):
        raise InputError(f"{path} holds no JSON object: {REMEDY}")
    return fields


def parse_json(path: Path, text: bytes) -> Any:
    """Some or all of the file at `path`."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}): {REMEDY}") from None


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and ∞ become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def check_format(path: Path, version: Any) -> None:
    if version != FORMAT:
        raise InputError(
            f"{path} has format {version}, and this tempdiv reads format {FORMAT}: "
            "upgrade to a newer tempdiv."
        )


@contextlib.contextmanager
def _synced(path: Path, mode: Literal["wb", "ab"], blame: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk once closed. The error of a full disk would name no file."""
    try:
        with path.open(mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(blame)) from error


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def folders_below(root: Path) -> Iterator[Path]:
    """`root` and all below it, links included, each once. Hidden folders are passed over."""
    seen = set()
    for parent, names, _ in os.walk(root, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            names.clear()
            continue
        seen.add(real)
        names[:] = sorted(name for name in names if not name.startswith("."))
        names.sort(key=lambda name: Path(parent, name).is_symlink())  # A run goes by its real name.
        yield Path(parent)
