"""How models develop: their paths, and their learning coefficients."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure

from tempdiv.analysis import Coefficient
from tempdiv.plots import style
from tempdiv.problems import Roles
from tempdiv.problems.base import label


class Trajectory(NamedTuple):
    """`points` has `pc1` and `pc2` by `run`, `step` and `predictor`: "model" or a reference."""

    points: pd.DataFrame
    explained_variance: Float[np.ndarray, " 2"]
    roles: Roles


def trajectory_figure(found: Trajectory) -> Figure:
    """Draw each run's path from ○ to ●, and the references.

    Seeds of one configuration share a colour.

    Args:
        found: What `tempdiv.trajectory` returned.

    Returns:
        The figure.
    """
    figure, ((ax,),) = style.panels(1, 1, (7.4, 4.8))
    points = found.points
    memorising, generalising = found.roles
    cells = _cells(points["run"])
    names = list(dict.fromkeys(cells.values()))
    looks = style.distinct_looks(len(names))
    star: dict[str, Any] = {"marker": "*", "ls": "", "color": "black", "ms": 15, "zorder": 4}
    for _, own in points.groupby(["run", "predictor"], sort=False):
        path = own[["pc1", "pc2"]].to_numpy()
        run, name = own[["run", "predictor"]].iloc[0]
        look = looks[names.index(cells[run])]
        colour, dashes = look["color"], look["linestyle"]
        if name == "model":
            ax.plot(
                *path.T, ".", ls=dashes, color=colour, linewidth=1, markersize=3, label=cells[run]
            )
            ax.plot(*path[0], "o", color=colour, markerfacecolor="white")
            ax.plot(*path[-1], "o", color=colour)
        elif name == memorising:
            ax.plot(*path.T, ":", color=colour, linewidth=0.7, alpha=0.4, zorder=0)
            ax.plot(*path[-1], "X", color=colour, markersize=9, markeredgecolor="black")
        elif name == generalising:
            ax.plot(*path[-1], **star)
        else:
            ax.plot(*path[-1], "s", color=style.GREY)
            if run == points["run"].iloc[0]:
                ax.annotate(label(name), path[-1], (5, 5), textcoords="offset points", size="small")
    if generalising in set(points["predictor"]):
        ax.plot([], [], label=label(generalising), **star)
    if memorising in set(points["predictor"]):
        ax.plot([], [], "X:", color=style.GREY, mec="black", label=f"its {label(memorising)}")
    first, second = (
        f"PC {i} ({fraction:.0%} of the variance)"
        for i, fraction in enumerate(found.explained_variance, 1)
    )
    ax.set(xlabel=first, ylabel=second)
    style.legend(figure, "each run goes from ○ to ●")
    return figure


def traces_figure(found: Coefficient, title: str) -> Figure:
    """Draw every chain of an estimate of the learning coefficient, and their mean.

    Args:
        found: What `tempdiv.llc` returned.
        title: The figure's title.

    Returns:
        The figure.
    """
    figure, ((ax,),) = style.panels(1, 1, (6.4, 3.2))
    traces = np.where(np.abs(found.traces) < 1e6, found.traces, np.nan)
    ax.plot(traces.T, color=style.MODEL, linewidth=0.4, alpha=0.4)
    ax.plot(traces.mean(axis=0), color="black", linewidth=1, label="mean of the chains")
    ax.axvspan(0, found.burn_in, color=style.GREY, alpha=0.15, linewidth=0, label="burn-in")
    if not found.warnings:
        estimate = f"estimate, {found.mean:.3g} ± {found.sem:.2g}"
        counted = found.burn_in, traces.shape[1]
        ax.hlines(float(found.mean), *counted, style.RIDGE, label=estimate, zorder=3)
    ax.axhline(0, color=style.GREY, linewidth=1)
    ax.set(xlabel="step of the sampler", ylabel="nβ (L(w) − L(w*))", title=title)
    style.legend(figure, _settings(found))
    return figure


def coefficient_figure(found: Mapping[int, Coefficient]) -> Figure:
    """The learning coefficient at each step of training, beside its chains' mean trace."""
    figure, ((curve, traces),) = style.panels(1, 2, (4.4, 3.2))
    steps = np.array(list(found))
    means = np.array([estimate.mean for estimate in found.values()])
    errors = [estimate.sem for estimate in found.values()]
    colours = style.ordered_colours(len(found))
    style.band(curve, steps, means, errors, "black", label="± standard error over chains")
    curve.scatter(steps, means, c=colours, zorder=3)
    for estimate, colour in zip(found.values(), colours, strict=True):
        chains = np.where(np.abs(estimate.traces) < 1e6, estimate.traces, np.nan)
        traces.plot(chains.mean(axis=0), color=colour, lw=0.6)
    curve.set_ylabel("local learning coefficient")
    traces.set(xlabel="step of the sampler", ylabel="nβ (L(w) − L(w*)), mean of the chains")
    style.step_axis(curve)
    style.legend(figure, _settings(next(iter(found.values()))))
    return figure


def series_figure(rows: pd.DataFrame) -> Figure:
    """Each column of numbers against the column `step`, in a panel of its own."""
    names = [name for name in rows.select_dtypes("number") if name != "step"]
    figure, axes = style.wrapped(len(names), 3)
    for ax, name in zip(axes, names, strict=False):
        ax.plot(rows["step"], rows[name], ".-", color=style.RIDGE)
        ax.set_title(str(name), size="medium", parse_math=False)
        style.step_axis(ax)
    return figure


def _cells(runs: Iterable[str]) -> dict[str, str]:
    """A label for each run: its folder, without its seed or the parents that all share."""
    cells = {run: Path(re.sub(r"[/_]seed-?\d+$", "", run)).absolute() for run in runs}
    shared = os.path.commonpath([folder.parent for folder in cells.values()])
    return {run: str(folder.relative_to(shared)) for run, folder in cells.items()}


def _settings(estimate: Coefficient) -> str:
    text = "ε = {step_size:g}, nβ = {n_beta:g}, γ = {localisation:g}; {chains} chains"
    return (text + " of {burn_in} + {draws} steps").format_map(estimate.settings)
