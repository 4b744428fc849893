"""A metric over a grid of two settings, such as the phase diagram of M by training step."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import EngFormatter, MaxNLocator

from tempdiv.analysis.measures import Measure
from tempdiv.plots import style
from tempdiv.plots.comparison import crossings_in, panels_of, places
from tempdiv.plots.page import Page, tick_at
from tempdiv.tables.axes import THRESHOLDS, measure_of
from tempdiv.tables.comparison import Comparison
from tempdiv.tables.labels import Labels

# With a white edge, black shows on every colour.
_OUTLINED: list[Any] = [withStroke(linewidth=2.2, foreground="white")]
_LEVEL: dict[str, Any] = {"color": "black", "linewidth": 1, "path_effects": _OUTLINED}


class _Scale(NamedTuple):
    """One axis of the grid: each row's place on it, and all the places, ascending.

    Values that are not numbers have `words`, one for each place.
    """

    name: str
    of_rows: pd.Series
    centres: np.ndarray
    words: list[str]

    @classmethod
    def of(cls, values: pd.Series) -> "_Scale":
        of_rows, words = places(values)
        return cls(str(values.name), of_rows, np.unique(of_rows).astype(float), words)

    @property
    def is_log(self) -> bool:
        """Whether the values are spaced more evenly by their ratios than by their differences."""
        if self.words or len(self.centres) < 3 or self.centres[0] <= 0:
            return False
        gaps, ratios = np.diff(self.centres), np.diff(np.log(self.centres))
        return ratios.std() / ratios.mean() < gaps.std() / gaps.mean()

    def scaled(self, values: Any) -> np.ndarray:
        return np.log(values) if self.is_log else np.asarray(values, float)

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.is_log else values

    @property
    def edges(self) -> np.ndarray:
        """Half way between neighbours, and as far again at each end."""
        at = self.scaled(self.centres)
        if len(at) > 1:
            padded = np.pad(at, 1, "reflect", reflect_type="odd")
        else:
            padded = at + np.arange(-1, 2)
        return self.unscaled((padded[1:] + padded[:-1]) / 2)


def heat_figure(
    found: Comparison, page: Page | None = None, labels: Labels | None = None, note: str = ""
) -> Figure:
    """Colour a grid by a mean over seeds. A cell is empty where there is no run.

    A line shows where the score or the share crosses ½, or the skill ¾. Over M and the step, that
    is the threshold.
    """
    page, labels = page or Page(), labels or Labels()
    x, y, heat = found.axes.x, found.axes.y, found.axes.value
    across, up = _Scale.of(found.rows[x]), _Scale.of(found.rows[y])
    rows = found.rows.assign(_x=across.of_rows, _y=up.of_rows, _heat=_values(found))
    panels = panels_of(rows, found.axes.col, labels)
    colours = {"cmap": "viridis", "norm": _norm(heat, rows["_heat"])}
    measure = measure_of(heat)
    if found.versus:
        reach = found.summary()["difference"].abs().max() or 1
        colours, measure = {"cmap": "coolwarm", "norm": Normalize(-reach, reach)}, None

    with page.drawing():
        figure, axes = page.panels(len(panels), bool(found.axes.col), sharey=True)
        for ax, (title, own) in zip(axes, panels, strict=True):
            means = own.groupby(["_y", "_x"])["_heat"].mean().unstack()
            means = means.reindex(index=up.centres, columns=across.centres).to_numpy(float)
            ax.pcolormesh(across.edges, up.edges, means, rasterized=True, **colours)
            if found.crossings is not None:
                _threshold_line(ax, crossings_in(found, own), x)
            elif measure and min(means.shape) > 1:
                _contour(ax, across, up, means, measure)
            _mark(ax, own, found)
            _label(ax, ax.xaxis, across, labels)
            _label(ax, ax.yaxis, up, labels)
            ax.set_title(title)
        style.label_edges(axes, labels.axis(x), labels.axis(y))
        bar = figure.colorbar(axes[0].collections[0], ax=axes, label=labels.value(found), pad=0.02)
        if measure:
            bar.ax.axhline(measure.level, label=style.level_label(measure), **_LEVEL)
        bar.ax.tick_params(labelsize=axes[0].get_yticklabels()[0].get_fontsize())
        style.legend(figure)
        return page.finish(figure, note)


def _values(comparison: Comparison) -> pd.Series:
    """A threshold beyond the M that were trained is coloured as the last of those."""
    rows, name = comparison.rows, comparison.axes.value
    if name not in THRESHOLDS:
        return comparison.values()
    least, most = (rows[THRESHOLDS[name].prefix + end] for end in ("least", "most"))
    return rows[name].clip(least, most)


def _norm(name: str, values: pd.Series) -> Normalize:
    if name.endswith(("score", "share", "skill")):
        return Normalize(min(0, max(values.min(), -1)), max(1, values.max()))
    least, most = values.min(), values.max()
    is_wide = least > 0 and 30 * least < most
    return LogNorm(least, most) if is_wide else Normalize(least, most)


def _threshold_line(ax: Axes, crossings: pd.DataFrame, x: str) -> None:
    """It has a gap wherever the threshold lies beyond the M that were trained."""
    found = crossings["threshold"].replace([0, np.inf], np.nan)
    steps = crossings["step"]
    ax.plot(*((steps, found) if x == "step" else (found, steps)), **_LEVEL)


def _contour(ax: Axes, across: _Scale, up: _Scale, means: np.ndarray, measure: Measure) -> None:
    """It is interpolated on each axis's own scale, as a threshold is in log M."""
    grid = across.scaled(across.centres), up.scaled(up.centres), np.ma.masked_invalid(means)
    for line in contour_generator(*grid).lines(measure.level):
        xs, ys = np.transpose(line)  # pyright: ignore[reportCallIssue, reportArgumentType]
        ax.plot(across.unscaled(xs), up.unscaled(ys), **_LEVEL)


def _mark(ax: Axes, rows: pd.DataFrame, comparison: Comparison) -> None:
    """The cells that have a doubtful run, and the thresholds that are only bounds."""
    drawn = len(ax.collections)
    if comparison.shows_verdict:
        cells = rows.dropna(subset="_heat").drop_duplicates(["_x", "_y", "doubt"])
        style.mark_doubts(
            ax, cells["_x"], cells["_y"], cells["doubt"], "black", "a cell with a run"
        )
    if comparison.axes.value in THRESHOLDS:
        for bound, marker, side in [(0, "v", "below"), (np.inf, "^", "above")]:
            own = rows[rows[comparison.axes.value] == bound]
            if len(own):
                ax.scatter(own["_x"], own["_y"], c="black", marker=marker, label=f"{side} every M")
    for marks in ax.collections[drawn:]:
        marks.set_path_effects(_OUTLINED)


def _label(ax: Axes, axis: Axis, scale: _Scale, labels: Labels) -> None:
    which = "x" if axis is ax.xaxis else "y"
    ax.set(**{f"{which}scale": "log" if scale.is_log else "linear"})
    if scale.name == "step" and not scale.is_log and len(scale.centres) > 1:
        axis.set_major_locator(MaxNLocator(4, integer=True))
        axis.set_major_formatter(EngFormatter(sep=""))
    elif scale.words:
        words = list(map(labels.entry, scale.words))
        slant = {"rotation": 25, "ha": "right"} if which == "x" else {}
        axis.set_ticks(scale.centres, words, parse_math=False, **slant)
    else:
        tick_at(axis, scale.centres)
    axis.set_ticks([], minor=True)
    ax.set(**{f"{which}lim": scale.edges[[0, -1]]})
