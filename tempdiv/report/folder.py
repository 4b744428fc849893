"""Every figure and table that a folder supports: what `tempdiv plot` writes."""

import hashlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tempdiv.config import Config
from tempdiv.errors import InputError, suggest
from tempdiv.plots.shift import selection_figure
from tempdiv.report import products
from tempdiv.runs import files
from tempdiv.sweeps.folder import begun, registered
from tempdiv.sweeps.grid import Sweep
from tempdiv.tables import families, shifts
from tempdiv.tables import runs as tables
from tempdiv.tables.export import write_csv
from tempdiv.tables.posteriors import posteriors


def plot(
    root: str | os.PathLike, out: str | os.PathLike | None = None, exclude: Iterable[str] = ()
) -> list[Path]:
    """Draw a run, its seeds, or the sweeps in a folder, finished or not. Returns the files.

    `exclude` names runs or cells by their folders within `root`; "flagged" stands for every seed
    that spiked or drifted. Each figure says how many of its runs were left out.
    """
    root, out = Path(root), Path(out) if out else Path(root, "figures")
    sweeps, is_sweep = registered(root), any(root.glob("sweeps/*.json"))
    listed = {name for sweep in sweeps for name in sweep.runs}
    others = {k: x for k, x in begun(root).items() if isinstance(x, Config) and k not in listed}
    exact = {x.stem: pd.read_csv(x) for x in sorted(root.glob("posteriors/*.csv"))}
    if exact:  # Their runs are in those files.
        others = {name: x for name, x in others.items() if x.train}
    if others and not (is_sweep and listed):
        sweeps.append(Sweep(name="runs", preset="small", runs=others))
    exact |= {x.name: table for x in sweeps if len(table := posteriors(x, root))}
    written = [
        path
        for name, table in exact.items()
        for axis, context, family in shifts.families(table)
        for path in _write(
            out / f"{_prefix(name, axis, context)}posterior", selection_figure(family, axis)
        )
    ]
    if exact and not any(x is None or getattr(x, "train", True) for x in begun(root).values()):
        return written

    results, histories, errors = tables.results(root), tables.histories(root), shifts.shifts(root)
    if histories.empty:
        raise InputError(f"No run in {root} has an evaluation to draw: {_why_none(results)}")
    results["excluded"] = _excluded(results, list(exclude))
    written += _write(out / "results", results) + _write(out / "histories", histories)
    written += _write(out / "shifts", None if errors.empty else errors)

    is_one_cell = not listed and len(families.cells(results)) == 1
    studies = [("runs", products.by_experiment(results, histories))]
    for sweep in (x for x in sweeps if x.train):
        runs = results[results["run"].isin([name for name, x in sweep.runs.items() if x.train])]
        if sweep.best_of:
            runs = families.best_rates(runs).assign(learning_rate=np.nan)
        found = itertools.chain(
            products.by_drift(root, sweep, runs, histories, is_one_cell),
            products.by_shift(sweep, runs, errors),
            products.by_cycle(sweep, runs, histories),
            products.by_window(sweep, runs),
        )
        studies.append((sweep.name, found))

    for study, found in studies:
        for kind, context, family, made in found:
            prefix = "" if is_one_cell else _prefix(study, kind, context)
            for name, product in made:
                if isinstance(product, Figure):
                    _annotate(product, family, context)
                written += _write(out / f"{prefix}{name}", product)
    return written


def _why_none(results: pd.DataFrame) -> str:
    states = set(results["state"])
    if states & {"running", "pending"}:
        return "wait for a first evaluation."
    if states == {"diverged"}:
        return "training diverged before the first. Try a lower --learning-rate."
    return f"`tempdiv status` says why they are {' or '.join(sorted(states))}."


def _excluded(results: pd.DataFrame, names: list[str]) -> pd.Series:
    excluded = pd.Series(False, results.index)
    for name in names:
        matches = pd.Series([PurePath(run).is_relative_to(name) for run in results["run"]])
        if name.lower() != "flagged" and not matches.any():
            hint = suggest(name, [*results["run"], "flagged"], "Give a run's folder, or flagged.")
            raise InputError(f"--exclude is {name}, which is not among the runs. {hint}")
        excluded |= results["flag"].notna() if name.lower() == "flagged" else matches
    return excluded


def _settings(context: dict[str, Any], sign: str) -> list[str]:
    """A table holds counts as floats where some runs lack them."""
    return [f"{name}{sign}{value}".removesuffix(".0") for name, value in context.items()]


def _prefix(sweep: str, kind: str, context: dict[str, Any]) -> str:
    words = [sweep, kind, *_settings(context, "=")]
    name = "_".join(dict.fromkeys(words)).replace("/", "-")
    if len(encoded := os.fsencode(name)) > 200:  # A file's name has at most 255 bytes.
        name = f"{name[:45]}_{hashlib.sha256(encoded).hexdigest()[:12]}"
    return name + "_"


def _annotate(figure: Figure, family: pd.DataFrame, context: dict[str, Any]) -> None:
    """Say which runs the figure rests on."""
    kept = family[~family["excluded"]]
    counts = {
        "runs in all": len(family),
        "excluded": family["excluded"].sum(),
        "flagged and kept": kept["flag"].notna().sum(),
        "diverged": (kept["state"] == "diverged").sum(),
        "damaged": (kept["state"] == "damaged").sum(),
        "unfinished": (~kept["state"].isin(["done", "diverged", "damaged"])).sum(),
    }
    notes = [f"{n} {what}" for what, n in counts.items() if n or what == "excluded"]
    parts = [figure.get_suptitle(), *_settings(context, " = ")]
    parts += [", ".join(notes)] if len(family) > 1 else []
    figure.suptitle("  ·  ".join(filter(None, parts)), fontsize="medium", parse_math=False)


def _write(stem: Path, product: Figure | pd.DataFrame | None) -> list[Path]:
    if product is None:
        return []
    files.make_folder(stem.parent)
    if isinstance(product, pd.DataFrame):
        return [write_csv(product, Path(f"{stem}.csv"))]
    paths = [Path(f"{stem}.{suffix}") for suffix in ("png", "pdf")]
    for path in paths:
        product.savefig(path)
    return paths
