"""Every cell's share against its effective diversity, on the curve of the stationary runs."""

import itertools
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from tempdiv.analysis.measures import SHARE
from tempdiv.plots import style
from tempdiv.tables.labels import PROBLEMS, Labels

_COLUMNS = 3
_COLOURS = [style.RIDGE, style.POOL, style.DMMSE, style.MODEL, style.ALERT, style.GREY]
_KINDS = {
    "resample": "resampling",
    "resample, partly": "resampling of some tasks",
    "equispaced": "resampling at equal intervals",
    "mala": "random walk",
    "in phases": "drift in phases",
}


def collapse_figure(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw each cell's share against its effective diversity, on the stationary runs' curve."""
    size = (3.8, 3.1) if len(tables) > 1 else (5.6, 3.6)
    figure, axes = style.wrapped(len(tables), _COLUMNS, size, sharey=True)
    found = {kind for table in tables.values() for kind in table["kind"]} - {"stationary"}
    kinds = [kind for kind in _KINDS if kind in found] + sorted(found - _KINDS.keys())
    words = Labels(entries=PROBLEMS | _KINDS).entry
    colours = {"stationary": "black"} | dict(zip(kinds, itertools.cycle(_COLOURS), strict=False))
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        table = table.sort_values("effective_diversity")
        x, share, error = table["effective_diversity"], table["share"], table["sem"]
        own = (table["kind"] == "stationary") & table["converged"]
        style.band(ax, x[own], share[own], error[own], "black", label="stationary", marker=".")
        for i, kind in enumerate(kinds):
            if (own := table["kind"] == kind).any():
                look = {"fmt": "osD^v<>"[i % 7], "color": colours[kind], "markersize": 5}
                ax.errorbar(
                    x[own], share[own], error[own], elinewidth=0.8, label=words(kind), **look
                )
        for (kind, colour), doubt in itertools.product(colours.items(), ("between", "neither")):
            own = (table["kind"] == kind) & (table[doubt] > 0)
            doubts = [doubt] * own.sum()
            style.mark_doubts(ax, x[own], share[own], doubts, colour, "a cell with a run")
        style.mark_level(ax, SHARE)
        window = f"fitted window: {table['window'].iloc[0]:,.0f} steps"
        ax.set_title(f"{words(title)}\n{window}".strip(), size="medium")
        ax.set_xscale("log", base=2)
        ax.set(xlabel="effective diversity (tasks seen in the window)", ylim=(0, 1))
        ax.xaxis.set_major_formatter("{x:g}")
    for ax in axes[::_COLUMNS]:
        ax.set_ylabel("generalising share on new tasks")
    has_several = any(table["sem"].notna().any() for table in tables.values())
    style.legend(figure, style.over_seeds(has_several), list(map(words, colours)))
    return figure
