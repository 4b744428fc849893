"""The figure that a user asks for, of the runs of any folders."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from tempdiv._common.given import as_path, as_paths
from tempdiv.config.values import blaming, within
from tempdiv.errors import InputError
from tempdiv.plots.comparison import comparison_figure
from tempdiv.plots.heat import heat_figure
from tempdiv.plots.notes import concerns, notes
from tempdiv.plots.output import Drawing, Named, file_name, write
from tempdiv.plots.page import Page
from tempdiv.store.csv_files import write_text
from tempdiv.tables.axes import Axes, natural_axes
from tempdiv.tables.choosing import Choice, as_words
from tempdiv.tables.comparison import Comparison, compare
from tempdiv.tables.controls import Versus
from tempdiv.tables.labels import Given, Labels
from tempdiv.tables.latex import as_latex
from tempdiv.tables.reading import ROWS_FOR_FIGURES, Folder, audited, read
from tempdiv.tables.runs import Runs, boundaries
from tempdiv.tables.screening import Names


@dataclasses.dataclass(frozen=True)
class Request:
    """What a user asks of one figure. The fields are the arguments of `figure`."""

    x: str | None = None
    y: str | None = None
    hue: str | None = None
    col: str | None = None
    heat: str | None = None
    width: float | str | None = None
    label: Given = None
    latex: bool = False
    versus: Choice = None

    def comparison(self, runs: Runs) -> Comparison:
        versus = Versus.named(runs, self.versus) if self.versus else None
        names = self.x, self.y, self.hue, self.col, self.heat
        axes = Axes.named(runs, *names, compared=versus.column if versus else None)
        return compare(runs, axes, versus)

    def name(self, axes: Axes) -> str:
        """That of the figure's files."""
        controls = [f"versus_{word}" for word in as_words(self.versus)]
        return file_name([str(axes), *controls])

    def page(self) -> Page:
        if self.width is None:
            return Page()
        with blaming("--width", self.width):
            return Page(within(self.width, 0.5, 50))


def figure(
    *folders: Folder,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    exclude: Names = (),
    heat: str | None = None,
    width: float | None = None,
    label: Given = None,
    latex: Folder | bool = False,
    where: Choice = None,
    versus: Choice = None,
) -> Figure:
    """Draw the runs of some folders in one figure, as `tempdiv plot` does with the same flags.

    Each axis is a setting or a metric, or `step`, `score`, `skill`, `share`, `threshold`,
    `skill_threshold`, `share_threshold`, `drift`, `run` or `folder`.

    Args:
        *folders: Folders of runs or sweeps.
        x: The horizontal axis. By default it is the step or, with `heat`, M. With `versus` it is M
            if that varies, and otherwise the setting that is compared.
        y: The vertical axis. By default it is the score or, with `heat`, the step.
        hue: There is a line for each value of this.
        col: There is a panel for each value of this.
        exclude: Runs or cells to leave out, by their folders, or "flagged".
        heat: Colour a grid of `x` by `y` by the mean of this, in place of drawing lines.
        width: The exact width in inches, for print. Text is then set in 7 and 8 points.
        label: New texts for axes and for entries of the legend, by their names, such as
            `{"M": "number of tasks", "R = 100": "fast drift"}`.
        latex: A file to write the figure's table to, with booktabs. True writes it where
            `tempdiv plot --latex` does.
        where: Draw only the runs with these settings, such as `{"M": [4, 16], "R": 100}`, or
            `"R=100"`.
        versus: The setting of the controls, such as `{"R": 1}` or `"R=1"`. Each other
            configuration is drawn as its difference from the control that is otherwise the same,
            with the 95% interval over seeds that the two share.

    Returns:
        A matplotlib figure. Its `savefig` embeds TrueType fonts.

    Example:
        >>> figure = tempdiv.figure("runs/grid", x="M", y="score", hue="drift")
        >>> figure.savefig("score.pdf")
    """
    request = Request(x, y, hue, col, heat, width, label, bool(latex), versus)
    runs = _read(folders, exclude, where)
    drawing, tables = _products(runs, request.comparison(runs), request)
    drawn = drawing()
    if latex is True:
        write(usual_folder(folders, where), tables[-1:])
    elif latex:
        write_text(str(tables[-1][1]), as_path(latex))
    return drawn


def products_asked(
    folders: Sequence[Folder], request: Request, exclude: Names, where: Choice
) -> list[Named]:
    """The figure that is asked for or, if the `request` is empty, the `natural` ones."""
    runs = _read(folders, exclude, where)
    if request == Request():
        return [named for named, _ in natural(runs)]
    comparison = request.comparison(runs)
    drawing, tables = _products(runs, comparison, request)
    if request.width is not None:  # A figure that does not fit is refused before any file is made.
        drawing()
    return [(request.name(comparison.axes), drawing), *tables]


def usual_folder(folders: Sequence[Folder], where: Choice = None) -> Path:
    """Where the figures of these folders go, unless a user says.

    Those of some of the runs have a folder of their own, and so replace none of all the runs.
    """
    first, *others = as_paths(folders)
    return (Path() if others else first) / "figures" / file_name(as_words(where))


def natural(runs: Runs) -> Iterator[tuple[Named, str]]:
    """Those of the figures along the varied settings that the runs can fill, with captions."""
    for axes in natural_axes(runs):
        with contextlib.suppress(InputError):
            comparison = compare(runs, axes)
            drawing, tables = _products(runs, comparison, Request())
            for named in [(str(axes), drawing), *tables]:
                yield named, Labels().caption(comparison)


def _read(folders: Sequence[Folder], exclude: Names, where: Choice) -> Runs:
    runs = read(folders, exclude, where, ROWS_FOR_FIGURES)
    if runs.measured.empty:
        raise InputError("No run has an evaluation to draw: `tempdiv status` says why.")
    return audited(runs)


def _products(runs: Runs, comparison: Comparison, request: Request) -> tuple[Drawing, list[Named]]:
    """The figure; and its numbers, followed by the same in LaTeX if that is asked for."""
    axes = comparison.axes
    labels = Labels.of(comparison, request.label)
    unpaired = {"with no pair": comparison.unpaired}
    is_partial = any((concerns(runs) | unpaired).values())
    note = notes(runs, {}, unpaired)[-1] if is_partial else ""
    if axes.heat:
        drawing = partial(heat_figure, comparison, request.page(), labels, note)
    else:
        phases = boundaries(runs.where(excluded=False).histories()) if axes.x == "step" else []
        drawing = partial(comparison_figure, comparison, phases, request.page(), labels, note)
    tables: list[Named] = [(request.name(axes), comparison.summary())]
    if request.latex:
        tables.append((request.name(axes), as_latex(comparison, labels)))
    return drawing, tables
