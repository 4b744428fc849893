"""Runs' errors under shift as a tidy table, and the sets of runs that belong in one figure."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tempdiv.runs.folder import RunFolder
from tempdiv.sweeps import tables
from tempdiv.sweeps.folder import find_runs

# What a figure's curves can range over. For a family of priors, the Gaussian's place within it.
_FAMILIES = {"nu": ("student-t", math.inf), "beta": ("gennormal", 2.0)}
_AXES = [*_FAMILIES, "prior_std", "alpha"]


def shifts(root: str | os.PathLike) -> pd.DataFrame:
    """A row for each run, `shift`, `predictor` and `position`, with `mse` and `raw_mse`.

    The predictor is "model" or a reference. Only finished runs that had a `shift` are here.
    """
    parts = [
        pd.DataFrame(
            {"run": name, "shift": report["shift"], "predictor": predictor} | errors["by_position"]
        ).assign(position=lambda table: table.index + 1)
        for name in find_runs(root)
        for report in RunFolder(Path(root, name)).final().get("shifts", [])
        for predictor, errors in {"model": report, **report["references"]}.items()
    ]
    columns = ["run", "shift", "predictor", "position", "mse", "raw_mse"]
    table = pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
    return table.astype({"mse": float, "raw_mse": float})


def families(table: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame]]:
    """Split runs into sets that differ only in one of ν, β, the prior's scale or α.

    They may also differ in M, the reweighting and the seed. Yields the name of that axis, the other
    settings that tell this set from the rest, and its rows, with their place on the axis as
    `level`. Gaussian runs join Student's as ν = ∞ and the generalised normal's as β = 2.
    """
    left, found = pd.Series(True, table.index), []
    for axis in _AXES:
        for rows in _along(table, axis):
            if rows["level"].nunique() > 1:
                left[rows.index] = False
                found.append((axis, rows))
    for axis in ["alpha", *_FAMILIES]:  # What is left has a single level, on the axis that fits.
        for rows in _along(table[left], axis):
            if axis == "nu" or rows[axis].notna().all():
                left[rows.index] = False
                found.append((axis, rows))
    for axis, rows in found:
        others = pd.concat([x for name, x in found if name == axis])
        varied = [name for name in _context(rows, axis) if others[name].nunique(dropna=False) > 1]
        yield axis, {str(name): x for name, x in rows[varied].iloc[0].dropna().items()}, rows


def summary(errors: pd.DataFrame) -> pd.DataFrame:
    """For a family's errors: `mse_best`, `mse_mean` and `mse_last`, with standard errors."""
    keys = ["level", "reweight", "task_diversity", "shift", "predictor"]
    curves = errors.sort_values("position").groupby([*keys, "run"], dropna=False)
    each = curves.agg(
        mse_best=("mse", "min"),
        mse_mean=("mse", "mean"),
        mse_last=("mse", "last"),
        raw_mse_mean=("raw_mse", "mean"),
    )
    seeds = each.groupby(keys, dropna=False)
    table = seeds.mean().join(seeds.sem().add_suffix("_sem"))
    return table.assign(seeds=seeds.size()).reset_index()


def _along(table: pd.DataFrame, axis: str) -> Iterator[pd.DataFrame]:
    level = table[axis].astype(float)
    if axis in _FAMILIES:
        level = level.mask(table["prior"] == "gaussian", _FAMILIES[axis][1])
    table = table.assign(level=level).dropna(subset="level")
    for _, rows in table.groupby(_context(table, axis), dropna=False):
        yield rows


def _context(table: pd.DataFrame, axis: str) -> list[str]:
    free = {axis, "task_diversity", "reweight", *(["prior", *_FAMILIES] * (axis in _FAMILIES))}
    return [name for name in tables.TRAINING if name in table and name not in free]
