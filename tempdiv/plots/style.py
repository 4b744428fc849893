"""What all figures share. They are made without pyplot, so they need no display."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from tempdiv.analysis.measures import MEASURES, Measure
from tempdiv.plots.canvas import Canvas
from tempdiv.plots.ticks import Decades
from tempdiv.problems import Roles
from tempdiv.problems.base import label

# From Okabe and Ito's palette, which is safe for colour-blind readers.
DMMSE, RIDGE, MODEL, ALERT, GREY = "#009E73", "#0072B2", "#CC79A7", "#D55E00", "#999999"
POOL = "#E69F00"
_DOUBTS = {"between": ("between the references", "o"), "neither": ("like neither", "x")}
# For any series. It leaves out the green, which with tritanopia is hard to tell from the blue.
_PALETTE = [RIDGE, POOL, MODEL, "#000000", ALERT, "#56B4E9"]


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.4, 2.6), **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A figure, and its grid of axes, each of about `size` inches."""
    inches = max(size[0] * columns + 0.6, 6), size[1] * rows + 0.8
    figure = Canvas(inches, dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def wrapped(
    count: int, most_columns: int, size: tuple[float, float] = (3.4, 2.6), **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with this many panels, in as many rows as they need."""
    columns = min(count, most_columns) or 1
    figure, grid = panels(math.ceil(count / columns) or 1, columns, size, **sharing)
    for ax in grid.flat[count:]:
        ax.remove()
    return figure, figure.axes


def legend(figure: Figure, title: str | None = None, order: Sequence[str] = ()) -> None:
    """One legend below the figure, which reads along its rows. A $ stays a $.

    Each label is there once: those in `order` first, and the levels and the marks last.
    """
    found = {
        text: handle
        for ax in figure.axes
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    marks = {
        text: Line2D([], [], linestyle="", marker=marker, color="black", markerfacecolor="none")
        for words, marker in _DOUBTS.values()
        for text in found
        if text.endswith(words) and text not in order
    }
    levels = map(level_label, MEASURES)
    last = [text for text in [*levels, *marks] if text in found and text not in order]
    entries = [text for text in dict.fromkeys([*order, *found]) if text in found.keys() - last]
    entries += last
    handles = found | marks  # A mark has its series' colour, so the legend's is black.
    if title and not entries:
        figure.supxlabel(title, fontsize=matplotlib.rcParams["legend.fontsize"])
    for columns in range(min(len(entries), 6), 0, -1):  # As many as fit.
        look = {"loc": "outside lower center", "frameon": False, "title": title}
        # Matplotlib fills one column after another.
        texts = [text for column in range(columns) for text in entries[column::columns]]
        box = figure.legend([handles[text] for text in texts], texts, ncols=columns, **look)
        _as_plain_text([box.get_title(), *box.get_texts()])
        if columns == 1 or box.get_window_extent().width <= 0.98 * figure.bbox.width:
            break
        box.remove()
    texts = list(figure.texts)
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    _as_plain_text(texts)


def over_seeds(has_several: Any) -> str | None:
    """The caption of lines with bands. A single seed is no mean, and gets none."""
    return "mean ± standard error over seeds" if has_several else None


def _as_plain_text(texts: list[Any]) -> None:
    for text in texts:
        text.set(parse_math=False, usetex=False)


def label_edges(axes: Sequence[Axes], x: str, y: str) -> None:
    """Name the x axis under each column of panels, and the y axis beside each row."""
    columns = axes[0].get_gridspec().ncols  # pyright: ignore[reportOptionalMemberAccess]
    for i, ax in enumerate(axes):
        ends_column = i + columns >= len(axes)
        starts_row = i % columns == 0
        ax.set(xlabel=x if ends_column else "", ylabel=y if starts_row else "")


def distinct_looks(count: int) -> list[dict[str, Any]]:
    """Colours that colour-blind readers can tell apart. Once they repeat, the shapes change."""
    shapes = zip("osDP*", ["-", "--", ":", "-.", (0, (8, 2))], strict=True)
    looks = [
        {"color": colour, "marker": marker, "linestyle": dashes}
        for marker, dashes in shapes
        for colour in _PALETTE
    ]
    return list(itertools.islice(itertools.cycle(looks), count))


def ordered_colours(count: int) -> list[Any]:
    """From dark, for no drift, to light."""
    return list(matplotlib.colormaps["plasma"](np.linspace(0, 0.82, count)))


def band(ax: Axes, x: Any, mean: Any, error: Any, colour: Any, **line: Any) -> None:
    """A line, shaded ± `error`."""
    x, mean, error = (np.asarray(values, float) for values in (x, mean, error))
    line.setdefault("marker", "o" if len(x) == 1 else "")
    ax.plot(x, mean, color=colour, **line)
    ax.fill_between(x, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)


def mark_doubts(ax: Axes, x: Any, y: Any, doubts: Any, colour: Any, what: str = "a run") -> None:
    """Mark each point whose run reads "between" or "neither", which is its `doubt`.

    `colour` is that of their series, or a row of RGBA for each point.
    """
    x, y, doubts = np.asarray(x), np.asarray(y), np.asarray(doubts)
    colours = np.broadcast_to(to_rgba_array(colour), (len(x), 4))
    # A mark is larger than a point, which has the same colour and may lie under it.
    size = (1.6 * matplotlib.rcParams["lines.markersize"]) ** 2
    for doubt, (words, marker) in _DOUBTS.items():
        if (own := doubts == doubt).any():
            look: dict[str, Any] = {"s": size, "linewidths": 0.8, "zorder": 3, "clip_on": False}
            if marker == "o":
                look |= {"facecolors": "none", "edgecolors": colours[own]}
            else:
                look["color"] = colours[own]
            ax.scatter(x[own], y[own], marker=marker, label=f"{what} {words}", **look)


def level_label(measure: Measure) -> str:
    return f"{measure.name} = {measure.level:g}"


def mark_level(ax: Axes, measure: Measure, is_upright: bool = False) -> None:
    """The line that the measure must pass."""
    line = ax.axvline if is_upright else ax.axhline
    look = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 0}
    line(measure.level, label=level_label(measure), **look)


def mark_ceiling(ax: Axes, skills: Any) -> None:
    """The exact memoriser's skill, as a series by M: no model gets more by memorising alone."""
    if skills.notna().any():
        look = {"color": DMMSE, "linewidth": 1.2, "linestyle": ":", "zorder": 1}
        # With few tasks it is far below 0, and would leave no room for the models' curves.
        ax.add_artist(Line2D(skills.index, skills, label="the exact memoriser", **look))


def mark_phase(ax: Axes, step: int) -> None:
    ax.axvline(step, color=GREY, linewidth=1, linestyle=":", label="a new phase", zorder=0)


def step_axis(ax: Axes, labelled: bool = True) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if labelled:
        ax.set_xlabel("training step")


def log_axis(ax: Axes) -> None:
    """A logarithmic y axis, labelled in plain decimals."""
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(Decades())
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def diversity_label(diversity: float) -> str:
    return "∞" if math.isinf(diversity) else f"{diversity:.0f}"


def diversity_axis(ax: Axes, diversities: Sequence[float]) -> None:
    ax.set_xscale("log", base=2)
    shown = diversities[:: math.ceil(len(diversities) / 7)]
    ax.set_xticks(shown, [diversity_label(x) for x in shown])
    ax.set_xlabel("task diversity M")


def references(roles: Roles) -> list[tuple[str, str, str]]:
    """The name, label and colour of the memorising reference, and then of the generalising one."""
    return [(name, label(name), colour) for name, colour in zip(roles, [DMMSE, RIDGE], strict=True)]
