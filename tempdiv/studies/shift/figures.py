"""Errors under shift (the priors paper, Figures 1 to 13), and Theorem 1's quantities.

These take the rows of one of `tables.families`, with its `axis` and each run's `level` on it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempdiv.plots import style
from tempdiv.problems.base import label
from tempdiv.studies.shift.tables import is_gaussian, summary
from tempdiv.tables.words import in_words

_SUMMARIES = {
    "mse_best": "at the best position",
    "mse_mean": "averaged over positions",
    "mse_last": "at the last position",
}
_ERROR = "mean squared error"
_DASHES = [":", "--", "-.", (0, (1, 3)), (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3))]
# These can be far worse than any model, so they do not set the axis's range.
_WILD = ["dmmse", "least_squares"]
_MOST_PANELS = 5

_Curve = tuple[pd.DataFrame, dict[str, Any]]
"""A line's rows, and how to draw it."""


def shift_figure(table: pd.DataFrame, axis: str) -> Figure:
    """Draw the best, mean and last error of a `summary` against the shift, at the largest M.

    The first row compares the unweighted models. Each level that was reweighted has a row of its
    own, where a line in black or grey stands for each κ.
    """
    table = _most_diverse(table[table["predictor"] == "model"])
    groups = _by_reweighting(table, axis)
    figure, grid = style.panels(len(groups), 3, (3.2, 2.7), sharex=True, sharey=True)
    for axes, (heading, curves) in zip(grid, groups.items(), strict=True):
        for ax, (name, title) in zip(axes, _SUMMARIES.items(), strict=True):
            for rows, line in curves:
                style.band(ax, rows["shift"], rows[name], rows[f"{name}_sem"], **line)
            ax.set_title(heading + title, size="medium")
    style.label_edges(figure.axes, "shift of the test tasks", _ERROR)
    style.log_axis(grid[0, 0])
    unweighted = table[table["reweight"].isna()]
    order = [_level_label(axis, level) for level in sorted(set(unweighted["level"]))]
    order += [look["label"] for look in _reweighted_looks(table).values()]
    return _with_legend(figure, table["seeds"].max(), order)


def positions_figure(errors: pd.DataFrame, axis: str) -> Figure:
    """Draw the error along the context beside the references' (the second paper's Figures 6 to 12).

    A reference that is the same for every model is grey. One that differs with `axis` is drawn
    once for each model, in that model's colour, and the legend says so.
    """
    errors = _most_diverse(errors)
    if errors["reweight"].isna().any():
        errors = errors[errors["reweight"].isna()]
    references = sorted(set(errors["predictor"]) - {"model"})
    shown = _some_shifts(errors)
    figure, (axes,) = style.panels(1, len(shown), (3.0, 3.4))
    for ax, shift in zip(axes, shown, strict=True):
        here = errors[errors["shift"] == shift]
        for rows, line in _curves(here[here["predictor"] == "model"], axis):
            _mean_line(ax, rows, "position", "mse", line | {"label": f"model, {line['label']}"})
        for name, dashes in zip(references, itertools.cycle(_DASHES), strict=False):
            _reference(ax, here[here["predictor"] == name], axis, name, dashes)
        ax.set(title=f"Gaussian tasks, shift {shift:g}", xlabel="position in the context")
        style.log_axis(ax)
        tame = here[~here["predictor"].isin(_WILD) & (here["mse"] > 0)]["mse"]
        if len(tame):
            ax.set_ylim(tame.min() / 1.5, 2 * tame.max())
    axes[0].set_ylabel(_ERROR)
    return _with_legend(figure, _most_seeds(errors))


def tasks_figure(errors: pd.DataFrame, runs: pd.DataFrame, axis: str) -> Figure:
    """Draw the mean error and the generalisation gap against M.

    A dotted line stands for M = ∞.
    """
    table = summary(errors[errors["predictor"] == "model"])
    shown = _some_shifts(errors, _MOST_PANELS - 2)
    figure, (axes,) = style.panels(1, len(shown) + 1, (3.2, 3.4))
    for ax, shift in zip(axes, shown, strict=False):
        for rows, line in _curves(table[table["shift"] == shift], axis):
            finite = np.isfinite(rows["task_diversity"])
            points = rows[finite]
            mean, error = points["mse_mean"], points["mse_mean_sem"]
            style.band(ax, points["task_diversity"], mean, error, **line)
            for limit in rows[~finite]["mse_mean"]:
                ax.axhline(limit, color=line["colour"], linestyle=":")
                axes[-1].plot([], [], ":", color=style.GREY, label="M = ∞")
        ax.set(title=f"Gaussian tasks, shift {shift:g}")
        style.log_axis(ax)
    runs = runs[np.isfinite(runs["task_diversity"])]
    for rows, line in _curves(runs, axis):
        _mean_line(axes[-1], rows, "task_diversity", "generalisation_gap", line)
    axes[-1].set(title="generalisation gap", ylabel="loss on new tasks − training loss")
    gaps = runs["generalisation_gap"]
    if gaps.max() > max(10 * gaps.min(), 0.1):  # A narrower range might hold no tick of this scale.
        axes[-1].set_yscale("symlog", linthresh=0.01)
        axes[-1].yaxis.set_major_formatter("{x:g}")
    for ax in axes:
        style.diversity_axis(ax, sorted(set(runs["task_diversity"])))
    axes[0].set_ylabel(f"{_ERROR}, over all positions")
    return _with_legend(figure, _most_seeds(errors))


