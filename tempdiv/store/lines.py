"""A file with a line of JSON for each step, which may be far longer than a reader needs."""

import bisect
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic_core

from tempdiv.errors import InputError
from tempdiv.store import files

Row = dict[str, Any]

_NUMBER = rb'"%b": *(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)'
_OPENING = ord("{")


class JsonLines:
    """The rows of a file, in order of step. Each is parsed only when it is asked for.

    A file that does not exist has none. A last line that a crash left unfinished is no row.
    """

    def __init__(self, path: Path):
        self._path = path
        self._lines: list[bytes] = []
        self._size = -1
        if path.exists():
            with path.open("rb", buffering=2**20) as file:
                self._lines, self._size = file.readlines(), file.tell()
        # Most damage shows at the ends of a line, so it is found without parsing every row.
        if odd := [x for x in self._lines if x[0] != _OPENING or x[-2:] != b"}\n"]:
            self._lines = list(filter(_is_row, self._lines))
            self._parsed(filter(_is_row, odd))

    def __len__(self) -> int:
        return len(self._lines)

    def all(self) -> list[Row]:
        return self._parsed(self._lines)

    def last(self) -> Row:
        """The last row, or an empty one if there is none."""
        return self._row(self._lines[-1]) if self._lines else {}

    def after(self, step: float) -> list[Row]:
        return self._parsed(self._lines[self._count_until(step) :])

    def column(self, name: str, after: float) -> dict[int, float]:
        """One metric at each later step. This is much quicker than parsing those rows."""
        step, value = (re.compile(_NUMBER % key.encode()) for key in ("step", name))
        lines = self._lines[self._count_until(after) :]
        pairs = ((step.search(line), value.search(line)) for line in lines)
        return {int(x[1]): float(y[1]) for x, y in pairs if x and y}

    def cut_after(self, step: float) -> None:
        """Make the file hold just the whole rows up to this step."""
        kept = b"".join(self._lines[: self._count_until(step)])
        if len(kept) != self._size:
            with files.replacing(self._path) as file:
                file.write(kept)

    def spaced(self, most: float) -> list[Row]:
        """The last row, and at most `most` evenly spaced ones with a snapshot and without.

        The spacing is a power of two, so runs of one configuration keep the same steps.
        """
        kept = set(self._lines[-1:])
        for has_snapshot in (False, True):
            alike = [line for line in self._lines if (b'"energy_to' in line) == has_snapshot]
            spacing = 2 ** math.ceil(math.log2(max(len(alike) / most, 1)))
            kept.update(alike[spacing - 1 :: spacing])
        return self._parsed(line for line in self._lines if line in kept)

    def _count_until(self, step: float) -> int:
        return bisect.bisect_right(self._lines, step, key=lambda line: self._row(line)["step"])

    def _parsed(self, lines: Iterable[bytes]) -> list[Row]:
        return list(map(self._row, lines))

    def _row(self, line: bytes) -> Row:
        try:
            row = pydantic_core.from_json(line)
        except ValueError:  # It is the quicker parser, but refuses text that is not UTF-8.
            row = files.parse_json(self._path, line)
        if not (isinstance(row, dict) and isinstance(row.get("step"), int)):
            raise InputError(
                f"{self._path} has a line that is not one of tempdiv's: {files.REMEDY}"
            )
        return row


def _is_row(line: bytes) -> bool:
    return line.endswith(b"\n") and not line.isspace()
