"""A folder of runs as tidy tables."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tempdiv import analysis
from tempdiv.runs.config import CHANGEABLE, Config
from tempdiv.runs.folder import RunFolder
from tempdiv.runs.parts import Parts, Recipe
from tempdiv.sweeps.folder import find_runs, registered

DRIFTS = {
    "mala": "mala_step_size",
    "resample": "num_resamples",
    "equispaced": "num_resamples",
    "cycle": "cycle_period",
}
"""The setting that says how fast each kind of drift is."""

SETTINGS = ["experiment", *(name for name in Config.model_fields if name not in CHANGEABLE)]
TRAINING = [x for x in SETTINGS if x not in ("seed", "pmc_rollouts", "pmc_length")]
CONTEXT = [x for x in TRAINING if x not in ("task_diversity", "nonstat", *DRIFTS.values())]


def results(root: str | os.PathLike) -> pd.DataFrame:
    """A row per run: `run` (its folder), its settings, `state`, `step` and final metrics.

    An unfinished run has no metrics. `reading` is "dmmse", "pool", "ridge" or "neither". `flag`
    marks a seed that left its siblings' path, with "spike" or "drift", and `converged` is False for
    every seed of a configuration in which most read "neither". `chosen` is False where a sweep with
    `best_of` found a better learning rate. `window` is the memory's, where `memory_fitted`.
    """
    rows, curves = [], {}
    for name, config in find_runs(root).items():
        folder = RunFolder(Path(root, name))
        status = folder.status()
        row = {"run": name, **settings(config), "state": status.state, "step": status.step}
        row |= {"reading": None, "flag": None, "validation_loss": math.nan}
        row |= {"window": math.nan, "memory_fitted": False}
        if status.state == "done" and (measured := folder.rows()):
            row |= measured[-1] | {"reading": analysis.reading(measured[-1], row["task_dim"])}
            final = folder.final()
            row["validation_loss"] = final.get("validation_loss")
            if "memory" in final:
                row |= {"window": final["memory"]["window"] or math.nan, "memory_fitted": True}
            if math.isfinite(row["task_diversity"]):
                known = {name: x for name, x in measured[-1].items() if x is not None}
                row |= analysis.generalisation_gap(defaultdict(lambda: math.nan, known))
            curves[name] = pd.Series({x["step"]: x.get("id_mse") for x in measured}, dtype=float)
        rows.append(row)
    table = pd.DataFrame(rows).astype({"flag": object, "validation_loss": float})

    table["chosen"] = table["converged"] = True
    for sweep in (x for x in registered(Path(root)) if x.best_of):
        own = table[table["run"].isin(list(sweep.runs))]
        table.loc[own.index.difference(best_rates(own).index), "chosen"] = False
    for seeds in cells(table[table["run"].isin(list(curves))]):
        table.loc[seeds.index, "converged"] = bool((seeds["reading"] == "neither").mean() <= 0.5)
        losses = pd.concat([curves[name] for name in seeds["run"]], axis=1).sort_index().dropna()
        if len(seeds) >= 3 and len(losses):
            table.loc[seeds.index[analysis.drifts(losses.to_numpy().T)], "flag"] = "drift"
            table.loc[seeds.index[analysis.spikes(losses.to_numpy().T)], "flag"] = "spike"
    return table.sort_values([*TRAINING, "seed"], ignore_index=True)


def histories(root: str | os.PathLike) -> pd.DataFrame:
    """A row per measurement of each run, finished or not, with the run's settings."""
    rows = [
        {"run": name, **settings(config), **row}
        for name, config in find_runs(root).items()
        for row in RunFolder(Path(root, name)).rows()
    ]
    return pd.DataFrame(rows, columns=None if rows else ["run", *SETTINGS, "step"])


def cells(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Split runs into sets that differ only in the seed."""
    return [seeds for _, seeds in table.groupby(TRAINING, dropna=False)]


def best_rates(table: pd.DataFrame) -> pd.DataFrame:
    """For each configuration, the runs of the learning rate with the least mean validation loss.

    A rate at which a seed diverged comes after all others, and one with no result yet comes last.
    """
    losses = table["validation_loss"].mask(table["state"] == "diverged", math.inf)
    best = []
    for _, rows in table.groupby([x for x in TRAINING if x != "learning_rate"], dropna=False):
        means = losses[rows.index].groupby(rows["learning_rate"]).agg(lambda x: x.dropna().mean())
        best.append(rows[rows["learning_rate"] == means.sort_values().index[0]])
    return pd.concat(best)


def split(table: pd.DataFrame, by: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The sets of runs that agree on these settings, each with those that tell it from the rest."""
    varied = [name for name in by if table[name].nunique(dropna=False) > 1]
    for _, rows in table.groupby(by, dropna=False):
        yield {str(name): x for name, x in rows[varied].iloc[0].dropna().items()}, rows


def families(table: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame]]:
    """Split runs into sets that differ only in M, the rate of one kind of drift, and the seed.

    Yields the kind, the other settings that tell this set from the rest, and its rows, with the
    rate as `drift`. Stationary runs join every kind, as γ = 0 or R = 1.
    """
    for context, rows in split(table, CONTEXT):
        for kind in [kind for kind in DRIFTS if (rows["nonstat"] == kind).any()] or ["mala"]:
            family = rows[rows["nonstat"].isin([kind, "none"])]
            drift = family[DRIFTS[kind]].astype(float).fillna(0 if kind == "mala" else 1)
            yield kind, context, family.assign(drift=drift)


def summary(family: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """For each `drift` and M of a family: `seeds`, and each metric's mean and standard error."""
    groups = family[family["state"] == "done"].groupby(["drift", "task_diversity"])
    table = pd.DataFrame({"seeds": groups.size(), "converged": groups["converged"].all()})
    for name in (name for name in metrics if name in family):
        table[name], table[f"{name}_sem"] = groups[name].mean(), groups[name].sem()
    return table.reset_index()


def thresholds(family: pd.DataFrame) -> pd.DataFrame:
    """For each `drift` of a family: the `threshold`, and `low` and `high`, its 95% interval.

    A run like neither reference decides nothing, and nor do the seeds of a configuration in which
    most are. `least` and `most` are the range of M that is left: a threshold of 0 is below it, and
    one of ∞ above.
    """
    usable = family[family["reading"].isin(["dmmse", "ridge"]) & family["converged"]]
    rows = []
    for drift in np.unique(family["drift"]):
        groups = usable[usable["drift"] == drift].groupby("task_diversity")
        shares = {
            cell["task_diversity"].iloc[0]: list(cell["ood_ridge_share"]) for _, cell in groups
        }
        ends = min(shares, default=math.nan), max(shares, default=math.nan)
        rows.append((drift, *analysis.threshold(shares), *ends))
    return pd.DataFrame(rows, columns=["drift", "threshold", "low", "high", "least", "most"])


def settings(config: Recipe) -> dict[str, Any]:
    """A configuration as the columns of a table. Only one made from parts has an `experiment`."""
    if isinstance(config, Parts):
        values = dict.fromkeys(SETTINGS) | config.parts
        values |= {"experiment": config.name, "seed": config.seed}
        return values | {"task_diversity": values["task_diversity"] or math.inf}
    values = {name: getattr(config, name, None) for name in SETTINGS}
    return values | {"task_diversity": config.num_tasks or math.inf}
