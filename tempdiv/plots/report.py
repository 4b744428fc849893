"""Every figure and table that a folder supports: what `tempdiv plot` writes."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tempdiv.errors import InputError, suggest
from tempdiv.plots import style
from tempdiv.plots.instability import instability_figure
from tempdiv.plots.priors import Track, histograms_figure
from tempdiv.plots.shift import positions_figure, selection_figure, shift_figure, tasks_figure
from tempdiv.plots.tracking import View, tracking_figure, tracking_grid
from tempdiv.plots.transition import threshold_figure, transition_figure
from tempdiv.runs import files
from tempdiv.runs.folder import RunFolder
from tempdiv.runs.layers import configure
from tempdiv.sweeps import shifts, tables
from tempdiv.sweeps.folder import find_runs, registered
from tempdiv.sweeps.grid import Sweep

Products = Iterator[tuple[str, Figure | pd.DataFrame | None]]
Families = Iterator[tuple[str, dict[str, Any], pd.DataFrame, Products]]

_SUMMARY = [
    f"{side}_{name}"
    for side in ("id", "ood")
    for name in ("mse", "delta_dmmse", "delta_ridge", "ridge_share")
]


def plot(
    root: str | os.PathLike, out: str | os.PathLike | None = None, exclude: Iterable[str] = ()
) -> list[Path]:
    """Draw a run, its seeds, or the sweeps in a folder, finished or not. Returns the files.

    `exclude` names runs or cells by their folders within `root`; "flagged" stands for every seed
    that spiked or drifted. Each figure says how many of its runs were left out.
    """
    root, out = Path(root), Path(out) if out else Path(root, "figures")
    written = [
        path
        for source in sorted(root.glob("posteriors/*.csv"))
        for name, figure in _of_posteriors(source)
        for path in _write(out / name, figure)
    ]
    if written and not registered(root):
        return written

    results, histories, errors = tables.results(root), tables.histories(root), shifts.shifts(root)
    if histories.empty:
        raise InputError(f"No run in {root} has been measured yet: wait for a first evaluation.")
    results["excluded"] = _excluded(results, list(exclude))
    written += _write(out / "results", results) + _write(out / "histories", histories)
    written += _write(out / "shifts", None if errors.empty else errors)

    sweeps = registered(root)
    is_one_cell = not sweeps and len(tables.cells(results)) == 1
    for sweep in sweeps or [Sweep(name="runs", preset="small", runs=find_runs(root))]:
        runs = results[results["run"].isin(list(sweep.runs))]
        if sweep.best_of:
            runs = tables.best_rates(runs).assign(learning_rate=np.nan)
        for kind, context, family, products in itertools.chain(
            _by_drift(root, sweep, runs, histories, is_one_cell), _by_shift(sweep, runs, errors)
        ):
            prefix = "" if is_one_cell else _prefix(sweep.name, kind, context)
            for name, product in products:
                if isinstance(product, Figure):
                    _annotate(product, family, context)
                written += _write(out / f"{prefix}{name}", product)
    return written


def _by_drift(
    root: Path, sweep: Sweep, runs: pd.DataFrame, histories: pd.DataFrame, is_one_cell: bool
) -> Families:
    if set(sweep.figures) <= {"shift", "positions", "tasks"}:
        return
    for kind, context, family in tables.families(runs):
        kept = family[~family["excluded"]]
        rows = histories.merge(kept[["run", "drift"]], on="run")
        if len(rows) and is_one_cell:
            yield kind, context, family, _of_one_cell(root, rows, kind)
        elif len(rows):
            yield kind, context, family, _of_family(root, sweep, kept, rows, kind)


def _by_shift(sweep: Sweep, runs: pd.DataFrame, errors: pd.DataFrame) -> Families:
    for axis, context, family in shifts.families(runs):
        kept = family[~family["excluded"] & family["run"].isin(errors["run"])]
        if len(kept):
            yield axis, context, family, _of_shifts(sweep, kept, errors, axis)


def _of_shifts(sweep: Sweep, family: pd.DataFrame, errors: pd.DataFrame, axis: str) -> Products:
    errors = errors.merge(family[["run", "level", "reweight", "task_diversity"]], on="run")
    yield "errors", shifts.summary(errors).rename(columns={"level": axis})
    if "shift" in sweep.figures and errors["shift"].nunique() > 1:
        yield "shift", shift_figure(errors, axis)
    if "positions" in sweep.figures:
        yield "positions", positions_figure(errors, axis)
    if "tasks" in sweep.figures and family["task_diversity"].nunique() > 1:
        yield "tasks", tasks_figure(errors, family, axis)


def _of_posteriors(source: Path) -> Products:
    for axis, context, family in shifts.families(pd.read_csv(source)):
        yield _prefix(source.stem, axis, context) + "posterior", selection_figure(family, axis)


def _of_one_cell(root: Path, rows: pd.DataFrame, kind: str) -> Products:
    yield "distances", tracking_figure(rows, kind, ["id", "ood"])
    if "energy" in _views(rows):
        yield "energy", tracking_figure(rows, kind, ["energy"])
    yield "prior", _histograms(root, rows, kind)


def _of_family(
    root: Path, sweep: Sweep, family: pd.DataFrame, rows: pd.DataFrame, kind: str
) -> Products:
    done = family[family["state"] == "done"]
    if len(done):
        yield "summary", tables.summary(family, [*_SUMMARY, "energy_to_tasks", "energy_to_prior"])
    finite = done[np.isfinite(done["task_diversity"]) & (done["process"] == "regression")]
    if finite["task_diversity"].nunique() > 1:
        if "transition" in sweep.figures:
            yield "transition", transition_figure(family, kind)
        if "threshold" in sweep.figures:
            yield "threshold", threshold_figure(family, kind)
            yield "threshold", tables.thresholds(family)
    if "instability" in sweep.figures:
        yield "instability", instability_figure(family, rows, kind)
    if "tracking" in sweep.figures:
        diversities = sorted(set(rows["task_diversity"]))
        usual = configure(sweep.preset).num_tasks
        focus = usual if usual in diversities else diversities[len(diversities) // 2]
        yield "tracking", tracking_figure(rows[rows["task_diversity"] == focus], kind, _views(rows))
        for view in _views(rows) if len(diversities) > 1 else []:
            yield f"tracking-{view}", tracking_grid(rows, kind, view)
    if "histograms" in sweep.figures:
        for _, same in rows.groupby("task_diversity"):
            label = style.diversity_label(same["task_diversity"].iloc[0]).replace("∞", "inf")
            yield f"histograms-M{label}", _histograms(root, same, kind)


def _views(rows: pd.DataFrame) -> list[View]:
    has_energy = "energy_to_prior" in rows and rows["energy_to_prior"].notna().any()
    return ["id", "ood", "energy"] if has_energy else ["id", "ood"]


def _histograms(root: Path, rows: pd.DataFrame, kind: str) -> Figure | None:
    """For D = 1, the first seed of each rate of drift."""
    tracks = []
    for _, cell in rows[rows["task_dim"] == 1].groupby("drift"):
        first = cell.sort_values("seed").iloc[0]
        folder = RunFolder(root / first["run"])
        config, snapshots = folder.config(), list(folder.snapshots())
        if config and snapshots:
            title = f"{style.drift_label(kind, first['drift'])}, seed {first['seed']}"
            window = config.pmc_window and config.pmc_window[:2]
            tracks.append(Track(title, snapshots, cell[cell["run"] == first["run"]], window))
    return histograms_figure(tracks) if tracks else None


def _excluded(results: pd.DataFrame, names: list[str]) -> pd.Series:
    excluded = pd.Series(False, results.index)
    for name in names:
        matches = pd.Series([PurePath(run).is_relative_to(name) for run in results["run"]])
        if name.lower() != "flagged" and not matches.any():
            hint = suggest(name, [*results["run"], "flagged"], "Give a run's folder, or flagged.")
            raise InputError(f"--exclude is {name}, which is not among the runs. {hint}")
        excluded |= results["flag"].notna() if name.lower() == "flagged" else matches
    return excluded


def _prefix(sweep: str, kind: str, context: dict[str, Any]) -> str:
    words = [sweep, kind, *(f"{name}={value}" for name, value in context.items())]
    return "_".join(dict.fromkeys(words)) + "_"


def _annotate(figure: Figure, family: pd.DataFrame, context: dict[str, Any]) -> None:
    """Say which runs the figure rests on."""
    kept = family[~family["excluded"]]
    counts = {
        "runs in all": len(family),
        "excluded": family["excluded"].sum(),
        "flagged and kept": kept["flag"].notna().sum(),
        "diverged": (kept["state"] == "diverged").sum(),
        "unfinished": (~kept["state"].isin(["done", "diverged"])).sum(),
    }
    notes = [f"{n} {what}" for what, n in counts.items() if n or what == "excluded"]
    parts = [figure.get_suptitle(), *(f"{name} = {value}" for name, value in context.items())]
    parts += [", ".join(notes)] if len(family) > 1 else []
    figure.suptitle("  ·  ".join(filter(None, parts)), fontsize="medium", parse_math=False)


def _write(stem: Path, product: Figure | pd.DataFrame | None) -> list[Path]:
    if product is None:
        return []
    files.make_folder(stem.parent)
    if isinstance(product, pd.DataFrame):
        product.to_csv(path := Path(f"{stem}.csv"), index=False, float_format="%.6g")
        return [path]
    paths = [Path(f"{stem}.{suffix}") for suffix in ("png", "pdf")]
    for path in paths:
        product.savefig(path)
    return paths
