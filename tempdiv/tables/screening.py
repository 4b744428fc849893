"""What follows from setting runs beside each other: flags, the best rates, and who is left out."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tempdiv._common.given import as_list, as_path
from tempdiv.analysis import measures
from tempdiv.errors import InputError, suggest
from tempdiv.tables.runs import Runs
from tempdiv.tables.stability import drifts, spikes

Names = str | os.PathLike | Iterable[str | os.PathLike]
"""The runs or cells that a user leaves out."""


def doubts(table: pd.DataFrame) -> pd.Series:
    """For each run: "between", "neither" if it is like no reference with a role, or else ""."""
    reading = table["reading"]
    has_role = (reading == table["memorising"]) | (reading == table["generalising"])
    is_lost = reading.notna() & ~has_role & ~reading.isin(["pool", "between"])
    doubt = np.select([is_lost, reading == "between"], ["neither", "between"], "")
    return pd.Series(doubt, table.index)


def lacks_skill(runs: Runs) -> pd.Series:
    """Whether each run was compared with a generalising reference, and yet has no skill."""
    names = runs["generalising"].dropna().unique()
    distances = runs.table.reindex(columns=[f"ood_delta_{name}" for name in names])
    return distances.notna().any(axis=1) & runs.get("ood_skill").isna()


def is_off_prior(runs: Runs) -> pd.Series:
    """Whether each run's training tasks are plainly not from its prior."""
    return pd.Series(measures.is_off_prior(runs.table), runs.table.index)


def with_flags(runs: Runs, searches: Iterable[list[str]], errors: Mapping[str, pd.Series]) -> Runs:
    """With `converged`, `flag` and `chosen`.

    `searches` name the runs of sweeps with `best_of`, and `errors` are each run's `id_mse` by step,
    over the second half of training.
    """
    table = runs.table.assign(chosen=True, converged=True)
    for names in searches:
        tried = runs.where(runs["run"].isin(names))
        table.loc[tried.table.index.difference(best_rates(tried).table.index), "chosen"] = False

    for _, seeds in runs.where(state="done").group():
        places = seeds.table.index
        table.loc[places, "converged"] = bool((seeds["doubt"] == "neither").mean() <= 0.5)
        curves = pd.concat([errors[run] for run in seeds["run"]], axis=1).dropna().to_numpy().T
        if len(seeds) >= 3 and curves.size:
            table.loc[places[drifts(curves)], "flag"] = "drift"
            table.loc[places[spikes(curves)], "flag"] = "spike"

    # A repeat gets the marks of the run that counts, since it may come to count instead.
    place_of = dict(zip(table["run"], table.index, strict=True))
    for run, counted in runs.repeats().items():
        for name in ("flag", "converged", "chosen"):
            table.loc[place_of[run], name] = table.loc[place_of[counted], name]
    return runs.holding(table)


def best_rates(runs: Runs) -> Runs:
    """For each configuration, the runs of the learning rate with the least mean validation loss.

    A rate at which a seed diverged comes after all others, and one with no result yet comes last.
    """
    best = []
    for _, tried in runs.group(but=["learning_rate"]):
        losses = tried["validation_loss"].mask(tried["state"] == "diverged", math.inf)
        means = losses.groupby(tried["learning_rate"]).agg(lambda seeds: seeds.dropna().mean())
        best += list(tried.where(learning_rate=means.sort_values().index[0])["run"])
    return runs.where(runs["run"].isin(best))


def excluded(runs: Runs, names: Names) -> pd.Series:
    """A name is a folder within the root or, failing that, its path as the shell completes it.

    The word "flagged" is passed over, since flags come only once the metrics are read.
    """
    is_excluded = pd.Series(False, runs.table.index)
    for name in map(str, as_list(names)):
        if name.lower() == "flagged":
            continue
        matches = [Path(run).is_relative_to(name) for run in runs["run"]]
        if not any(matches):
            path = as_path(name).resolve()
            matches = [(runs.root / run).resolve().is_relative_to(path) for run in runs["run"]]
        if not any(matches):
            hint = suggest(name, [*runs["run"], "flagged"], "Give a run's folder, or flagged.")
            raise InputError(f"--exclude is {name}, which is not among the runs. {hint}")
        is_excluded |= np.array(matches)
    return is_excluded
