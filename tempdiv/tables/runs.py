"""A folder of runs in memory. Every table, threshold and figure starts from it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tempdiv.analysis.measures import score
from tempdiv.problems import Roles
from tempdiv.store.record import Record

INCIDENTAL = ("run", "folder", "seed", "init_from", "pmc_rollouts", "pmc_length")
"""The columns that tell runs apart, but do not change what a run is a seed of."""

Context = dict[str, Any]
"""The settings that tell one set of runs from the others, with its values of them."""


@dataclasses.dataclass(frozen=True, eq=False)
class Runs:
    """Some runs, with what each was and what it measured. `reading.read` makes them.

    Attributes:
        root: The folder that the runs are named from.
        table: A row for each run, with the columns of `tempdiv.results`. It also has the `folder`
            that the run came from, whether it is `excluded`, and its `doubt`: "between", "neither"
            if it is like no reference with a role, or else "".
        settings: The columns of `table` that tell configurations apart. A neutral value, such as
            R = 1, has already given way to the default part.
        records: What each `run` recorded of how it was made, or None if that cannot be read.
        measured: A row for each `run` and measured `step`, with its metrics.
    """

    root: Path
    table: pd.DataFrame
    settings: tuple[str, ...]
    records: Mapping[str, Record | None] = dataclasses.field(default_factory=dict)
    measured: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> pd.Series:
        return self.table[column]

    def get(self, column: str) -> pd.Series:
        """A column that these runs may lack, and that is then empty."""
        return self.table.reindex(columns=[column])[column]

    def holding(self, table: pd.DataFrame) -> Self:
        return dataclasses.replace(self, table=table)

    def assign(self, **columns: Any) -> Self:
        return self.holding(self.table.assign(**columns))

    def told_apart_by(self, settings: Iterable[str]) -> Self:
        return dataclasses.replace(self, settings=tuple(settings))

    def where(self, *conditions: pd.Series, **values: Any) -> Self:
        """Those that meet all the `conditions`, and have these `values` in their columns."""
        matches = pd.Series(True, self.table.index)
        for condition in [*conditions, *(self[name] == value for name, value in values.items())]:
            matches &= condition.reindex(matches.index, fill_value=False)
        return self.holding(self.table[matches])

    def group(self, but: Iterable[str] = ()) -> Iterator[tuple[Context, Self]]:
        """The sets of `independent` runs that differ only in the seed and the settings `but`."""
        table, free = self.independent().table, set(but)
        varied = [
            name
            for name in self.settings
            if name not in free and table[name].nunique(dropna=False) > 1
        ]
        for _, rows in table.groupby(varied or np.zeros(len(table)), dropna=False):
            context = rows[varied].iloc[0].dropna()
            yield {str(name): value for name, value in context.items()}, self.holding(rows)

    def independent(self) -> Self:
        """Each seed of a configuration once."""
        return self.where(~self["run"].isin(list(self.repeats())))

    def repeats(self) -> dict[str, str]:
        """For each run with the settings and the seed of another, the one that counts in its place.

        Among those that are not `excluded`, that is the one that got furthest and measured most.
        """
        ranks = self.table.reindex(columns=["excluded", "step"])
        ranks["measured"] = self.table.select_dtypes("number").count(axis=1)
        ranks = ranks.sort_values(["excluded", "step", "measured"], ascending=[True, False, False])
        ordered = self.table.loc[ranks.index].dropna(subset="seed")
        keys = [*self.settings, "seed", "init_from"]
        counted = ordered.groupby(keys, dropna=False)["run"].transform("first")
        pairs = zip(ordered["run"], counted, strict=True)
        return {run: other for run, other in pairs if run != other}

    def histories(self, *final: str) -> pd.DataFrame:
        """A row for each measured step, with what names its run and these `final` columns."""
        named = {*INCIDENTAL, *self.settings, *Roles._fields, "drift", *final}
        runs = self.table[[name for name in self.table if name in named]]
        rows = with_measures(runs.merge(self.measured, on="run"))
        rows["score"] = np.nan
        for roles, own in rows.groupby(list(Roles._fields)):
            rows.loc[own.index, "score"] = score(own, Roles(*roles))  # pyright: ignore[reportArgumentType]
        return rows

    @property
    def roles(self) -> Roles:
        return roles_of(self.table)


def roles_of(rows: pd.DataFrame) -> Roles:
    """Those of the one problem that these rows of results or of histories share."""
    known = rows.reindex(columns=Roles._fields).dropna()
    return Roles(*known.iloc[0]) if len(known) else Roles()


def with_measures(rows: pd.DataFrame) -> pd.DataFrame:
    """With each problem's own `share` and `skill` on new tasks.

    A plugin's own setting or metric named `skill` keeps that column.
    """
    share = pd.Series(np.nan, rows.index)
    for name in rows["generalising"].dropna().unique():
        share = share.mask(rows["generalising"] == name, rows.get(f"ood_{name}_share"))
    skill = rows.get("skill", rows.get("ood_skill", np.nan))
    # A copy joins the columns' blocks, of which pandas warns when there are a hundred.
    return rows.copy().assign(share=share.astype(float), skill=skill)


def boundaries(histories: pd.DataFrame) -> list[int]:
    """The steps at which any of these runs passed into another phase."""
    if "phase_number" not in histories:
        return []
    rows = histories.sort_values("step")
    phase = rows["phase_number"].fillna(1)
    next_phase = rows.groupby("run")["phase_number"].shift(-1).fillna(1)
    return sorted(set(rows["step"][next_phase > phase]))
