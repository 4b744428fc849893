"""Curves over M or another setting, with the level that they must pass and where they do."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tempdiv.analysis.measures import Measure
from tempdiv.plots import style
from tempdiv.plots.page import tick_at
from tempdiv.tables.labels import Labels
from tempdiv.thresholds.curve import Curve


def crossings_figure(
    curves: Mapping[str, Curve], measure: Measure, over: str = "task_diversity"
) -> Figure:
    """Each named curve's runs and their means, and its threshold. At least one must have runs."""
    figure, ((ax,),) = style.panels(1, 1, (6.0, 3.8))
    sizes = sorted({size for curve in curves.values() for size in curve.distinct_sizes})
    for (name, curve), look in zip(curves.items(), style.distinct_looks(len(curves)), strict=True):
        colour = look.pop("color")
        errors = pd.Series(curve.values).groupby(curve.sizes).sem()
        ax.errorbar(curve.distinct_sizes, curve.means, errors, color=colour, label=name, **look)
        ax.scatter(curve.sizes, curve.values, 9, colour, alpha=0.4, linewidths=0)
        if (found := curve.threshold).is_found:
            low, high = np.clip([found.low, found.high], sizes[0], sizes[-1])
            ax.axvspan(low, high, color=colour, alpha=0.15, linewidth=0)
            ax.axvline(found.estimate, color=colour, linewidth=1, linestyle=":")
    style.mark_level(ax, measure)
    ax.set_xscale("log")
    tick_at(ax.xaxis, sizes)
    ax.set_xlabel(Labels().axis(over))
    ax.minorticks_off()
    ax.set_ylabel(f"{measure.name} on new tasks")
    style.legend(
        figure, "Dots are runs, and bars standard errors.\nShaded: the threshold's 95% interval."
    )
    return figure