def selection_figure(table: pd.DataFrame, axis: str) -> Figure:
    """Draw the posterior's Rényi divergence beside Theorem 1's leading term, and the Bayes risk."""
    shown = _some_shifts(table)
    figure, axes = style.panels(2, len(shown), (3.0, 2.6), sharex=True, sharey="row")
    for (top, bottom), shift in zip(axes.T, shown, strict=True):
        for rows, line in _curves(table[table["shift"] == shift], axis):
            line |= {"marker": ""}
            _mean_line(top, rows, "examples", "renyi", line)
            _mean_line(top, rows, "examples", "leading_term", {"colour": line["colour"], "ls": ":"})
            _mean_line(bottom, rows, "examples", "risk", line)
        top.plot([], [], ":", color=style.GREY, label="leading term")
        top.set(title=f"shift {shift:g}")
        bottom.set(xlabel="examples T")
        bottom.set_xscale("log", base=2)
        bottom.xaxis.set_major_formatter("{x:g}")
        style.log_axis(top)
    axes[0, 0].set_ylabel("posterior mean of D½")
    axes[1, 0].set_ylabel("Bayes risk")
    style.log_axis(axes[1, 0])
    return _with_legend(figure, _most_seeds(table))


def _by_reweighting(table: pd.DataFrame, axis: str) -> dict[str, list[_Curve]]:
    """The curves of each row of panels, by its heading."""
    looks = _reweighted_looks(table)
    unweighted, by_level = [], {}
    for rows, line in _curves(table, axis):
        level, power = rows[["level", "reweight"]].iloc[0]
        if pd.isna(power):
            unweighted.append((rows, line))
        by_level.setdefault(level, []).append((rows, looks.get(power, line)))
    reweighted = sorted(set(table.dropna(subset="reweight")["level"]))
    # One unweighted model needs no row to itself, if it stands beside its reweighted ones.
    is_repeated = len(by_level) == 1 and reweighted
    groups = {"": unweighted} if unweighted and not is_repeated else {}
    return groups | {f"{_level_label(axis, level)}\n": by_level[level] for level in reweighted}


def _curves(table: pd.DataFrame, axis: str) -> Iterator[_Curve]:
    """The rows of each level and reweighting, and how to draw them. Stars mark reweighting."""
    levels = sorted(set(table["level"]))
    colours = dict(zip(levels, style.ordered_colours(len(levels)), strict=True))
    for _, rows in table.groupby(["level", "reweight"], dropna=False):
        level = rows["level"].iloc[0]
        power = rows["reweight"].astype(float).iloc[0]
        text = _level_label(axis, level)
        line = {"colour": colours[level], "label": text, "marker": "o", "markersize": 3}
        if not math.isnan(power):
            line |= {"label": f"{text}, κ = {power:g}", "marker": "*", "markersize": 7}
            line["linestyle"] = ":" if power >= 1 else "--"
        yield rows, line


def _level_label(axis: str, level: float) -> str:
    text = in_words(axis, float(level))
    return f"{text} (Gaussian)" if is_gaussian(axis, level) else text


def _reweighted_looks(table: pd.DataFrame) -> dict[float, dict[str, Any]]:
    """How to draw each κ. None has a colour, since those stand for levels."""
    powers = sorted(set(table["reweight"].dropna()))
    cycles = map(itertools.cycle, [["black", style.GREY], "s^Dv*", _DASHES])
    looks = {}
    for power, shade, marker, dashes in zip(powers, *cycles, strict=False):
        look = {"colour": shade, "marker": marker, "markersize": 4, "linestyle": dashes}
        looks[power] = look | {"label": f"reweighted, κ = {power:g}"}
    return looks


def _mean_line(ax: Axes, rows: pd.DataFrame, x: str, y: str, line: dict[str, Any]) -> None:
    groups = rows.groupby(x)[y]
    plain = {"marker": ""} if len(groups) > 12 else {}
    style.band(ax, groups.mean().index, groups.mean(), groups.sem(), **line | plain)


def _reference(ax: Axes, rows: pd.DataFrame, axis: str, name: str, dashes: Any) -> None:
    means = rows.pivot_table("mse", "position", "level")
    look = {"linestyle": dashes, "linewidth": 1.2}
    text = "Bayes-optimal" if name == "bayes" else label(name)
    if means.empty:
        return
    if np.allclose(means, means.iloc[:, :1], rtol=1e-3):
        ax.plot(means.index, means.iloc[:, 0], color=style.GREY, label=text, **look)
        return
    for own, line in _curves(rows, axis):
        ax.plot(means.index, means[own["level"].iloc[0]], color=line["colour"], **look)
    ax.plot([], [], color="black", label=f"{text}, in each model's colour", **look)


def _most_diverse(errors: pd.DataFrame) -> pd.DataFrame:
    return errors[errors["task_diversity"] == errors["task_diversity"].max()]


def _some_shifts(table: pd.DataFrame, most: int = _MOST_PANELS) -> list[float]:
    known = sorted(set(table["shift"]))
    return [known[round(i)] for i in np.linspace(0, len(known) - 1, min(len(known), most))]


def _most_seeds(rows: pd.DataFrame) -> int:
    cell = ["level", "reweight", "task_diversity"]
    return rows.reindex(columns=[*cell, "run"]).groupby(cell, dropna=False)["run"].nunique().max()


def _with_legend(figure: Figure, seeds: int, order: Sequence[str] = ()) -> Figure:
    caption = ["by training setting", style.over_seeds(seeds > 1)]
    style.legend(figure, "; ".join(filter(None, caption)), order)
    return figure
