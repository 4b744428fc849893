"""The first line of a checkpoint, which can be read and checked without JAX."""

import functools
import hashlib
import importlib.metadata
import json
import math
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from tempdiv._common.given import as_path
from tempdiv.config.configuration import StoredConfig
from tempdiv.errors import InputError
from tempdiv.store.files import check_format

KIND = "tempdiv checkpoint"
_BLANK = "0" * 64
_LONGEST_LINE = 2**24


class Leaf(BaseModel):
    path: str
    shape: tuple[NonNegativeInt, ...]
    dtype: str


class Header(BaseModel):
    """`config` is None if the experiment was made from parts.

    `origin` is None if the run began from its seed alone. Otherwise it names the files that the run
    started from. `checksum` is the SHA-256 of the whole file, taken with zeros in its own place.
    `generator` has the JAX settings under which its random numbers were drawn.
    """

    kind: Literal["tempdiv checkpoint"] = KIND
    format: int
    checksum: str = _BLANK
    step: NonNegativeInt
    seed: int = Field(ge=0, lt=2**32)
    config: StoredConfig | None
    origin: dict[str, Any] | None
    versions: dict[str, str]
    generator: dict[str, Any] | None = None
    leaves: list[Leaf]

    def line(self, payload: bytes) -> bytes:
        """The line to write before `payload`."""
        blank = self.model_copy(update={"checksum": _BLANK}).model_dump_json().encode() + b"\n"
        return blank.replace(_BLANK.encode(), _digest(blank, payload).encode(), 1)


@functools.cache
def versions() -> dict[str, str]:
    packages = ["tempdiv", "jax", "jaxlib", "equinox", "optax", "numpy"]
    return {name: importlib.metadata.version(name) for name in packages}


def seeds_in(path: str | os.PathLike) -> dict[int, Path]:
    """The runs in a folder of seeds, in order. Anything else has none."""
    runs = {run.name.removeprefix("seed-"): run for run in Path(path).glob("seed-*/")}
    return dict(sorted((int(name), run) for name, run in runs.items() if name.isdecimal()))


def locate(path: str | os.PathLike, seed: int | None = None) -> Path:
    """The checkpoint at `path`: the file, its run's folder or, with a `seed`, a folder of seeds."""
    path = as_path(path)
    if seed is not None and (seeds := seeds_in(path)):
        if seed not in seeds:
            raise InputError(
                f"{path} has no seed {seed} to go on from, only {', '.join(map(str, seeds))}: "
                "change --seed or --seeds, or name one run."
            )
        path = seeds[seed]
    if path.is_file():
        return path
    if (path / "ckpt.eqx").is_file():
        return path / "ckpt.eqx"
    if first := min(path.glob("seed-*/ckpt.eqx"), default=None):
        raise InputError(f"{path} holds a run for each seed: choose one, such as {first.parent}.")
    problem = "holds no ckpt.eqx" if path.exists() else "does not exist"
    raise InputError(f"{path} {problem}: give a .eqx file or a run's folder.")


def kept(folder: str | os.PathLike) -> list[Path]:
    """The kept checkpoints of a run's folder, or of its `checkpoints`, in order of step."""
    folder = as_path(folder)
    if paths := sorted([*folder.glob("step-*.eqx"), *folder.glob("checkpoints/step-*.eqx")]):
        return paths
    if seeds := seeds_in(folder):
        raise InputError(
            f"{folder} holds a run for each seed: choose one, such as {seeds[min(seeds)]}."
        )
    is_within_a_run = folder.name == "checkpoints" and folder.parent.exists()
    if not (folder.exists() or is_within_a_run):
        raise InputError(f"{folder} does not exist: give a run's folder.")
    raise InputError(
        f"{folder} has kept no checkpoints: train it with --keep-checkpoints log:30, say."
    )


def is_series(path: Path) -> bool:
    """Whether this is a folder of kept checkpoints, and not one checkpoint or its run."""
    return path.name == "checkpoints" or any(path.glob("step-*.eqx"))


def is_checkpoint(path: Path) -> bool:
    """Whether the file begins as one does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return KIND.encode() in file.read(100)


def read(path: Path) -> tuple[Header, bytes]:
    """A checkpoint's header and the bytes of its leaves, both known to be as they were written."""
    try:
        with path.open("rb") as file:
            line = file.readline(_LONGEST_LINE)
            if KIND.encode() not in line[:100]:
                problem = "is not a tempdiv checkpoint" if line else "is empty"
                raise InputError(f"{path} {problem}: give the ckpt.eqx of a run.")
            payload = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None

    try:
        fields = json.loads(line)
        version = fields["format"]
    except (ValueError, KeyError, TypeError):
        raise damaged(path, "its header is cut short or altered") from None
    check_format(path, version)
    checksum = str(fields.get("checksum"))
    blank = line.replace(checksum.encode(), _BLANK.encode(), 1)
    if _digest(blank, payload) != checksum:
        raise damaged(path, "it is cut short or altered, and fails its checksum")
    try:
        header = Header.model_validate(fields)
    except ValidationError as error:
        name = ".".join(map(str, error.errors()[0]["loc"][:1]))
        raise InputError(
            f"{path} has a {name} that this tempdiv does not know: upgrade to a newer tempdiv."
        ) from None
    if sum(math.prod(leaf.shape) for leaf in header.leaves) > len(payload):
        raise damaged(path, "its header claims more than the file holds")
    return header, payload


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged: {reason}. Restore it from a copy, or train it again.")


def _digest(line: bytes, payload: bytes) -> str:
    digest = hashlib.sha256(line)
    digest.update(payload)
    return digest.hexdigest()
