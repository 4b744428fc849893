"""One figure of any runs, along any settings or metrics."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempdiv._common.statistics import margin
from tempdiv._common.text import rounded
from tempdiv.analysis.measures import SCORE
from tempdiv.plots import style
from tempdiv.plots.page import Page, room_for, tick_at
from tempdiv.tables.axes import THRESHOLDS, measure_of
from tempdiv.tables.comparison import Comparison
from tempdiv.tables.labels import Labels
from tempdiv.tables.thresholds import THRESHOLD_PARTS
from tempdiv.tables.words import as_text, in_order, in_words

# The crossings of more lines would hide each other.
_MOST_MARKED = 4
# More arrows along one line would hide it.
_MOST_ARROWS = 16


def comparison_figure(
    found: Comparison,
    boundaries: list[int] | None = None,
    page: Page | None = None,
    labels: Labels | None = None,
    note: str = "",
) -> Figure:
    """Lines with bands over seeds or, against a metric, a point for each run.

    A new phase is marked at each of the `boundaries`, and the `note` stands above the figure.
    """
    page, labels = page or Page(), labels or Labels()
    x, y, hue, col, _ = found.axes
    across, x_words = places(found.rows[x])
    if found.rows[y].dtype.kind == "O":
        up, y_words = places(found.rows[y])
    else:
        up, y_words = found.rows[y], []
    rows = found.rows.assign(_x=across, _y=found.values() if found.versus else up)
    panels = panels_of(rows, col, labels)
    looks = _looks(found, labels)

    with page.drawing():
        figure, axes = page.panels(len(panels), bool(col), sharey=True)
        for ax, (title, own) in zip(axes, panels, strict=True):
            for name, series in own.groupby("series", sort=False):
                rank = list(looks).index(str(name)) / len(looks)
                _draw(ax, series, found, looks[str(name)], rank)
            for step in boundaries or ():
                style.mark_phase(ax, step)
            _mark_levels(ax, found)
            if found.crossings is not None and len(looks) <= _MOST_MARKED:
                _mark_crossings(ax, crossings_in(found, own), own[[x, "_x"]], looks)
            if "_ceiling" in own:
                style.mark_ceiling(ax, own.groupby("_x")["_ceiling"].mean())
            ax.set_title(title)
            if x_words:
                _name_places(ax, list(map(labels.entry, x_words)))
            elif x == "step":
                style.step_axis(ax, labelled=False)
            elif not found.is_scatter:
                _scale_x(ax, own["_x"])
            if y_words:
                ax.set_yticks(range(len(y_words)), map(labels.entry, y_words), parse_math=False)
                ax.set_ylim(len(y_words) - 0.5, -0.5)
        if not y_words and not found.versus:
            _scale_y(axes[0], y, rows["_y"])
        style.label_edges(axes, labels.axis(x), labels.value(found))
        if found.is_scatter and hue and list(looks) == [""]:
            figure.colorbar(axes[0].collections[0], ax=axes, label=labels.axis(hue))
        style.legend(figure, _bands(found), [look["label"] for look in looks.values()])
        return page.finish(figure, note)


def panels_of(
    rows: pd.DataFrame, col: str | None, labels: Labels
) -> list[tuple[str, pd.DataFrame]]:
    """The title and the rows of each panel, in order."""
    if col is None:
        return [("", rows)]
    ordered = rows.sort_values(col, key=in_order, kind="stable", na_position="first")
    panels = ordered.groupby(col, dropna=False, sort=False)
    return [(labels.entry(in_words(col, value)), own) for value, own in panels]


def crossings_in(found: Comparison, panel: pd.DataFrame) -> pd.DataFrame:
    """Those of a comparison's `crossings` that belong to the panel with these rows."""
    assert found.crossings is not None
    if (col := found.axes.col) is None:
        return found.crossings
    return found.crossings[found.crossings[col].map(as_text) == as_text(panel[col].iloc[0])]


def _mark_crossings(
    ax: Axes, crossings: pd.DataFrame, axis: pd.DataFrame, looks: dict[str, dict[str, Any]]
) -> None:
    """Each with its value, and its 95% interval shaded. `axis` has values and their places."""
    pairs = np.unique(axis.to_numpy(float), axis=0)
    values, spots = pairs[(pairs[:, 0] > 0) & np.isfinite(pairs[:, 0])].T
    for row in crossings[crossings["threshold"].between(0, np.inf, "neither")].to_dict("records"):
        ends = np.clip([row["threshold"], row["low"], row["high"]], values.min(), values.max())
        if not np.array_equal(values, spots):
            ends = np.interp(np.log(ends), np.log(values), spots)
        at, low, high = ends
        colour = looks[row["series"]]["color"]
        if not np.isnan(low):
            ax.axvspan(low, high, color=colour, alpha=0.12, linewidth=0)
        arrow = {"arrowstyle": "-", "color": colour, "linestyle": ":"}
        text = str(rounded(row["threshold"]))
        ax.annotate(
            text, (at, SCORE.level), (at, 0.93), color=colour, ha="center", arrowprops=arrow
        )


def places(values: pd.Series) -> tuple[pd.Series, list[str]]:
    """Numbers stay as they are. Values that no scale holds get a place each, and its label."""
    distinct = values.drop_duplicates().sort_values(na_position="first", key=in_order)
    if values.dtype.kind in "fi" and np.isfinite(distinct).all():
        positive = distinct[distinct > 0]
        spans_decades = len(distinct) <= 12 and positive.max() >= 8 * positive.min()
        if not ((distinct == 0).any() and spans_decades):
            return values, []
    words = list(map(as_text, distinct))
    return values.map(lambda value: words.index(as_text(value))).astype(int), words


