"""A figure's numbers as a LaTeX table, ruled with booktabs."""

import math
from decimal import Decimal
from typing import Any

from tempdiv.config import registry
from tempdiv.tables.axes import THRESHOLDS
from tempdiv.tables.comparison import Comparison
from tempdiv.tables.labels import Labels
from tempdiv.tables.thresholds import THRESHOLD_PARTS
from tempdiv.tables.typesetting import escaped, typeset
from tempdiv.tables.words import as_text, in_order, in_words

_MOST_DIGITS = 6
_LOST = r"$^{\dagger}$"
_DOUBTS = {
    "between": (r"\circ", "a run is between the references"),
    "neither": (r"\times", "a run is like neither"),
}


def as_latex(found: Comparison, labels: Labels) -> str:
    """A `tabular`, to be put in a table of your own. Its first line says what it needs."""
    headings, rows = _points(found, labels) if found.is_scatter else _means(found, labels)
    lines = [
        rf"\begin{{tabular}}{{l{'c' * (len(headings[-1]) - 1)}}}",
        r"\toprule",
        *map(_line, headings),
        r"\midrule",
        *(row if isinstance(row, str) else _line(row) for row in rows),
        r"\bottomrule",
        *(_across(len(headings[-1]), rf"\footnotesize {note}") for note in _footnotes(found)),
        r"\end{tabular}",
    ]
    return typeset("\n".join(lines) + "\n")


def with_error(mean: float, error: float) -> str:
    """The error has one significant digit, or two if it starts with 1, and the mean as many places.

    With no error, the mean has three significant digits, and it never has more than six.
    """
    if not math.isfinite(mean):
        return "--"
    if not 0 < error < math.inf:
        return f"${_number(mean, 3)}$"
    two_digits = f"{error:.1e}"
    digits = 2 if two_digits.startswith("1") else 1
    places = _places(float(two_digits), digits)
    if mean and places > _places(mean, _MOST_DIGITS):
        return rf"${_number(mean, _MOST_DIGITS)} \pm {_number(error, digits)}$"
    return f"${_written([mean, error], places)}$"


def _means(comparison: Comparison, labels: Labels) -> tuple[list[list[str]], list[list[str] | str]]:
    """The longer of the two axes runs down the page, and each panel is a group of rows."""
    x, y, _, col, heat = comparison.axes
    table = comparison.summary()
    down = x
    across = y if heat else "series"
    if table[across].nunique(dropna=False) > table[down].nunique(dropna=False):
        down, across = across, down
    table = table.assign(_cell=[_cell(row, comparison) for row in table.to_dict("records")])

    def values(name: str) -> list[str]:
        if name == "series":
            ordered = comparison.rows[name]
        else:
            ordered = table[name].sort_values(key=in_order)
        return list(dict.fromkeys(map(as_text, ordered)))

    def title(name: str) -> str:
        return "" if name == "series" else escaped(labels.axis(name))

    columns = values(across)
    measure = escaped(labels.value(comparison))
    headings = [[title(down), *(escaped(labels.entry(column)) or measure for column in columns)]]
    if columns != [""]:
        spanning = ", by ".join(filter(None, [measure, title(across)]))
        headings.insert(0, ["", rf"\multicolumn{{{len(columns)}}}{{c}}{{{spanning}}}"])

    rows: list[list[str] | str] = []
    for panel in values(col) if col else [None]:
        own = table[table[col].map(as_text) == panel] if col else table
        if col:
            name = escaped(labels.entry(in_words(col, own[col].iloc[0])))
            if rows:
                rows.append(r"\addlinespace")
            rows.append(_across(len(columns) + 1, rf"\emph{{{name}}}"))
        places = zip(own[down].map(as_text), own[across].map(as_text), strict=True)
        cells = dict(zip(places, own["_cell"], strict=True))
        for value in values(down):
            if any((value, column) in cells for column in columns):
                row = [cells.get((value, column), "--") for column in columns]
                rows.append([escaped(labels.entry(value)), *row])
    return headings, rows


