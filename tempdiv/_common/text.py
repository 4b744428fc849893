"""Numbers and sentences as plain text for a terminal. Text is never markup."""

import contextlib
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"


def warn(text: str) -> None:
    """Print on standard error, which takes all that is not a result."""
    with contextlib.suppress(OSError):  # A closed terminal is no reason to stop training.
        print(text, file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first column is a label, and the rest are right-aligned values."""
    cells = [list(headings), *([cell(value) for value in row] for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "   ".join([label.ljust(first), *map(str.rjust, values, others)])
        for label, *values in cells
    )


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1e4 else f"{value:.2e}"
    return str(value)


def rounded(value: float) -> str | None:
    """An estimate, to about three digits. NaN is left blank."""
    if math.isnan(value):
        return None
    if value == math.inf:
        return "∞"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def paragraph(*sentences: str) -> str:
    """These as one paragraph, in which no line ends within an equation."""
    unbroken = " ".join(filter(None, sentences)).replace(" = ", _EQUALS)
    lines = textwrap.fill(unbroken, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace(_EQUALS, " = ")


def blocks(*texts: str) -> str:
    """Those that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, texts))


def duration(seconds: float) -> str:
    for unit, size in [("days", 86400), ("h", 3600)]:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def as_flag(name: str) -> str:
    """A setting's name as it is typed on the command line."""
    return "--" + name.replace("_", "-")
