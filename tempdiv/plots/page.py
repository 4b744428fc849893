"""Laying a figure's panels out, on the screen or at an exact width on a page."""

import contextlib
import dataclasses
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from tempdiv.errors import InputError
from tempdiv.plots import style
from tempdiv.tables.words import as_text

# In points. A caption is usually set in 9, and no text here is under 7.
_IN_PRINT = {
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 7),
    **dict.fromkeys(["legend.fontsize", "legend.title_fontsize"], 7),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.columnspacing": 1.2,
}
_MOST_TICKS = 8
# In inches.
_MARGIN = 0.6
_NARROW_PANEL = 1.05
_LEAST_AXES = 0.6
_TALLEST = 9.0
# In ems.
_DIGIT = 0.64
_TICK_GAP = 1.0


@dataclasses.dataclass(frozen=True)
class Page:
    """Where a figure will stand: on the screen or, given a `width` in inches, in print."""

    width: float | None = None

    def drawing(self) -> contextlib.AbstractContextManager:
        """The sizes of text and lines, for all that is drawn within it."""
        return matplotlib.rc_context(_IN_PRINT if self.width else {})  # pyright: ignore[reportArgumentType]

    def panels(self, count: int, has_titles: bool, **sharing: Any) -> tuple[Figure, list[Axes]]:
        """A figure with this many panels, in as many rows as they need."""
        columns = count if count <= 4 else math.ceil(math.sqrt(count))
        if self.width:
            most = max(1, int((self.width - _MARGIN) / _NARROW_PANEL))
            columns = math.ceil(count / math.ceil(count / most))
        rows = math.ceil(count / columns)
        size = (3.4, 3.0) if has_titles else (5.6, 3.4)
        figure, axes = style.wrapped(count, columns, size, **sharing)
        if self.width:
            height = float(np.clip(0.6 * self.width / columns, 1.3, 2.6))
            title_room = 0.2 if has_titles else 0.0
            figure.set_size_inches(self.width, rows * (height + title_room) + 0.15)
            figure.set_dpi(300)
            for ax in axes:  # Ticks are made when drawn.
                ax.tick_params(labelsize=_IN_PRINT["xtick.labelsize"])
        return figure, axes

    def finish(self, figure: Figure, note: str = "") -> Figure:
        """Put a `note` above, make room for it and the legend, and refuse what does not fit."""
        if note:
            size = _IN_PRINT["legend.fontsize"] if self.width else "medium"
            figure.suptitle(note, fontsize=size, parse_math=False, wrap=True)
        if not self.width:
            return figure
        extras = [*figure.legends, *figure.texts]
        room = sum(artist.get_window_extent().height for artist in extras) / figure.dpi
        figure.set_figheight(figure.get_figheight() + room)
        with warnings.catch_warnings(action="ignore"):  # Of a layout that matplotlib cannot make.
            figure.draw_without_rendering()
            _wrap_labels(figure)
            figure.draw_without_rendering()
        if problem := _misfit(figure):
            raise InputError(
                f"--width {self.width:g} cannot hold this figure, as {problem}. Give a larger "
                "--width, or fewer panels, or shorter text with --label."
            )
        return figure


def room_for(ax: Axes, labels: Iterable[str]) -> int:
    """How many of these labels can stand side by side under a panel, with clear gaps."""
    columns = ax.get_gridspec().ncols  # pyright: ignore[reportOptionalMemberAccess]
    panel = (ax.figure.bbox.width / ax.figure.dpi - _MARGIN) / columns
    em = FontProperties(size=matplotlib.rcParams["xtick.labelsize"]).get_size_in_points() / 72
    return int(panel / (em * (_DIGIT * max(map(len, labels)) + _TICK_GAP)))


def tick_at(axis: Axis, values: Iterable[float]) -> None:
    """Label these values, or every second or third of them if they would be crowded."""
    at = sorted(set(values))
    labels = [as_text(float(value)) for value in at]
    room = room_for(axis.axes, labels) if axis is axis.axes.xaxis else _MOST_TICKS
    stride = math.ceil(len(at) / np.clip(room, 2, _MOST_TICKS))
    axis.set_ticks(at[::stride], labels[::stride])


def _wrap_labels(figure: Figure) -> None:
    """Break each title and axis label that is longer than its panel into lines."""
    for ax in figure.axes:
        for label, side in [(ax.title, 0), (ax.xaxis.label, 0), (ax.yaxis.label, 1)]:
            length = label.get_window_extent().size[side]
            room = 1.1 * ax.bbox.size[side]
            if length > room:
                letters = max(1, int(len(label.get_text()) * room / length))
                label.set_text(textwrap.fill(label.get_text(), letters, break_long_words=False))


def _misfit(figure: Figure) -> str | None:
    """What is wrong with the figure at its present size, if anything."""
    if figure.get_figheight() > _TALLEST:
        return f"it would be {figure.get_figheight():.0f} inches tall"
    inches = figure.dpi_scale_trans.inverted()
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    if min(min(ax.bbox.transformed(inches).size) for ax in panels) < _LEAST_AXES:
        return f"a panel would be under {_LEAST_AXES} inches"

    labels = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label)]
    for artist in [*labels, *figure.legends, *figure.texts]:
        box = artist.get_window_extent()
        is_inside = all(figure.bbox.padded(2).contains(*corner) for corner in box.corners())
        if box.width and not is_inside:
            return "some of its text would pass the edge"
    rows_of_text = [labels, *(_upright_ticks(ax) for ax in panels)]
    for texts in [*rows_of_text, *(ax.get_yticklabels() for ax in panels)]:
        boxes = [
            text.get_window_extent() for text in texts if text.get_text() and text.get_visible()
        ]
        if any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2)):
            return "some of its text would overlap"
    return None


def _upright_ticks(ax: Axes) -> list[Any]:
    """The boxes of slanted labels overlap even where their letters do not."""
    return [label for label in ax.get_xticklabels() if not label.get_rotation()]
