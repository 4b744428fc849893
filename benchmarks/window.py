"""The manual's tables of the window hypothesis, from the runs of `tempdiv sweep forecast`.

python benchmarks/window.py FOLDER [--out docs/tables] [--figure FILE] [--scale small] [PIECE ...]

The piece `predictions` needs only the stationary and resampled runs. Make it once, before the
others are trained: `registered` scores it. `held-out` and `errors` compare the two shapes of window
and their rivals, by share and by skill. The registered tests are all of the sharp window,
by share. The pieces `arrivals`, `scaling` and `savings` are made only if they are named.
"""

import argparse
import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tempdiv
from tempdiv._common.statistics import jackknife_margin, margin
from tempdiv.analysis.measures import SHARE, SKILL
from tempdiv.store.csv_files import write_csv
from tempdiv.studies.law import series as laws
from tempdiv.studies.law.figures import collapse_figure
from tempdiv.studies.law.fit import window_interval
from tempdiv.sweeps.folder import located
from tempdiv.tables.reading import read
from tempdiv.thresholds.curve import crossing

SCALED = ["num_steps", "learning_rate", "batch_size"]
FITTED_RESAMPLES = (None, 10, 30, 100)


class Study:
    def __init__(self, folder: Path, scale: str, out: Path):
        self.out = out
        self.configs = located(tempdiv.read_sweep("forecast", scale), folder).runs
        runs = read([folder])
        runs = runs.where(runs["run"].isin(list(self.configs)))
        self.runs = runs.table
        found = laws.series_of(runs)
        found = [dataclasses.replace(x, shape="sharp") for x in found]
        self.all = sorted(found, key=lambda x: len(x.cells))
        # Each problem's largest series is the one at its preset's settings.
        self.usual = {x.cells[0].config.process: x for x in self.all}

    def predictions(self) -> pd.DataFrame:
        rows = []
        for process, series in self.usual.items():
            law, seen = _resampled(series).evidence().fit(), set()
            for name, config in self.configs.items():
                cell, kind = name.partition("/")[0], laws.kind_of(config)
                if config.process == process and kind not in ("stationary", "resample", "cycle"):
                    if cell not in seen:
                        share = law.predict(laws.curve(config, "sharp"))
                        own = {"window": law.window, "law": share}
                        rows.append({"process": process, "cell": cell, "kind": kind, **own})
                    seen.add(cell)
        return pd.DataFrame(rows)

    def registered(self) -> pd.DataFrame:
        """The error of the predictions that were fixed beforehand, beside its rivals'."""
        fixed = pd.read_csv(self.out / "window_predictions.csv", index_col="cell")["law"]
        rows = []
        for process, series in self.usual.items():
            cells = _held_out(series)
            # The predictions were fixed when cells that drift in phases were named stationary.
            cells = cells.assign(cell=cells["cell"].str.replace("_drifting_", "_stationary_"))
            cells = cells[cells["converged"] & cells["cell"].isin(fixed.index)]
            cells = cells.assign(law=cells["cell"].map(fixed))
            own = {"process": process, "cells": len(cells), "margin": _margin(cells, series)}
            rows.append(own | series.errors(cells))
        return pd.DataFrame(rows)

    def held_out(self) -> pd.DataFrame:
        """Each drifting cell's measure, and what the law and its rivals make of it."""
        tables = [
            _held_out(series).rename(columns={series.measure.name: "measured"}).assign(**which)
            for which, series in self._laws()
        ]
        first = ["process", "measure", "shape"]
        return pd.concat(tables).set_index(first).reset_index()

    def errors(self) -> pd.DataFrame:
        rows = []
        for which, series in self._laws():
            evidence = _resampled(series).evidence()
            law = evidence.fit()
            low, high = window_interval(law, evidence.refits())
            shared = which | {"window": law.window, "low": low, "high": high}
            cells = _held_out(series).query("converged")
            kinds = {"all but resample": cells[cells["kind"] != "resample"], "all": cells}
            for kind, own in [*cells.groupby("kind"), *kinds.items()]:
                rows.append(shared | {"kind": kind, "cells": len(own), **series.errors(own)})
        return pd.DataFrame(rows)

    def collapse(self) -> Figure:
        """By the usual shape of window, for the cells of the fit and of the first test."""
        tables = {}
        for process, series in sorted(self.usual.items()):
            series = dataclasses.replace(series, shape=laws.USUAL_SHAPE)
            fitted = _resampled(series)
            table = series.table(fitted.evidence().fit())
            is_fitted = table["cell"].isin([x.name for x in fitted.cells])
            tables[process] = table[is_fitted | ~table["kind"].isin(["stationary", "resample"])]
        return collapse_figure(tables)

    def _laws(self) -> list[tuple[dict[str, str], laws.DriftSeries]]:
        """Each problem's series, for each measure and each shape of window."""
        return [
            (
                {"process": process, "measure": measure.name, "shape": shape},
                dataclasses.replace(self.usual[process].by(measure), shape=shape),
            )
            for process, measure, shape in itertools.product(
                sorted(self.usual), [SHARE, SKILL], ["sharp", "fading"]
            )
        ]

    def arrivals(self) -> pd.DataFrame:
        """At each M, paired by seed with the least."""
        runs = self.runs[self.runs["num_resamples"].isin([7, 13, 25, 49])]
        return _paired(runs, "task_diversity", "min", ["share", "ood_off_line", "id_off_line"])

    def savings(self) -> pd.DataFrame:
        """In each pool, paired by seed with the largest, in which no task returns."""
        runs = self.runs[self.runs["nonstat"] == "cycle"]
        share = runs["id_generalising_share"].fillna(runs["id_ridge_share"])
        return _paired(runs.assign(id_share=share), "pool_size", "max", ["id_share"])

    def scaling(self) -> pd.DataFrame:
        """The window at each value of a setting, and its exponent in that setting."""
        usual, rows = self.usual["urn"].cells[0].config, []
        for name in SCALED:
            fits = {}
            for series in self.all:
                config = series.cells[0].config
                if config.differences(usual).keys() & {"process", *SCALED} <= {name}:
                    evidence = _resampled(series, seeds={100, 101, 102}).evidence()
                    fits[getattr(config, name)] = [evidence.fit(), *evidence.refits()]
            logs = np.log([[x.window for x in own] for own in fits.values()])
            slope, *others = np.polyfit(np.log(list(fits)), logs, 1)[0]
            half = jackknife_margin(others)
            exponent = {"exponent": slope, "from": slope - half, "to": slope + half}
            for value, (law, *refits) in sorted(fits.items()):
                low, high = window_interval(law, refits)
                stationary = crossing(law.diversities.tolist(), law.shares)
                own = {
                    "window": law.window,
                    "low": low,
                    "high": high,
                    "stationary_threshold": stationary,
                }
                rows.append({"setting": name, "value": value, **own, **exponent})
        return pd.DataFrame(rows)


