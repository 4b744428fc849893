"""The tables of docs/memory.md, from the runs of `tempdiv sweep forecast`.

python benchmarks/law.py FOLDER [--out docs/tables] [--scale small] [PIECE ...]

The piece `predictions` needs only the still and resampled runs. Make it once, before the others are
trained: `held-out` and `errors` read it back as `fixed`. The rest are `arrivals`, `scaling` and
`savings`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import tempdiv
from tempdiv import analysis
from tempdiv.analysis.law import interval, jackknife_margin
from tempdiv.tables import laws
from tempdiv.tables.comparison import described
from tempdiv.tables.export import write_csv

SCALED = ["num_steps", "learning_rate", "batch_size"]


class Study:
    def __init__(self, folder: Path, scale: str, out: Path):
        self.out = out
        self.configs = tempdiv.read_sweep("forecast", scale).runs
        table = tempdiv.results(folder)
        self.runs = described(table[table["run"].isin(list(self.configs))])
        found = laws.series(table[table["run"].isin(list(self.configs))], self.configs)
        self.all = sorted(found, key=lambda x: len(x.cells))
        # Each problem's largest series is the one at its preset's settings.
        self.usual = {x.cells[0].config.process: x for x in self.all}

    def predictions(self) -> pd.DataFrame:
        rows = []
        for process, series in self.usual.items():
            law, seen = _resampled(series).evidence().fit(), set()
            for name, config in self.configs.items():
                cell, kind = name.partition("/")[0], laws.kind_of(config)
                if config.process == process and kind not in ("still", "resample", "cycle"):
                    if cell not in seen:
                        own = {"window": law.window, "law": law.predict(laws.curve(config))}
                        rows.append({"process": process, "cell": cell, "kind": kind, **own})
                    seen.add(cell)
        return pd.DataFrame(rows)

    def held_out(self) -> pd.DataFrame:
        """Resampled cells are each left out of the fit; the other kinds never entered it."""
        tables = []
        for process, series in self.usual.items():
            fitted = _resampled(series)
            table = series.table(fitted.evidence().fit()).set_index("cell")
            table.loc[[x.name for x in fitted.drifting], "law"] = fitted.evidence().held_out()
            tables.append(table[table["kind"] != "still"].reset_index().assign(process=process))
        fixed = pd.read_csv(self.out / "law_predictions.csv", index_col="cell")["law"]
        return pd.concat(tables).join(fixed.rename("fixed"), on="cell")

    def errors(self) -> pd.DataFrame:
        table, rows = self.held_out(), []
        for process, cells in table[table["converged"]].groupby("process"):
            evidence = _resampled(self.usual[process]).evidence()
            low, high = interval(lambda x: x.window, evidence.fit(), evidence.refits(), log=True)
            shared = {"process": process, "window": evidence.fit().window, "low": low, "high": high}
            kinds = {"all but resample": cells[cells["kind"] != "resample"], "all": cells}
            for kind, own in [*cells.groupby("kind"), *kinds.items()]:
                errors = _fixed_error(own, self.usual[process]) | laws.errors(own)
                rows.append(shared | {"kind": kind, "cells": len(own), **errors})
        return pd.DataFrame(rows)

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
                low, high = interval(lambda x: x.window, law, refits, log=True)
                still = analysis.crossing(law.diversities.tolist(), law.shares)
                own = {"window": law.window, "low": low, "high": high, "still_threshold": still}
                rows.append({"setting": name, "value": value, **own, **exponent})
        return pd.DataFrame(rows)


def _resampled(series: laws.Series, seeds: set[int] | None = None) -> laws.Series:
    """The cells that a window is fitted to."""
    cells = [x for x in series.cells if laws.kind_of(x.config) in ("still", "resample")]
    cells = [x for x in cells if x.config.num_resamples in (None, 10, 30, 100)]
    for i, x in enumerate(cells if seeds else []):
        cells[i] = laws.Cell(x.name, x.config, {k: x.shares[k] for k in seeds or ()}, x.converged)
    return laws.Series(series.context, cells)


def _fixed_error(cells: pd.DataFrame, series: laws.Series) -> dict[str, float]:
    """That of the fixed predictions, with half of the jackknife's 95% interval over seeds."""
    shares = pd.DataFrame({x.name: x.shares for x in series.cells})[cells["cell"]].dropna(how="all")
    error, *others = (
        np.sqrt(np.mean((x.mean().to_numpy() - cells["fixed"].to_numpy()) ** 2))
        for x in [shares, *map(shares.drop, shares.index)]
    )
    return {"fixed": error, "margin": jackknife_margin(others)}


def _paired(runs: pd.DataFrame, axis: str, base: str, metrics: list[str]) -> pd.DataFrame:
    rows = []
    for process, own in runs.groupby("process"):
        for metric in metrics:
            table = own.pivot(index="seed", columns=axis, values=metric)
            changes = table.sub(table[own[axis].agg(base)], axis=0)
            for value in table:
                mean, half = changes[value].mean(), analysis.margin(changes[value].to_numpy())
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
    pieces = ["held-out", "errors", "arrivals", "scaling", "savings"]
    parser.add_argument("pieces", nargs="*", default=pieces)
    parser.add_argument("--out", type=Path, default=Path("docs/tables"))
    parser.add_argument("--scale", default="small")
    arguments = parser.parse_args()
    study = Study(arguments.folder, arguments.scale, arguments.out)
    for piece in arguments.pieces:
        table = getattr(study, piece.replace("-", "_"))()
        write_csv(table, arguments.out / f"law_{piece}.csv")
        print(table.round(3).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
