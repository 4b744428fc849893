"""The sets of runs that share a window, and the law fitted to each."""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempdiv.analysis.law import WINDOWS, Evidence, Law
from tempdiv.config import Config, registry
from tempdiv.config.build import build
from tempdiv.errors import InputError
from tempdiv.runs.parts import Recipe
from tempdiv.tables import families
from tempdiv.tables.comparison import described, varied
from tempdiv.training import diversity


def of_tasks() -> list[str]:
    """The settings that the law ranges over."""
    return ["task_diversity", "moving_tasks", "phase", *registry.of_drift()]


@functools.lru_cache(1024)
def curve(config: Config) -> np.ndarray:
    """A run's effective diversity at each of `WINDOWS`."""
    return diversity.effective_diversity(build(config), WINDOWS)


def kind_of(config: Config) -> str:
    """The kind of drift, in words."""
    if config.phase:
        return "in phases"
    kind = "still" if config.nonstat == "none" else config.nonstat
    return kind if config.moving_tasks is None else f"{kind}, partly"


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One configuration: each seed's share, and whether its models were like the references."""

    name: str
    config: Config
    shares: dict[int, float]
    converged: bool

    @property
    def is_still(self) -> bool:
        flat = curve(self.config)
        return not self.config.phase and flat[0] == flat[-1]


@dataclasses.dataclass(frozen=True)
class Series:
    """Cells that differ only in their tasks. `context` tells it from the folder's other series."""

    context: dict[str, Any]
    cells: list[Cell]

    @property
    def still(self) -> list[Cell]:
        """By M. The same run written in two ways, as with γ = 0, counts once."""
        usable = sorted(
            (x for x in self.cells if x.converged and x.is_still), key=lambda x: len(x.shares)
        )
        return [x for _, x in sorted({x.config.num_tasks: x for x in usable}.items())]

    @property
    def drifting(self) -> list[Cell]:
        return [x for x in self.cells if x.converged and not x.is_still]

    def lacks(self) -> str | None:
        """The runs to add before the law can be fitted, if any."""
        if len(self.still) < 2:
            return "a still series: add runs without drift at M = 2, 4, 8, … up to a share above ½"
        if not self.drifting:
            middle = self.still[(len(self.still) - 1) // 2].config.num_tasks
            return f"usable runs under drift: add some, such as --M {middle} --R 100"
        return None

    def evidence(self) -> Evidence:
        seeds = sorted({seed for x in [*self.still, *self.drifting] for seed in x.shares})
        still, drifting = (
            np.array([[x.shares.get(seed, np.nan) for seed in seeds] for x in cells])
            for cells in (self.still, self.drifting)
        )
        sizes = np.array([x.config.num_tasks for x in self.still], float)
        return Evidence(sizes, still, np.array([curve(x.config) for x in self.drifting]), drifting)

    def table(self, law: Law) -> pd.DataFrame:
        """A row per cell: its `share`, and those of the `law`, `no_window` and `total`."""
        rows = []
        for x in self.cells:
            shares, own = pd.Series(x.shares), curve(x.config)
            rows.append(
                {"cell": x.name, "kind": "still" if x.is_still else kind_of(x.config)}
                | {"task_diversity": x.config.stages()[-1].num_tasks, "converged": x.converged}
                | {"seeds": len(shares), "share": shares.mean(), "sem": shares.sem()}
                | {"window": law.window, "effective_diversity": law.diversity(own)}
                | {"law": law.predict(own), "no_window": float(law.share(own[0]))}
                | {"total": float(law.share(own[-1]))}
            )
        return pd.DataFrame(rows)


def series(results: pd.DataFrame, configs: Mapping[str, Recipe | None]) -> list[Series]:
    """Of the finished runs with a share. Those with a pool measure it against too few tasks."""
    table = described(results)
    table = table[table["share"].notna() & table["experiment"].isna()]
    table = table[table.reindex(columns=["ood_weight_pool"])["ood_weight_pool"].isna()]
    keys = families.training(table, but=of_tasks())
    telling, found = varied(table[["run", *keys, "state"]].assign(drift="")), []
    for _, rows in table.groupby(keys, dropna=False):
        cells = []
        for seeds in families.cells(rows):
            first, config = seeds.iloc[0], configs[seeds["run"].iloc[0]]
            try:
                assert isinstance(config, Config)
                config.specs()
            except InputError as error:
                logging.getLogger("tempdiv").warning(
                    f"{first['run']} is left out of the law. {error}"
                )
                continue
            if any(x.learning_rate != config.learning_rate for x in config.stages()):
                continue  # Its window is not the others'.
            shares = seeds.groupby("seed")["share"].mean().to_dict()
            name = first["run"].removesuffix(f"/seed-{first['seed']}")
            cells.append(Cell(name, config, shares, bool(first["converged"])))  # pyright: ignore[reportArgumentType]
        found.append(Series(dict(rows[telling].iloc[0].dropna()), cells))
    return [x for x in found if x.cells]


def errors(table: pd.DataFrame) -> dict[str, float]:
    """Over these rows of `Series.table`: each account's root mean square error, and the seeds'."""
    misses = {x: table[x] - table["share"] for x in ("law", "no_window", "total")}
    return {k: math.sqrt((x**2).mean()) for k, x in (misses | {"noise": table["sem"]}).items()}
