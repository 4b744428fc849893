"""The curves over training of one configuration, or of each family over M and one drift."""

import contextlib
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import pandas as pd
from matplotlib.figure import Figure

from tempdiv.config.build import build
from tempdiv.errors import InputError
from tempdiv.instruments.running import measure
from tempdiv.plots import style
from tempdiv.plots.attention import attention_figure, head_columns, heads_figure
from tempdiv.plots.comparison import comparison_figure
from tempdiv.plots.output import Named
from tempdiv.predictors import offers_attention
from tempdiv.store import checkpoint, header
from tempdiv.store.configuring import configure
from tempdiv.store.folder import RunFolder
from tempdiv.studies import families
from tempdiv.studies.families import Asked, Family
from tempdiv.studies.tracking import FIGURES
from tempdiv.studies.tracking.figures import View, experiment_figure, tracking_figure, tracking_grid
from tempdiv.studies.tracking.histograms import Track, histograms_figure
from tempdiv.tables.axes import Axes
from tempdiv.tables.comparison import compare
from tempdiv.tables.runs import Runs, boundaries


def report(runs: Runs, asked: Asked) -> Iterator[Family]:
    for name in runs["experiment"].dropna().unique():
        seeds = runs.independent().where(experiment=name)
        if len(rows := families.averaged(seeds).histories()):
            yield Family(name, {}, seeds, [("distances", partial(experiment_figure, rows))])

    figures = asked.among(FIGURES, by_default=families.is_plain(runs))
    is_one_cell = asked.figures is None and len(list(runs.group())) == 1
    for kind, context, family in families.by_drift(runs) if figures else ():
        rows = families.averaged(family).histories("rate")
        if len(rows) and is_one_cell:
            yield Family(kind, context, family, _of_one_cell(family, rows, kind))
        elif len(rows):
            yield Family(kind, context, family, _of_family(family, rows, kind, figures, asked))


def _of_family(
    family: Runs, rows: pd.DataFrame, kind: str, figures: list[str], asked: Asked
) -> Iterator[Named]:
    yield from families.summary_file(family)
    if "tracking" in figures:
        yield from _over_training(family, hue="drift", col="task_diversity")
        diversities = sorted(set(rows["task_diversity"]))
        usual = configure(asked.preset).num_tasks
        focus = usual if usual in diversities else diversities[len(diversities) // 2]
        focused = rows[rows["task_diversity"] == focus]
        yield "tracking", partial(tracking_figure, focused, kind, _views(rows))
        if len(diversities) > 1:
            for view in _views(rows):
                yield f"tracking-{view}", partial(tracking_grid, rows, kind, view)
    if "histograms" in figures:
        for _, same in rows.groupby("task_diversity"):
            label = style.diversity_label(same["task_diversity"].iloc[0]).replace("∞", "inf")
            if tracks := _tracks(family.root, same, kind):
                yield f"histograms-M{label}", partial(histograms_figure, tracks)


def _of_one_cell(cell: Runs, rows: pd.DataFrame, kind: str) -> Iterator[Named]:
    root = cell.root
    yield from _over_training(cell)
    yield "distances", partial(tracking_figure, rows, kind, ["id", "ood"])
    if "energy" in _views(rows):
        yield "energy", partial(tracking_figure, rows, kind, ["energy"])
    if tracks := _tracks(root, rows, kind):
        yield "prior", partial(histograms_figure, tracks)
    yield from _attention(RunFolder(root / rows.sort_values("seed")["run"].iloc[0]))
    for name in head_columns(rows):
        yield name, partial(heads_figure, rows, name)


def _over_training(runs: Runs, hue: str | None = None, col: str | None = None) -> Iterator[Named]:
    phases = boundaries(runs.where(excluded=False).histories())
    for name in ("score", "skill"):
        with contextlib.suppress(InputError):  # Runs of an earlier release have neither.
            found = compare(runs, Axes("step", name, hue, col))
            yield name, partial(comparison_figure, found, phases)


def _views(rows: pd.DataFrame) -> list[View]:
    has_energy = "energy_to_prior" in rows and rows["energy_to_prior"].notna().any()
    return ["id", "ood", "energy"] if has_energy else ["id", "ood"]


def _tracks(root: Path, rows: pd.DataFrame, kind: str) -> list[Track]:
    """For D = 1, the first seed of each rate of drift."""
    tracks = []
    for _, cell in rows[rows["task_dim"] == 1].groupby("rate"):
        first = cell.sort_values("seed").iloc[0]
        folder = RunFolder(root / first["run"])
        if snapshots := list(folder.snapshots()):
            title = f"{families.rate_label(kind, first['rate'])}, seed {first['seed']}"
            dense = record.given().get("pmc_window", ()) if (record := folder.config()) else ()
            window = (dense[0], dense[1]) if len(dense) == 3 else None
            tracks.append(Track(title, snapshots, cell[cell["run"] == first["run"]], window))
    return tracks


def _attention(folder: RunFolder) -> Iterator[Named]:
    """Of a run's newest checkpoint, which is computed on only if it has changed."""
    try:
        saved, _ = header.read(folder.checkpoint)
        if saved.config is None:
            return
        model = eqx.filter_eval_shape(build(saved.config).make_model, jax.random.key(0))
    except InputError as error:
        logging.getLogger("tempdiv").warning(f"Attention is not drawn. {error}")
        return
    if offers_attention(model):
        yield "attention", partial(_draw_attention, folder.checkpoint.resolve(), saved.checksum)


def _draw_attention(path: Path, checksum: str) -> Figure:
    run = checkpoint.load(path)
    patterns = measure(run, "attention", seed=run.seed)
    title = f"Attention on new tasks after {run.step:,} steps, seed {run.seed}"
    return attention_figure(patterns, title)
