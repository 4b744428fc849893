"""From memorising to generalising as M grows (Effiezal Aswadi et al. 2026, Figures 1 and 2).

These take one of `families(results(folder))`. Runs with M = ∞ have no place on their axes.
"""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempdiv.plots import style
from tempdiv.problems import label
from tempdiv.tables import families

_SIDES = {"id": "final training tasks", "ood": "new tasks"}


def transition_figure(family: pd.DataFrame, kind: str) -> Figure:
    """Loss, and Δ to each reference, against M: in distribution above, and out of it below."""
    family = family[np.isfinite(family["task_diversity"]) & (family["state"] == "done")]
    dim, references = family["task_dim"].iloc[0], style.references(families.roles_of(family))
    dim, loss_label = (1, "MSE") if pd.isna(dim) else (dim, "MSE / D")
    figure, axes = style.panels(2, 3, sharex=True)
    for (loss, *distances), (side, title) in zip(axes, _SIDES.items(), strict=True):
        _against_diversity(loss, family, kind, f"{side}_mse", scale=1 / dim)
        loss.set_ylabel(loss_label)
        for ax, (name, text, colour) in zip(distances, references, strict=True):
            _against_diversity(ax, family, kind, f"{side}_delta_{name}")
            ax.set_ylabel(f"Δ to {text}")
            own = family.groupby("task_diversity")[f"{side}_mse_{name}"].mean() / dim
            loss.plot(own.index, own, "--", color=colour, label=text)
        for ax in [loss, *distances]:
            ax.set_title(title)
            style.log_axis(ax)
    for ax in axes[-1]:
        style.diversity_axis(ax, sorted(set(family["task_diversity"])))
    style.legend(figure, "mean ± standard error over seeds")
    return figure


def threshold_figure(family: pd.DataFrame, kind: str) -> Figure:
    """The share against M, and the M at which it crosses ½ against the rate of drift."""
    family = family[np.isfinite(family["task_diversity"]) & (family["state"] == "done")]
    diversities, roles = sorted(set(family["task_diversity"])), families.roles_of(family)
    figure, ((shares, crossings),) = style.panels(1, 2, (4.2, 3.4))
    _against_diversity(shares, family, kind, f"ood_{roles.share}")
    shares.axhline(0.5, color=style.GREY, linewidth=1, zorder=0)
    shares.set(ylim=(0, 1), ylabel=f"{label(roles.generalising)} share on new tasks")
    style.diversity_axis(shares, diversities)

    table = families.thresholds(family).to_dict("records")
    for place, (row, colour) in enumerate(
        zip(table, style.ordered_colours(len(table)), strict=True)
    ):
        if math.isnan(row["threshold"]):
            continue
        low, at, high = np.clip(
            [row["low"], row["threshold"], row["high"]], row["least"], row["most"]
        )
        crossings.plot([place, place], [low, high], color=colour, linewidth=2)
        marker = {0: "v", math.inf: "^"}.get(row["threshold"], "o")
        crossings.plot(place, at, marker, color=colour, markersize=8)
        for end, value, arrow in [(low, row["low"], "v"), (high, row["high"], "^")]:
            if value in (0, math.inf):
                crossings.plot(place, end, arrow, color=colour, markersize=5)
    crossings.set_yscale("log", base=2)
    crossings.set_yticks(diversities, [style.diversity_label(x) for x in diversities])
    crossings.set_xticks(
        range(len(table)), [f"{row['drift']:g}".replace("inf", "∞") for row in table]
    )
    crossings.set(xlim=(-0.5, len(table) - 0.5), ylabel="threshold M, with 95% interval")
    crossings.set_xlabel(f"{style.drift_symbol(kind)}   (▼ ▲: past the last usable M)")
    style.legend(figure, "mean ± standard error over seeds")
    return figure


def _against_diversity(
    ax: Axes, family: pd.DataFrame, kind: str, metric: str, scale: float = 1.0
) -> None:
    curves = families.summary(family, [metric]).groupby("drift")
    for (_, curve), colour in zip(curves, style.ordered_colours(len(curves)), strict=True):
        x, mean, error = (
            curve["task_diversity"],
            scale * curve[metric],
            scale * curve[f"{metric}_sem"],
        )
        text = style.drift_label(kind, curve["drift"].iloc[0])
        style.band(ax, x, mean, error, colour, label=text, marker="o", markersize=3)
        if (lost := ~curve["converged"]).any():
            ax.plot(x[lost], mean[lost], "kx", zorder=3, label="like neither")
