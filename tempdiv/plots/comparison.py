"""One figure of any runs, along any settings or metrics."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempdiv.plots import style
from tempdiv.tables.comparison import THRESHOLDS, Comparison, as_text, in_order, in_words, symbol
from tempdiv.tables.families import THRESHOLD_PARTS

_LABELS = {
    "share": "generalising share on new tasks",
    "skill": "skill on new tasks",
    "threshold": "threshold M",
    "skill_threshold": "threshold M, by skill",
    "task_diversity": "task diversity M",
}


def comparison_figure(found: Comparison, boundaries: list[int] | None = None) -> Figure:
    """Lines with bands over seeds or, against a metric, a point for each run."""
    import seaborn  # It takes a second, which only these figures should cost.

    (x, y, hue, col), rows = found.axes, found.rows
    places, ticks = _places(rows[x])
    heights, words = _places(rows[y]) if rows[y].dtype.kind == "O" else (rows[y], [])
    rows = rows.assign(_x=places, _y=heights)
    names = list(dict.fromkeys(rows["series"]))
    is_ordered = hue and rows[hue].dtype.kind in "fi" and len(names) == rows[hue].nunique(False)
    colours = seaborn.color_palette("colorblind" if len(names) <= 10 else "husl", len(names))
    palette = dict(
        zip(names, style.ordered_colours(len(names)) if is_ordered else colours, strict=True)
    )

    shows_verdict = "doubt" in rows and any(
        name.endswith(("share", "skill")) for name in (x, y, hue) if name
    )

    panels = [(None, rows)]
    if col:
        ordered = rows.sort_values(col, key=in_order, kind="stable")
        panels = list(ordered.groupby(col, dropna=False, sort=False))
    width = len(panels) if len(panels) <= 4 else math.ceil(math.sqrt(len(panels)))
    size = (3.4, 3.0) if col else (5.6, 3.4)
    figure, axes = style.panels(math.ceil(len(panels) / width), width, size, sharey=True)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    for ax, (value, own) in zip(axes.flat, panels, strict=False):
        for name, line in own.groupby("series", sort=False):
            look: dict[str, Any] = {"x": "_x", "y": "_y", "ax": ax, "legend": False}
            look |= {
                "color": palette[str(name)],
                "label": " " * str(name).startswith("_") + str(name),
            }
            if found.is_scatter and hue and not name:
                limits = rows[hue].min(), rows[hue].max()
                ax.scatter(line["_x"], line["_y"], c=line[hue], vmin=limits[0], vmax=limits[1])
            elif found.is_scatter:
                seaborn.scatterplot(line, **look)
            else:
                look |= {
                    "marker": "" if x == "step" else "o",
                    "markeredgewidth": 0,
                    "errorbar": "se",
                }
                if ticks and rows[x].dtype.kind == "O":
                    look |= {"err_style": "bars", "linestyle": ""}
                    aside = 0.4 * ((names.index(name) + 0.5) / len(names) - 0.5)
                    line = line.assign(_x=line["_x"] + aside)
                if y in THRESHOLDS:
                    line = _as_range(ax, line, THRESHOLDS[y].prefix, look["color"])
                    look |= {"estimator": "median", "errorbar": ("pi", 100)}
                seaborn.lineplot(line, **look)
            if shows_verdict:
                style.mark_doubts(ax, line["_x"], line["_y"], line["doubt"])
        for step in boundaries or ():
            style.mark_phase(ax, step)
        ax.set(title=in_words(col, value) if col else "", ylabel=_LABELS.get(y, symbol(y)))
        ax.set_xlabel(_LABELS.get(x, symbol(x)))
        _scale(ax, x, own["_x"], ticks, is_setting=not found.is_scatter)
    _scale_y(axes.flat[0], y, rows["_y"])
    for ax in figure.axes if words else []:
        ax.set_yticks(range(len(words)), words, parse_math=False)
        ax.set_ylim(len(words) - 0.5, -0.5)
    if found.is_scatter and hue and names == [""]:
        figure.colorbar(figure.axes[0].collections[0], ax=figure.axes, label=symbol(hue))
    band = "95% interval   (▼ ▲: past the last usable M)" if y in THRESHOLDS else None
    style.legend(figure, band or (None if found.is_scatter else "mean ± standard error over seeds"))
    return figure


def _places(values: pd.Series) -> tuple[pd.Series, list[str]]:
    """Numbers stay as they are. Values that no scale holds get a place each, and its label."""
    distinct = values.drop_duplicates().sort_values(na_position="first", key=in_order)
    if values.dtype.kind in "fi" and np.isfinite(distinct).all():
        positive = distinct[distinct > 0]
        if not (
            (distinct == 0).any() and len(distinct) <= 12 and positive.max() >= 8 * positive.min()
        ):
            return values, []
    labels = list(map(as_text, distinct))
    return values.map(lambda x: labels.index(as_text(x))).astype(int), labels


def _as_range(ax: Axes, line: pd.DataFrame, prefix: str, colour: Any) -> pd.DataFrame:
    """Three rows for each threshold, within the usable M: it, and the ends of its interval."""
    at, low, high, least, most = (line[prefix + name] for name in THRESHOLD_PARTS)
    low, high = low.fillna(at), high.fillna(at)
    for beyond, edge, arrow in [(low == 0, least, "v"), (np.isinf(high), most, "^")]:
        ax.plot(line["_x"][beyond], edge[beyond], arrow, color=colour, markersize=9)
    ends = [line.assign(_y=x.clip(least, most)) for x in (low, at, high)]
    return pd.concat(ends, ignore_index=True)


def _scale(ax: Axes, name: str, values: pd.Series, ticks: list[str], is_setting: bool) -> None:
    if ticks:
        slant = {"rotation": 25, "ha": "right"} if sum(map(len, ticks)) > 36 else {}
        ax.set_xticks(range(len(ticks)), ticks, parse_math=False, **slant)
        ax.set_xlim(-0.4, len(ticks) - 0.6)
    elif name == "step":
        style.step_axis(ax)
    elif is_setting:
        if 0 < 4 * values.min() <= values.max():
            ax.set_xscale("log")
        shown = sorted(set(values))[:: math.ceil(values.nunique() / 8)]
        ax.set_xticks(shown, [as_text(x) for x in shown])
        ax.minorticks_off()


def _scale_y(ax: Axes, name: str, values: pd.Series) -> None:
    if name.endswith("share"):
        ax.set_ylim(0, 1)
    elif name.endswith("skill") and values.dtype.kind == "f":
        ax.set_ylim(top=max(1, values.max()))
    elif name in THRESHOLDS or (values.dtype.kind == "f" and 0 < 30 * values.min() < values.max()):
        style.log_axis(ax)
