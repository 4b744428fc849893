"""A small table as text for a terminal."""

import math
from typing import Any

import pandas as pd

from tempdiv._common import text
from tempdiv.analysis.measures import MEASURES
from tempdiv.config import registry
from tempdiv.tables.thresholds import THRESHOLD_PARTS
from tempdiv.tables.words import as_text, in_words, short_name

_COUNTS = ("lost", "between", "neither")
_EXACT = ("step", "drift", "seeds", "pairs", *_COUNTS)


def as_lines(table: pd.DataFrame) -> str:
    """The table, less the columns that say nothing."""
    table = _with_bounds(table.mask(table.isin([""]))).dropna(axis=1, how="all")
    silent = [name for name in _COUNTS if name in table and not table[name].any()]
    if "series" in table and any(_names_series(table, name) for name in table):
        silent.append("series")
    table = table.drop(columns=silent)
    columns = [[_cell(str(name), value) for value in column] for name, column in table.items()]
    return text.table(list(map(short_name, table.columns)), zip(*columns, strict=True))


def _with_bounds(table: pd.DataFrame) -> pd.DataFrame:
    """A threshold beyond the M that were trained is written as a bound, in place of their range."""
    for measure in MEASURES:
        *ends, least, most = (measure.prefix + part for part in THRESHOLD_PARTS)
        if {*ends, least, most} <= set(table):
            for name in ends:
                table[name] = list(map(_threshold, table[name], table[least], table[most]))
            table = table.drop(columns=[least, most])
    return table


def _threshold(value: float, least: float, most: float) -> str | None:
    bounds = {0: f"<{as_text(least)}", math.inf: f">{as_text(most)}"}
    return None if math.isnan(value) else bounds.get(value, f"{value:.1f}")


def _names_series(table: pd.DataFrame, name: Any) -> bool:
    """Whether the names of the lines only repeat this column."""
    return [in_words(name, value) for value in table[name]] == list(table["series"])


def _cell(name: str, value: Any) -> str:
    if name in _EXACT or name in registry.settings():
        return as_text(value)
    is_tiny = isinstance(value, float) and 0 < abs(value) < 1e-3
    return f"{value:.1e}" if is_tiny else text.cell(value)
