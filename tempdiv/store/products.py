"""Writing what is made from runs: figures, tables, samples and exports. Nothing here starts JAX.

Each folder of such products has a record of those that tempdiv wrote. So a user's own file is never
replaced unasked, and a restart removes all that was made from the discarded run.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tempdiv.errors import InputError
from tempdiv.store import files
from tempdiv.store.folder import RunFolder

RECORD = ".tempdiv-written"
"""A line of JSON for each file written. Lines are only added, so commands may share a folder."""

# Earlier releases kept no record, but gave a run's products these names.
_EARLIER_NAMES = re.compile(
    r"(ckpt-|checkpoints/(step-\d+-)?)(prior|posterior|memory|attention|llc)\.(npz|png|csv)"
    r"|(ckpt|checkpoints/step-\d+)\.safetensors"
    r"|figures/(distances|energy|prior|shift|positions|attention|induction)\.(png|pdf)"
    r"|figures/trajectory\.(png|pdf|csv)"
    r"|figures/(results|histories|shifts|errors)\.csv|figures/drawn\.json"
)


class _Entry(NamedTuple):
    name: str
    sha256: str
    source: str


class OutputFolder:
    """The products in one folder."""

    def __init__(self, folder: Path):
        self.path = folder
        self._record = folder / RECORD
        self._entries: list[_Entry] = []
        for line in self._record.read_bytes().splitlines() if self._record.is_file() else ():
            with contextlib.suppress(ValueError, TypeError):  # A crash may cut a line short.
                self._entries.append(_Entry(*json.loads(line)))

    def source_of(self, name: str) -> str | None:
        """What this file was last made from, or None unless it is just as tempdiv wrote it."""
        entries = [entry for entry in reversed(self._entries) if entry.name == name]
        path = self.path / name
        digest = _digest(path.read_bytes()) if entries and path.is_file() else None
        return next((entry.source for entry in entries if entry.sha256 == digest), None)

    def unknown(self, names: Iterable[str]) -> list[str]:
        """Those of these files that are there, and may be a user's."""
        if (self.path / "drawn.json").exists():  # An earlier release's `plot` owned this folder.
            # It wrote no web page, so one that is there is the user's.
            names = [name for name in names if self._was_written(name) or name.endswith(".html")]
        return [x for x in names if (self.path / x).exists() and not self._is_ours(x)]

    def adopt(self, name: str, content: bytes, source: str = "", flag: str = "--out") -> Path:
        """As `put`, but a file that is `unknown` must not change. `flag` chooses another place."""
        path = self.path / name
        if self.unknown([name]) and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"The output would replace {path}, which tempdiv did not write, or which was "
                f"changed since: move it away, or choose another {flag}."
            )
        return self.put(name, content, source)

    def put(self, name: str, content: bytes, source: str = "") -> Path:
        """Write a file that is ours, or that the user named. An equal one is left alone."""
        files.make_folder(self.path)
        path = self.path / name
        if self.source_of(name) == source and path.read_bytes() == content:
            return path
        self._entries.append(_Entry(name, _digest(content), source))
        with self._record.open("a") as record:
            record.write("\n" + json.dumps(self._entries[-1]))
        with files.replacing(path) as file:
            file.write(content)
        return path

    def clear(self) -> None:
        """Remove the products, and nothing else."""
        for path in list(self.path.glob("*")):
            if path.is_file() and self._is_ours(path.name):
                path.unlink()
        self._record.unlink(missing_ok=True)

    def _was_written(self, name: str) -> bool:
        return any(entry.name == name for entry in self._entries)

    def _is_ours(self, name: str) -> bool:
        if self._was_written(name):
            return self.source_of(name) is not None
        path = self.path.resolve() / name
        return any(
            _EARLIER_NAMES.fullmatch(path.relative_to(run).as_posix())
            and RunFolder(run).has_begun()
            for run in path.parents[:2]
        )


def discard(folder: Path) -> None:
    """Remove the products in this folder and below it."""
    for place in folder.glob("**/"):
        OutputFolder(place).clear()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
