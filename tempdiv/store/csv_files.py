"""Tables as files."""

import csv
from pathlib import Path
from typing import Any

import pandas as pd

from tempdiv.store import files


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    return write_text(as_csv(table), path)


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets the ' that keeps it text."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{str(name): column.map(_as_text) for name, column in texts.items()})
    # Unless it quotes everything, Python leaves a carriage return bare, which ends the row.
    has_return = any(
        "\r" in str(x) for _, column in texts.items() for x in column.drop_duplicates()
    )
    quoting = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
    return table.rename(columns=_as_text).to_csv(index=False, float_format=_number, quoting=quoting)


def write_text(text: str, path: Path) -> Path:
    """A file that already holds this text is left alone."""
    if not path.is_file() or path.read_bytes() != text.encode():
        with files.replacing(path) as file:
            file.write(text.encode())
    return path


def _number(value: Any) -> str:
    """A setting or a count in full, and a measurement, whose digits go on and on, to six."""
    in_full = f"{value:.12g}"
    return in_full if float(in_full) == value else f"{value:.6g}"


def _as_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