def _points(
    comparison: Comparison, labels: Labels
) -> tuple[list[list[str]], list[list[str] | str]]:
    """A row for each point of a scatter."""
    names = [
        name
        for name in dict.fromkeys(["run", *comparison.axes])
        if name and name in comparison.rows
    ]

    def shown(name: str, value: Any) -> str:
        if isinstance(value, float) and math.isfinite(value):
            is_exact = name == "step" or name in registry.settings()
            if not (value.is_integer() and (is_exact or abs(value) < 10**_MOST_DIGITS)):
                return with_error(value, math.nan)
        return escaped(labels.entry(as_text(value)))

    rows = [list(map(shown, names, row)) for row in comparison.rows[names].itertuples(index=False)]
    return [[escaped(labels.axis(name)) for name in names]], [*rows]


def _cell(row: dict[Any, Any], comparison: Comparison) -> str:
    name = comparison.axes.value
    if name in THRESHOLDS:
        return _threshold(*(row[THRESHOLDS[name].prefix + part] for part in THRESHOLD_PARTS))
    if comparison.versus:
        text = with_error(row["difference"], row["high"] - row["difference"])
        text += _LOST if row["lost"] else ""
    else:
        text = with_error(row.get("mean", row[name]), row["sem"])
    marks = "".join(mark for doubt, (mark, _) in _DOUBTS.items() if row[doubt])
    return rf"{text}\rlap{{$^{{{marks}}}$}}" if marks and comparison.shows_verdict else text


def _threshold(at: float, low: float, high: float, least: float, most: float) -> str:
    """With its interval. Beyond the usable M, a number is only a bound."""

    def shown(value: float) -> str:
        if value == 0:
            return f"${{<}}{least:.0f}$"
        if value == math.inf:
            return f"${{>}}{most:.0f}$"
        return f"${_number(value, 2)}$"

    if math.isnan(at):
        return "--"
    if math.isnan(low) or low == high:
        return shown(at)
    return f"{shown(at)} ({shown(low)}, {shown(high)})"


def _footnotes(comparison: Comparison) -> list[str]:
    if comparison.is_scatter:
        return []
    if comparison.axes.has_threshold:
        return [r"With 95\% intervals over seeds." if comparison.has_spread() else "One seed."]
    table, sizes = comparison.summary(), comparison.sizes()
    least, most = sizes[sizes > 0].agg(["min", "max"])
    seeds = f"{least}" if least == most else f"{least} to {most}"
    error = r"half the paired 95\% interval" if comparison.versus else "standard error"
    notes = [rf"Mean $\pm$ {error} over {seeds} seeds." if most > 1 else "One seed."]
    if comparison.versus and table["lost"].any():
        notes.append(f"{_LOST}: some of its pairs diverged or failed, and are left out.")
    for doubt, (mark, meaning) in _DOUBTS.items():
        if comparison.shows_verdict and table[doubt].any():
            notes.append(f"$^{{{mark}}}$: {meaning}.")
    return notes


def _line(cells: list[str]) -> str:
    first, *others = cells  # After a line's end, a bare [ or * would be read as its option.
    return " & ".join([f"{{{first}}}", *others]) + r" \\"


def _across(columns: int, text: str) -> str:
    return rf"\multicolumn{{{columns}}}{{l}}{{{text}}} \\"


def _places(value: float, digits: int) -> int:
    """The decimal places that give `value` this many significant digits."""
    return digits - 1 - math.floor(math.log10(abs(value))) if value else 0


def _number(value: float, digits: int) -> str:
    return _written([value], _places(float(f"{value:.{digits - 1}e}"), digits))


def _written(values: list[float], places: int) -> str:
    """A number, or one ± another, to these places. Very large or small ones share a power of 10."""
    rounded = [Decimal(f"{round(value, places) + 0}") for value in values]  # + 0 turns −0 into 0.
    largest = max(map(abs, rounded))
    power = 0 if largest == 0 or -4 <= largest.adjusted() < _MOST_DIGITS else largest.adjusted()
    text = r" \pm ".join(f"{x.scaleb(-power):.{max(places + power, 0)}f}" for x in rounded)
    if not power:
        return text
    factor = f"({text})" if len(values) > 1 else text
    return rf"{factor} \times 10^{{{power}}}"
