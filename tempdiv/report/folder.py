"""Every figure and table that a folder supports: what `tempdiv plot` writes."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tempdiv.config import Config
from tempdiv.errors import InputError
from tempdiv.plots.shift import selection_figure
from tempdiv.report import comparison, products
from tempdiv.report.notes import annotated, excluded, notes, with_values
from tempdiv.report.writing import Product, write
from tempdiv.store.finding import begun
from tempdiv.sweeps.folder import registered
from tempdiv.sweeps.grid import Sweep
from tempdiv.tables import families, shifts
from tempdiv.tables import runs as tables
from tempdiv.tables.groups import groups
from tempdiv.tables.posteriors import posteriors


def plot(
    root: str | os.PathLike,
    out: str | os.PathLike | None = None,
    exclude: Iterable[str] = (),
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Path]:
    """Draw every figure that a folder supports, and write its tables, as `tempdiv plot DIR` does.

    The runs need not have finished. Only what has changed is written again.

    Args:
        root: The folder of a run, of its seeds, or of sweeps.
        out: Where to write. By default, `figures` within `root`.
        exclude: Runs or cells to leave out, by their paths or by their folders within `root`.
            "flagged" stands for every seed that spiked or drifted. Each figure says how many it
            left out.
        on_progress: Is called with the figures that are drawn, and those to draw.

    Returns:
        The paths of all the files.

    Example:
        >>> "distances.png" in [path.name for path in tempdiv.plot("runs/first")]
        True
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
    wanted: list[tuple[str, Product]] = [
        (f"{_prefix(name, axis, context)}posterior", partial(selection_figure, family, axis))
        for name, table in exact.items()
        for axis, context, family in shifts.families(table)
    ]
    if exact and not any(x is None or getattr(x, "train", True) for x in begun(root).values()):
        return write(out, wanted, on_progress)

    results, histories, errors = tables.results(root), tables.histories(root), shifts.shifts(root)
    if histories.empty:
        write(out, wanted, on_progress)
        raise InputError(f"No run in {root} has an evaluation to draw: {_why_none(results)}")
    results["excluded"] = excluded(results, list(exclude), root)
    wanted += [("results", results), ("histories", histories)]
    wanted += [] if errors.empty else [("shifts", errors)]

    is_one_cell = not listed and len(list(groups(results))) == 1
    studies = [("runs", products.by_experiment(results, histories))]
    for sweep in (x for x in sweeps if x.train):
        runs = results[results["run"].isin([name for name, x in sweep.runs.items() if x.train])]
        if sweep.best_of:
            runs = families.best_rates(runs).assign(learning_rate=np.nan)
        is_free = not is_one_cell and comparison.needs_own_figures(sweep, runs)
        if is_free:
            made = comparison.natural(runs, histories)
            wanted += [(_prefix(sweep.name, name, {}).removesuffix("_"), x) for name, x in made]
        found = itertools.chain(
            () if is_free else products.by_drift(root, sweep, runs, histories, is_one_cell),
            products.by_shift(sweep, runs, errors),
            products.by_cycle(sweep, runs, histories),
            products.by_window(sweep, runs),
        )
        studies.append((sweep.name, found))

    if not is_one_cell and any({"collapse", "threshold"} & {*x.figures} for x in sweeps):
        wanted += [(name, x) for name, x in products.collapse(root, results) if x is not None]
    for study, found in studies:
        for kind, context, family, made in found:
            prefix = "" if is_one_cell else _prefix(study, kind, context)
            for name, product in made:
                if isinstance(product, partial):
                    product = partial(annotated, product, notes(family, context))
                wanted += [] if product is None else [(prefix + name, product)]
    return write(out, wanted, on_progress)


def _why_none(results: pd.DataFrame) -> str:
    states = set(results["state"])
    if states & {"running", "pending"}:
        return "wait for a first evaluation."
    if states == {"diverged"}:
        return "training diverged before the first. Try a lower --learning-rate."
    return f"`tempdiv status` says why they are {' or '.join(sorted(states))}."


def _prefix(sweep: str, kind: str, context: dict[str, Any]) -> str:
    words = [sweep, kind, *with_values(context, "=")]
    name = "_".join(dict.fromkeys(words)).replace("/", "-")
    if len(encoded := os.fsencode(name)) > 200:  # A file's name has at most 255 bytes.
        name = f"{name[:45]}_{hashlib.sha256(encoded).hexdigest()[:12]}"
    return name + "_"
