"""The exact posteriors that runs with `train = false` measure."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from tempdiv.plots.output import Drawing
from tempdiv.store.csv_files import write_csv
from tempdiv.store.folder import RunFolder
from tempdiv.store.sweeps import Sweep
from tempdiv.studies.shift.figures import selection_figure
from tempdiv.studies.shift.tables import families
from tempdiv.tables.reading import final
from tempdiv.tables.runs import INCIDENTAL, Context, Runs
from tempdiv.tables.settings import columns_of

CAPTION = "How fast the exact posterior closes in on a task, as the context grows."


def posteriors(sweep: Sweep, root: Path) -> pd.DataFrame:
    """`analysis.concentration` by run, `shift` and number of `examples`, after the settings."""
    settings = {name: {"run": name, **columns_of(config)} for name, config in sweep.runs.items()}
    rows = []
    for name, config in sweep.runs.items():
        for report in final(RunFolder(root / name)).get("posterior", []):
            shared = settings[name] | {"shift": report["shift"]}
            curves = {key: curve for key, curve in report.items() if key != "shift"}
            for position in range(config.num_examples):
                values = {key: curve[position] for key, curve in curves.items()}
                rows.append(shared | {"examples": position + 1} | values)
    table = pd.DataFrame(rows)
    first = [name for own in settings.values() for name in own]
    return table.reindex(columns=list(dict.fromkeys([*first, "shift", *table])))


def write_posteriors(sweep: Sweep, root: Path) -> Path:
    return write_csv(posteriors(sweep, root), root / "posteriors" / f"{sweep.name}.csv")


def drawings(
    root: Path, sweeps: Iterable[Sweep], only: set[str] | None = None
) -> Iterator[tuple[str, str, Context, Drawing]]:
    """For each family of posteriors: its sweep, its axis, its other settings, and its figure.

    The first release kept no runs for these, but only their tables, so those are read too. With
    `only`, just the runs of those names are drawn.
    """
    tables = {path.stem: pd.read_csv(path) for path in sorted(root.glob("posteriors/*.csv"))}
    tables |= {sweep.name: table for sweep in sweeps if len(table := posteriors(sweep, root))}
    for name, table in tables.items():
        if only is not None:
            table = table[table.reindex(columns=["run"])["run"].isin(only)]
        if table.empty:
            continue
        described = list(table.columns[: list(table).index("shift")])
        table = table.assign(run=table.groupby(described, dropna=False).ngroup())
        settings = tuple(column for column in described if column not in INCIDENTAL)
        runs = Runs(root, table[list({"run", *described})].drop_duplicates("run"), settings)
        for axis, context, family in families(runs):
            rows = table.merge(family.table[["run", "level"]], on="run")
            yield name, axis, context, partial(selection_figure, rows, axis)
