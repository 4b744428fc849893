"""From memorising to generalising as M grows (Effiezal Aswadi et al. 2026, Figures 1 and 2).

These take one of `by_drift`'s families, and its kind. M = ∞ has no place on their axes.
"""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempdiv.analysis.measures import MEASURES, SKILL, Measure
from tempdiv.plots import style
from tempdiv.problems.base import label
from tempdiv.studies.families import rate_label, rate_symbol, summary
from tempdiv.tables.runs import Runs
from tempdiv.tables.thresholds import THRESHOLD_PARTS, thresholds

_SIDES = {"id": "final training tasks", "ood": "new tasks"}


def transition_figure(family: Runs, kind: str) -> Figure:
    """Draw the loss and each Δ against M: on training tasks above, and on new tasks below."""
    family = family.where(family["task_diversity"] < math.inf, state="done")
    references = style.references(family.roles)
    dim = family["task_dim"].iloc[0]
    loss_label = "MSE / D"
    if pd.isna(dim) or not dim:
        dim = 1
        loss_label = "MSE"
    figure, axes = style.panels(2, 3, sharex=True)
    for (loss, *distances), (side, title) in zip(axes, _SIDES.items(), strict=True):
        _against_diversity(loss, family, kind, f"{side}_mse", scale=1 / dim)
        loss.set_ylabel(loss_label)
        for ax, (name, text, colour) in zip(distances, references, strict=True):
            _against_diversity(ax, family, kind, f"{side}_delta_{name}")
            ax.set_ylabel(f"Δ to {text}")
            own = family.table.groupby("task_diversity")[f"{side}_mse_{name}"].mean() / dim
            loss.plot(own.index, own, "--", color=colour, label=text)
        for ax in [loss, *distances]:
            ax.set_title(title)
            style.log_axis(ax)
    for ax in axes[-1]:
        style.diversity_axis(ax, sorted(set(family["task_diversity"])))
    style.legend(figure, _caption(family))
    return figure


def threshold_figure(family: Runs, kind: str) -> Figure:
    """Draw the score against M, and the M at which it crosses ½ against the rate of drift.

    Two more rows show the same for the skill and the share. Runs with no skill have only the last.
    """
    family = family.where(family["task_diversity"] < math.inf, state="done")
    diversities = sorted(set(family["task_diversity"]))
    roles = family.roles
    measures = [x for x in MEASURES if family.get(x.metric(roles)).notna().any()]
    figure, axes = style.panels(len(measures), 2, (4.2, 3.2))
    table = by_rate(family)
    for (curves, crossings), measure in zip(axes, measures, strict=True):
        metric = measure.metric(roles)
        _against_diversity(curves, family, kind, metric, marks_cells=False)
        for rate, colour in zip(table["rate"], style.ordered_colours(len(table)), strict=True):
            own = family.where(rate=rate)
            style.mark_doubts(curves, own["task_diversity"], own[metric], own["doubt"], colour)
        style.mark_level(curves, measure)
        if measure == SKILL:
            ceilings = family.get("ood_memoriser_skill").groupby(family["task_diversity"]).mean()
            style.mark_ceiling(curves, ceilings)
        style.diversity_axis(curves, diversities)
        curves.set_ylabel(f"{measure.name} on new tasks")

        _draw_thresholds(crossings, table, measure)
        crossings.set_yticks(diversities, [style.diversity_label(x) for x in diversities])
        crossings.set_xlabel(f"{rate_symbol(kind)}   (▼ ▲: beyond the M trained)")
    axes[-1, 0].set(ylim=(0, 1), ylabel=f"{label(roles.generalising)} share on new tasks")
    style.legend(figure, _caption(family))
    return figure


def by_rate(family: Runs) -> pd.DataFrame:
    """A row of `thresholds` for each `rate` of drift."""
    rates = np.unique(family["rate"])
    return pd.DataFrame({"rate": rate, **thresholds(family.where(rate=rate))} for rate in rates)


def _caption(family: Runs) -> str | None:
    return style.over_seeds(summary(family, [])["seeds"].max() > 1)


def _draw_thresholds(ax: Axes, table: pd.DataFrame, measure: Measure) -> None:
    """Each rate of drift has a place, with its threshold and interval within the usable M."""
    columns = [measure.prefix + name for name in THRESHOLD_PARTS]
    colours = style.ordered_colours(len(table))
    for place, (at, low, high, least, most) in enumerate(table[columns].to_numpy(float)):
        if math.isnan(at):
            continue
        colour = colours[place]
        bottom, middle, top = np.clip([low, at, high], least, most)
        ax.plot([place, place], [bottom, top], color=colour, linewidth=2)
        marker = {0: "v", math.inf: "^"}.get(at, "o")
        ax.plot(place, middle, marker, color=colour, markersize=8)
        for end, value, arrow in [(bottom, low, "v"), (top, high, "^")]:
            if value in (0, math.inf):
                ax.plot(place, end, arrow, color=colour, markersize=5)
    ax.set_yscale("log", base=2)
    ax.set_xticks(range(len(table)), [f"{x:g}".replace("inf", "∞") for x in table["rate"]])
    ax.set_xlim(-0.5, len(table) - 0.5)
    interval = ", 95% interval" if table[f"{measure.prefix}low"].notna().any() else ""
    ax.set_ylabel(f"threshold M by {measure.name}{interval}")


def _against_diversity(
    ax: Axes,
    family: Runs,
    kind: str,
    metric: str,
    scale: float = 1.0,
    marks_cells: bool = True,
) -> None:
    """A line for each rate of drift. `marks_cells` crosses out those that did not converge."""
    curves = summary(family, [metric]).groupby("rate")
    for (_, curve), colour in zip(curves, style.ordered_colours(len(curves)), strict=True):
        x = curve["task_diversity"]
        mean, error = scale * curve[metric], scale * curve[f"{metric}_sem"]
        text = rate_label(kind, curve["rate"].iloc[0])
        style.band(ax, x, mean, error, colour, label=text, marker="o", markersize=3)
        if marks_cells and (lost := ~curve["converged"]).any():
            ax.plot(
                x[lost], mean[lost], "x", color=colour, markersize=8, zorder=3, label="like neither"
            )
