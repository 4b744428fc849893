"""Every figure and table that a folder supports: what `tempdiv plot` writes."""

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
from tempdiv.plots.tracking import View, tracking_figure, tracking_grid
from tempdiv.plots.transition import threshold_figure, transition_figure
from tempdiv.runs import files
from tempdiv.runs.folder import RunFolder
from tempdiv.runs.layers import configure
from tempdiv.sweeps import tables
from tempdiv.sweeps.folder import find_runs, registered
from tempdiv.sweeps.grid import Sweep

Products = Iterator[tuple[str, Figure | pd.DataFrame | None]]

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
    results, histories = tables.results(root), tables.histories(root)
    if histories.empty:
        raise InputError(f"No run in {root} has been measured yet: wait for a first evaluation.")
    results["excluded"] = _excluded(results, list(exclude))
    files.make_folder(out)

    written = _write(out / "results", results) + _write(out / "histories", histories)
    sweeps = registered(root)
    is_one_cell = not sweeps and len(tables.cells(results)) == 1
    for sweep in sweeps or [Sweep(name="runs", preset="small", runs=find_runs(root))]:
        for kind, context, family in tables.families(
            results[results["run"].isin(list(sweep.runs))]
        ):
            kept = family[~family["excluded"]]
            rows = histories.merge(kept[["run", "drift"]], on="run")
            if rows.empty:
                continue
            if is_one_cell:
                prefix, products = "", _of_one_cell(root, rows, kind)
            else:
                prefix, products = (
                    _prefix(sweep, kind, context),
                    _of_family(root, sweep, kept, rows, kind),
                )
            for name, product in products:
                if isinstance(product, Figure):
                    _annotate(product, family, context)
                written += _write(out / f"{prefix}{name}", product)
    return written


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
    if done["task_diversity"][np.isfinite(done["task_diversity"])].nunique() > 1:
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


def _prefix(sweep: Sweep, kind: str, context: dict[str, Any]) -> str:
    words = [sweep.name, kind, *(f"{name}={value}" for name, value in context.items())]
    return "_".join(dict.fromkeys(words)) + "_"


def _annotate(figure: Figure, family: pd.DataFrame, context: dict[str, Any]) -> None:
    """Say which runs the figure rests on."""
    kept = family[~family["excluded"]]
    counts = {
        "runs": len(family),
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
    if isinstance(product, pd.DataFrame):
        product.to_csv(path := Path(f"{stem}.csv"), index=False, float_format="%.6g")
        return [path]
    paths = [Path(f"{stem}.{suffix}") for suffix in ("png", "pdf")]
    for path in paths:
        product.savefig(path)
    return paths