def _looks(comparison: Comparison, labels: Labels) -> dict[str, dict[str, Any]]:
    """For each series, its colour, dashes, marker and entry in the legend."""
    hue = comparison.axes.hue
    rows = comparison.rows
    names = list(dict.fromkeys(rows["series"]))
    is_ordered = hue and rows[hue].dtype.kind in "fi" and len(names) == rows[hue].nunique(False)
    looks = style.distinct_looks(len(names))
    if is_ordered:
        looks = [looks[0] | {"color": colour} for colour in style.ordered_colours(len(names))]
    texts = map(labels.entry, names)
    # A legend leaves out a label that starts with an underscore.
    texts = [f" {text}" if text.startswith("_") else text for text in texts]
    return {
        name: look | {"label": text} for name, look, text in zip(names, looks, texts, strict=True)
    }


def _draw(
    ax: Axes, series: pd.DataFrame, comparison: Comparison, look: dict[str, Any], rank: float
) -> None:
    """One series in one panel. Its `rank`, from 0 to 1, sets it aside from others at one place."""
    import seaborn  # It takes a second, which only these figures should cost.

    x, y, hue, _, _ = comparison.axes
    look = look | {"x": "_x", "y": "_y", "ax": ax, "legend": False}
    colour = look["color"]
    if comparison.is_scatter and hue and not look["label"]:
        least, most = comparison.rows[hue].agg(["min", "max"])
        points = ax.scatter(series["_x"], series["_y"], c=series[hue], vmin=least, vmax=most)
        colour = points.to_rgba(series[hue].to_numpy(float))
    elif comparison.is_scatter:
        del look["linestyle"]
        seaborn.scatterplot(series, **look)
    else:
        look |= {"markeredgewidth": 0, "errorbar": _interval if comparison.versus else "se"}
        if x == "step" and series[x].nunique() > 1:
            look["marker"] = ""
        elif comparison.versus or series[x].nunique() == 1:
            look |= {"err_style": "bars", "err_kws": {"capsize": 3} if comparison.versus else {}}
        if series[x].dtype.kind == "O":
            look |= {"err_style": "bars", "linestyle": ""}
            middle = rank + 0.5 / comparison.rows["series"].nunique()
            series = series.assign(_x=series["_x"] + 0.4 * (middle - 0.5))
        if y in THRESHOLDS:
            series = _as_range(ax, series, THRESHOLDS[y].prefix, colour)
            look |= {"estimator": "median", "errorbar": ("pi", 100)}
        seaborn.lineplot(series, **look)
    if comparison.shows_verdict:
        style.mark_doubts(ax, series["_x"], series["_y"], series["doubt"], colour)


def _interval(differences: pd.Series) -> tuple[float, float]:
    half = margin(differences.to_numpy())
    return differences.mean() - half, differences.mean() + half


def _mark_levels(ax: Axes, comparison: Comparison) -> None:
    """The lines that the figure's claim is about: no difference, or those of the verdict."""
    if comparison.versus:
        ax.axhline(0, color=style.GREY, linewidth=1, zorder=0)
        return
    for name, is_upright in [(comparison.axes.y, False), (comparison.axes.x, True)]:
        if measure := measure_of(name):
            style.mark_level(ax, measure, is_upright)


def _as_range(ax: Axes, line: pd.DataFrame, prefix: str, colour: Any) -> pd.DataFrame:
    """Three rows for each threshold, within the range of M: it, and the ends of its interval."""
    at, low, high, least, most = (line[prefix + name] for name in THRESHOLD_PARTS)
    low, high = low.fillna(at), high.fillna(at)
    size = 1.5 * matplotlib.rcParams["lines.markersize"]
    spacing = 1 + len(line) // _MOST_ARROWS
    for beyond, edge, arrow in [(low == 0, least, "v"), (np.isinf(high), most, "^")]:
        xs, ys = line["_x"][beyond], edge[beyond]
        ax.plot(xs, ys, arrow, color=colour, markersize=size, markevery=spacing)
    ends = [line.assign(_y=threshold.clip(least, most)) for threshold in (low, at, high)]
    return pd.concat(ends, ignore_index=True)


def _bands(comparison: Comparison) -> str | None:
    """What the bands mean."""
    has_spread = comparison.has_spread()
    if comparison.axes.y in THRESHOLDS:
        return ("95% interval   " if has_spread else "") + "(▼ ▲: beyond the M that were trained)"
    if comparison.versus:
        return "mean over seeds, with its paired 95% interval" if has_spread else None
    return style.over_seeds(has_spread)


def _name_places(ax: Axes, words: list[str]) -> None:
    is_crowded = len(words) > room_for(ax, words)
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(len(words)), words, parse_math=False, **slant)
    ax.set_xlim(-0.4, len(words) - 0.6)


def _scale_x(ax: Axes, values: pd.Series) -> None:
    """For a setting, with ticks at the values that were trained."""
    spans_fourfold = values.min() > 0 and 4 * values.min() <= values.max()
    if spans_fourfold:
        ax.set_xscale("log")
    tick_at(ax.xaxis, values)
    ax.minorticks_off()


def _scale_y(ax: Axes, name: str, values: pd.Series) -> None:
    if name.endswith(("score", "share")):
        ax.set_ylim(0, 1)
    elif name.endswith("skill"):
        ax.set_ylim(min(0, ax.get_ylim()[0]), max(1, values.max()))
    elif name in THRESHOLDS or (values.dtype.kind == "f" and _is_wide(values)):
        style.log_axis(ax)


def _is_wide(values: pd.Series) -> bool:
    """Whether they are all positive, and span more than a factor of 30."""
    return values.min() > 0 and 30 * values.min() < values.max()
