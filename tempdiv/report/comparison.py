"""Figures that set the runs of any folders against each other."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from tempdiv.errors import InputError
from tempdiv.plots.comparison import comparison_figure
from tempdiv.report.notes import annotated, concerns, excluded, notes
from tempdiv.report.writing import Drawing, Product, write
from tempdiv.sweeps.grid import FIGURES, Sweep
from tempdiv.tables import families
from tempdiv.tables import runs as tables
from tempdiv.tables.comparison import (
    THRESHOLDS,
    Axes,
    compare,
    described,
    gather,
    natural_axes,
    varied,
)

Folder = str | os.PathLike


def figure(
    *folders: Folder,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    exclude: Iterable[str] = (),
) -> Figure:
    """The figure of `tempdiv plot FOLDERS --x … --y … --hue … --col …`.

    Each is a setting or a metric, or `step`, `share`, `skill`, `threshold`, `skill_threshold`,
    `drift`, `run` or `folder`.
    """
    results, histories = _read(folders, exclude)
    return _one(results, histories, _axes(results, histories, x, y, hue, col))[0]()


def plot_comparison(
    folders: Sequence[Folder],
    names: Sequence[str | None],
    out: Path,
    exclude: Iterable[str],
    on_progress: Callable[[int, int], None],
) -> list[Path]:
    """Write the figure with these `names` on its axes or, given none, the `natural` ones."""
    results, histories = _read(folders, exclude)
    if not any(names):
        return write(out, list(natural(results, histories)), on_progress)
    axes = _axes(results, histories, *names)
    return write(out, [(str(axes), x) for x in _one(results, histories, axes)], on_progress)


def natural(results: pd.DataFrame, histories: pd.DataFrame) -> Iterator[tuple[str, Product]]:
    """Those of the figures along the varied settings that the runs can fill by now."""
    for axes in natural_axes(described(results)):
        with contextlib.suppress(InputError):
            yield from [(str(axes), x) for x in _one(results, histories, axes)]


def needs_own_figures(sweep: Sweep, runs: pd.DataFrame) -> bool:
    """Whether it chose no figures, and varies more than M and the rate of one kind of drift."""
    kinds = set(runs["nonstat"].dropna()) - {"none"}
    is_plain = len(kinds) <= 1 and set(varied(described(runs))) <= {"task_diversity", "drift"}
    return set(FIGURES) - {"collapse"} <= set(sweep.figures) and not is_plain


def _read(folders: Sequence[Folder], exclude: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not folders:
        raise InputError("There is nothing to draw: give one folder of runs, or several.")
    results = gather(tables.unaudited_results, folders)
    histories = gather(tables.histories, folders)
    if histories.empty:
        raise InputError("No run has an evaluation to draw: `tempdiv status` says why.")
    root = Path(folders[0] if len(folders) == 1 else "")
    results = tables.audited(results.copy(), root)
    return results.assign(excluded=excluded(results, list(exclude), root)), histories


def _axes(results: pd.DataFrame, histories: pd.DataFrame, *names: str | None) -> Axes:
    return Axes.named(described(pd.concat([results, histories], ignore_index=True)), *names)


def _one(
    results: pd.DataFrame, histories: pd.DataFrame, axes: Axes
) -> tuple[Drawing, pd.DataFrame]:
    kept, boundaries = results[~results["excluded"]], []
    if "step" in axes and not axes.has_threshold:
        final = [x for x in dict.fromkeys([*axes, "reading"]) if x in kept and x not in histories]
        kept = histories.merge(kept[["run", *final]], on="run")
        if "reading" not in axes:  # It is of a run's end, and is marked there alone.
            is_last = kept["step"] == kept.groupby("run")["step"].transform("max")
            kept["reading"] = kept["reading"].where(is_last)
        boundaries = families.boundaries(kept) if axes.x == "step" else []
    table = described(kept)
    absent = {*axes} - {*table, None, *THRESHOLDS}
    found = compare(table.reindex(columns=[*table, *absent]), axes)
    drawing = partial(comparison_figure, found, boundaries)
    if any(concerns(results).values()):
        drawing = partial(annotated, drawing, notes(results, {}))
    return drawing, found.summary()
