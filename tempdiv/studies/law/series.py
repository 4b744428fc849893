"""The sets of runs that share a window, and the law fitted to each."""

import dataclasses
import functools
import logging
import math
from typing import Any, Literal

import numpy as np
import pandas as pd

from tempdiv.analysis.measures import SHARE, Measure
from tempdiv.config import Config, registry
from tempdiv.config.build import build
from tempdiv.errors import InputError
from tempdiv.studies.law.fit import WINDOWS, Evidence, Law, faded
from tempdiv.tables.axes import varied
from tempdiv.tables.runs import Runs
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


def is_stationary(config: Config) -> bool:
    """Whether its tasks never change, however that is written."""
    diversities = curve(config, "sharp")
    return not config.phase and diversities[0] == diversities[-1]


def kind_of(config: Config) -> str:
    """The kind of drift, in words."""
    if config.phase:
        return "in phases"
    kind = "stationary" if config.nonstat == "none" else config.nonstat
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


@dataclasses.dataclass(frozen=True)
class DriftSeries:
    """Cells that differ only in their tasks. `context` tells it from the folder's other series.

    Its law is of one `measure`, with a window of one `shape`.
    """

    context: dict[str, Any]
    cells: list[Cell]
    measure: Measure = SHARE
    shape: WindowShape = USUAL_SHAPE

    def by(self, measure: Measure) -> "DriftSeries":
        """The series of those cells that have this measure."""
        cells = [cell for cell in self.cells if cell.seeds[measure.name].notna().any()]
        return dataclasses.replace(self, cells=cells, measure=measure)

    def values(self, cell: Cell) -> pd.Series:
        """The measure of each of the cell's seeds."""
        return cell.seeds[self.measure.name].dropna()

    @property
    def stationary(self) -> list[Cell]:
        """By M. The same run written in two ways, as with γ = 0, counts once."""
        usable = [cell for cell in self.cells if cell.converged and is_stationary(cell.config)]
        usable.sort(key=lambda cell: len(cell.seeds))
        by_size = {cell.config.num_tasks: cell for cell in usable}  # The one with most seeds stays.
        return [cell for _, cell in sorted(by_size.items())]

    @property
    def drifting(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.converged and not is_stationary(cell.config)]

    def lacks(self) -> str | None:
        """The runs to add before the law can be fitted, if any."""
        if len(self.stationary) < 2:
            return (
                "a stationary series: add runs without drift at M = 2, 4, 8, … up to a share "
                "above ½"
            )
        if not self.drifting:
            middle = self.stationary[(len(self.stationary) - 1) // 2].config.num_tasks
            return f"usable runs under drift: add some, such as --M {middle} --R 100"
        return None

    def evidence(self) -> Evidence:
        cells = [*self.stationary, *self.drifting]
        seeds = sorted({seed for cell in cells for seed in self.values(cell).index})
        stationary = np.array([self.values(cell).reindex(seeds) for cell in self.stationary], float)
        drifting = np.array([self.values(cell).reindex(seeds) for cell in self.drifting], float)
        sizes = np.array([cell.config.num_tasks for cell in self.stationary], float)
        curves = np.array([curve(cell.config, self.shape) for cell in self.drifting])
        return Evidence(sizes, stationary, curves, drifting, self.measure.level)

    def table(self, law: Law) -> pd.DataFrame:
        """A row per cell: its mean share or skill, and that of the `law` and of each of `RIVALS`.

        `constant` is the mean of the drifting cells. `no_window` ignores the drift, `total` counts
        every task ever seen, and `midpoint` is half way between those two.
        """
        constant = np.mean([self.values(cell).mean() for cell in self.drifting])
        return pd.DataFrame([self._row(cell, law, float(constant)) for cell in self.cells])

    def held_out(self) -> pd.DataFrame:
        """The drifting cells' `table`, with each left out of its own `law` and `constant`."""
        evidence = self.evidence()
        table = self.table(evidence.fit())
        drifting = table[table["converged"] & (table["kind"] != "stationary")]
        return drifting.assign(law=evidence.held_out(), constant=evidence.held_out_constant())

    def errors(self, table: pd.DataFrame) -> dict[str, float]:
        """Over these rows of `table`: each account's root mean square error, and the seeds'."""
        misses = {name: table[name] - table[self.measure.name] for name in ("law", *RIVALS)}
        misses["noise"] = table["sem"]
        return {name: math.sqrt((miss**2).mean()) for name, miss in misses.items()}

    def _row(self, cell: Cell, law: Law, constant: float) -> dict[str, Any]:
        values = self.values(cell)
        own_curve = curve(cell.config, self.shape)
        no_window, total = law.share(curve(cell.config, "sharp")[[0, -1]]).tolist()
        return {
            "cell": cell.name,
            "kind": "stationary" if is_stationary(cell.config) else kind_of(cell.config),
            "task_diversity": cell.config.stages()[-1].num_tasks,
            "converged": cell.converged,
            "seeds": len(values),
            "between": (cell.seeds["doubt"] == "between").sum(),
            "neither": (cell.seeds["doubt"] == "neither").sum(),
            self.measure.name: values.mean(),
            "sem": values.sem(),
            "window": law.window,
            "effective_diversity": law.diversity(own_curve),
            "law": law.predict(own_curve),
            "constant": constant,
            "midpoint": (no_window + total) / 2,
            "no_window": no_window,
            "total": total,
        }


def series_of(runs: Runs) -> list[DriftSeries]:
    """Of the finished runs with a share. Those with a pool measure it against too few tasks."""
    runs = runs.independent()
    runs = runs.where(
        runs["share"].notna(), runs["experiment"].isna(), runs.get("ood_weight_pool").isna()
    )
    others = [name for name in runs.settings if name not in of_tasks()]
    telling = varied(runs.told_apart_by(others).assign(drift=""))
    all_series = []
    for _, alike in runs.group(but=of_tasks()):
        if cells := [cell for _, seeds in alike.group() if (cell := _cell(seeds))]:
            all_series.append(DriftSeries(dict(alike.table[telling].iloc[0].dropna()), cells))
    return all_series


def _cell(seeds: Runs) -> Cell | None:
    """The cell of one configuration's runs, or None if the law must leave them out."""
    first = seeds.table.iloc[0]
    record = seeds.records[first["run"]]
    if not (config := record and record.config):
        return None
    try:
        config.specs()
    except InputError as error:
        logging.getLogger("tempdiv").warning(f"{first['run']} is left out of the fit. {error}")
        return None
    if any(stage.learning_rate != config.learning_rate for stage in config.stages()):
        return None  # Its window is not the others'.
    by_seed = seeds.assign(skill=seeds.get("ood_skill")).table.groupby("seed")
    measured = by_seed.agg({"share": "mean", "skill": "mean", "doubt": "max"})
    name = first["run"].removesuffix(f"/seed-{first['seed']}")
    return Cell(name, config, measured, bool(first["converged"]))
