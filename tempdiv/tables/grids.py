"""A metric over a grid of two settings: the table behind a heat map."""

import pandas as pd

from tempdiv.errors import InputError, either
from tempdiv.tables.comparison import Axes, Comparison, compare, is_measured, varied
from tempdiv.tables.groups import independent


def grid(table: pd.DataFrame, axes: Axes) -> Comparison:
    """From a `described` table: the runs that have a value of `heat`, each in its cell.

    A run that `has_failed` keeps its cell, with no value.
    """
    x, y, hue, col, heat = axes
    assert heat is not None
    if hue:
        raise InputError("--hue does not apply with --heat, which sets the colours: use --col.")
    if len({x, y, col, heat}) < 4:
        raise InputError("--heat, --x, --y and --col must differ: give each a name of its own.")
    for flag, name in {"x": x, "y": y}.items():
        if is_measured(table, name):
            raise InputError(f"--{flag} is {name}, which forms no grid: give a setting, or step.")
    is_not_numeric = heat in table and table[heat].dtype.kind not in "fi"
    if not is_measured(table, heat) or is_not_numeric:
        raise InputError(f"--heat is {heat}, which is no measured number: give one, such as share.")

    # The share and the skill are worked out from metrics whose names end in theirs.
    sources = [name for name in table.columns if name.endswith(heat) and is_measured(table, name)]
    table = table.assign(**{name: table[name].mask(table["has_failed"]) for name in sources})
    comparison = compare(table, Axes(x, heat, y, col), keeps_gaps=True)
    cells = [name for name in (col, y, x) if name]
    series_per_cell = comparison.rows.groupby(cells, dropna=False)["series"].nunique()
    if (series_per_cell > 1).any():
        free = ["task_diversity"] if axes.has_threshold else []
        names = varied(independent(table), [*free, *(name for name in cells if name != "step")])
        raise InputError(
            f"A cell of {x} by {y} would hold runs that differ in {either(names)}. "
            f"Add --col {names[0]}, or plot only the folders of one value."
        )
    return Comparison(axes, comparison.rows.assign(series=""), is_scatter=False)
