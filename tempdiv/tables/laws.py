"""The sets of runs that share a window, and the law fitted to each."""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from tempdiv.analysis.law import WINDOWS, Evidence, Law, faded
from tempdiv.analysis.verdict import SHARE, Measure
from tempdiv.config import Config, registry
from tempdiv.config.build import build
from tempdiv.errors import InputError
from tempdiv.store.parts import Recipe
from tempdiv.tables import families
from tempdiv.tables.comparison import described, varied
from tempdiv.tables.groups import groups, independent, training
from tempdiv.training import diversity

WindowShape = Literal["sharp", "fading"]
"""A task counts in full within the window and not at all beyond it, or it fades exponentially."""

USUAL_SHAPE: WindowShape = "sharp"
"""It predicted held-out cells better, or as well, by both share and skill."""

RIVALS = ("constant", "midpoint", "no_window", "total")
"""The accounts of a drifting cell that need no window."""


def of_tasks() -> list[str]:
    """The settings that the law ranges over."""
    return ["task_diversity", "moving_tasks", "phase", *registry.of_drift()]


@functools.lru_cache(1024)
def curve(config: Config, shape: WindowShape) -> np.ndarray:
    """A run's effective diversity at each of `WINDOWS`."""
    if shape == "fading":
        return faded(curve(config, "sharp"))
    return diversity.effective_diversity(build(config), WINDOWS)


def kind_of(config: Config) -> str:
    """The kind of drift, in words."""
    if config.phase:
        return "in phases"
    kind = "still" if config.nonstat == "none" else config.nonstat
    return kind if config.moving_tasks is None else f"{kind}, partly"


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One configuration: a row for each seed, with its `share`, `skill` and `doubt`.

    It is `converged` if most of its models were like the references.
    """

    name: str
    config: Config
    seeds: pd.DataFrame
    converged: bool

    @property
    def is_still(self) -> bool:
        flat = curve(self.config, "sharp")
        return not self.config.phase and flat[0] == flat[-1]


@dataclasses.dataclass(frozen=True)
class Series:
    """Cells that differ only in their tasks. `context` tells it from the folder's other series.

    Its law is of one `measure`, with a window of one `shape`.
    """

    context: dict[str, Any]
    cells: list[Cell]
    measure: Measure = SHARE
    shape: WindowShape = USUAL_SHAPE

    def by(self, measure: Measure) -> "Series":
        """The series of those cells that have this measure."""
        cells = [x for x in self.cells if x.seeds[measure.name].notna().any()]
        return dataclasses.replace(self, cells=cells, measure=measure)

    def values(self, cell: Cell) -> pd.Series:
        """The measure of each of the cell's seeds."""
        return cell.seeds[self.measure.name].dropna()

    @property
    def still(self) -> list[Cell]:
        """By M. The same run written in two ways, as with γ = 0, counts once."""
        usable = sorted(
            (x for x in self.cells if x.converged and x.is_still), key=lambda x: len(x.seeds)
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
        seeds = sorted(
            {seed for x in [*self.still, *self.drifting] for seed in self.values(x).index}
        )
        still, drifting = (
            np.array([self.values(x).reindex(seeds) for x in cells], float)
            for cells in (self.still, self.drifting)
        )
        sizes = np.array([x.config.num_tasks for x in self.still], float)
        curves = np.array([curve(x.config, self.shape) for x in self.drifting])
        return Evidence(sizes, still, curves, drifting, self.measure.level)

    def table(self, law: Law) -> pd.DataFrame:
        """A row per cell: its mean share or skill, and that of the `law` and of each of `RIVALS`.

        `constant` is the mean of the drifting cells. `no_window` ignores the drift, `total` counts
        every task ever seen, and `midpoint` is half way between those two.
        """
        constant = np.mean([self.values(x).mean() for x in self.drifting])
        return pd.DataFrame([self._row(cell, law, float(constant)) for cell in self.cells])

    def held_out(self) -> pd.DataFrame:
        """The drifting cells' `table`, with each left out of its own `law` and `constant`."""
        evidence = self.evidence()
        table = self.table(evidence.fit())
        drifting = table[table["converged"] & (table["kind"] != "still")]
        return drifting.assign(law=evidence.held_out(), constant=evidence.held_out_constant())

    def errors(self, table: pd.DataFrame) -> dict[str, float]:
        """Over these rows of `table`: each account's root mean square error, and the seeds'."""
        misses = {name: table[name] - table[self.measure.name] for name in ("law", *RIVALS)}
        misses["noise"] = table["sem"]
        return {name: math.sqrt((x**2).mean()) for name, x in misses.items()}

    def _row(self, cell: Cell, law: Law, constant: float) -> dict[str, Any]:
        values, own = self.values(cell), curve(cell.config, self.shape)
        no_window, total = law.share(curve(cell.config, "sharp")[[0, -1]]).tolist()
        return {
            "cell": cell.name,
            "kind": "still" if cell.is_still else kind_of(cell.config),
            "task_diversity": cell.config.stages()[-1].num_tasks,
            "converged": cell.converged,
            "seeds": len(values),
            "between": (cell.seeds["doubt"] == "between").sum(),
            "neither": (cell.seeds["doubt"] == "neither").sum(),
            self.measure.name: values.mean(),
            "sem": values.sem(),
            "window": law.window,
            "effective_diversity": law.diversity(own),
            "law": law.predict(own),
            "constant": constant,
            "midpoint": (no_window + total) / 2,
            "no_window": no_window,
            "total": total,
        }


def series(results: pd.DataFrame, configs: Mapping[str, Recipe | None]) -> list[Series]:
    """Of the finished runs with a share. Those with a pool measure it against too few tasks."""
    table = described(independent(results))
    table = table.assign(doubt=families.doubts(table), _skill=table.get("ood_skill", np.nan))
    table = table[table["share"].notna() & table["experiment"].isna()]
    table = table[table.reindex(columns=["ood_weight_pool"])["ood_weight_pool"].isna()]
    keys = training(table, but=of_tasks())
    telling, found = varied(table[["run", *keys, "state"]].assign(drift="")), []
    for _, rows in groups(table, but=of_tasks()):
        cells = []
        for _, seeds in groups(rows):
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
            measured = seeds.groupby("seed").agg(
                share=("share", "mean"), skill=("_skill", "mean"), doubt=("doubt", "max")
            )
            name = first["run"].removesuffix(f"/seed-{first['seed']}")
            cells.append(Cell(name, config, measured, bool(first["converged"])))
        found.append(Series(dict(rows[telling].iloc[0].dropna()), cells))
    return [x for x in found if x.cells]