def _resampled(series: laws.DriftSeries, seeds: set[int] | None = None) -> laws.DriftSeries:
    """The cells that a window is fitted to."""
    cells = [x for x in series.cells if laws.kind_of(x.config) in ("stationary", "resample")]
    cells = [x for x in cells if x.config.num_resamples in FITTED_RESAMPLES]
    if seeds:
        cells = [dataclasses.replace(x, seeds=x.seeds.loc[sorted(seeds)]) for x in cells]
    return dataclasses.replace(series, cells=cells)


def _held_out(series: laws.DriftSeries) -> pd.DataFrame:
    """The resampled cells, each left out of the fit in turn, and the kinds that never enter it."""
    fitted = _resampled(series)
    table = series.table(fitted.evidence().fit())
    others = table[~table["kind"].isin(["stationary", "resample"])]
    left_out = fitted.held_out()
    return pd.concat([left_out, others.assign(constant=left_out[series.measure.name].mean())])


def _margin(cells: pd.DataFrame, series: laws.DriftSeries) -> float:
    """Half of the jackknife's 95% interval over seeds, for the error of these cells' `law`."""
    shares = pd.DataFrame({x.name: series.values(x) for x in series.cells})
    shares = shares[cells["cell"]].dropna(how="all")
    return jackknife_margin(
        [
            np.sqrt(np.mean((shares.drop(seed).mean().to_numpy() - cells["law"].to_numpy()) ** 2))
            for seed in shares.index
        ]
    )


def _paired(runs: pd.DataFrame, axis: str, base: str, metrics: list[str]) -> pd.DataFrame:
    rows = []
    for process, own in runs.groupby("process"):
        for metric in metrics:
            table = own.pivot(index="seed", columns=axis, values=metric)
            changes = table.sub(table[own[axis].agg(base)], axis=0)
            for value in table:
                mean, half = changes[value].mean(), margin(changes[value].to_numpy())
                lost = own[own[axis] == value]["reading"].str.match("neither|unigram").sum()
                rows.append(
                    {"process": process, "metric": metric, axis: value, "seeds": len(table)}
                    | {"unusable": lost, "mean": table[value].mean(), "change": mean}
                    | {"low": mean - half, "high": mean + half}
                )
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    pieces = ["registered", "held-out", "errors"]
    parser.add_argument("pieces", nargs="*", default=pieces)
    parser.add_argument("--out", type=Path, default=Path("docs/tables"))
    parser.add_argument("--figure", type=Path, help="Draw the collapse in this file too.")
    parser.add_argument("--scale", default="small")
    arguments = parser.parse_args()
    study = Study(arguments.folder, arguments.scale, arguments.out)
    if arguments.figure:
        study.collapse().savefig(arguments.figure)
    for piece in arguments.pieces:
        table = getattr(study, piece.replace("-", "_"))()
        write_csv(table, arguments.out / f"window_{piece}.csv")
        print(table.round(3).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
