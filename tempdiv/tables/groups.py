"""Which runs are seeds of the same configuration. Every table, threshold and figure asks here."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from tempdiv.config import registry
from tempdiv.config.rules import simpler

# These columns stand among the settings, but do not change what a run is a seed of.
_INCIDENTAL = ("run", "folder", "seed", "init_from", "pmc_rollouts", "pmc_length")


def training(table: pd.DataFrame, but: Iterable[str] = ()) -> list[str]:
    """The columns that tell configurations apart. In every table the settings come first."""
    names = list(table.columns)
    end = next(i for i, name in enumerate(names) if name in ("state", "step", "shift"))
    return [name for name in names[:end] if name not in (*_INCIDENTAL, *but)]


def groups(
    table: pd.DataFrame, but: Iterable[str] = ()
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The sets of `independent` runs that differ only in the seed, and in the settings `but`.

    Yields the settings that tell each set from the others, and its rows.
    """
    table = independent(table)
    keys = training(table, but)
    varied = [name for name in keys if table[name].nunique(dropna=False) > 1]
    for _, rows in table.groupby(keys, dropna=False):
        context = rows[varied].iloc[0].dropna()
        yield {str(name): value for name, value in context.items()}, rows


def independent(table: pd.DataFrame) -> pd.DataFrame:
    """Each seed of a configuration once, and each configuration written in one way."""
    if "run" not in table:  # The first release's tables of posteriors name no runs.
        return table
    return _simplified(table[~table["run"].isin(list(repeats(table)))])


def repeats(table: pd.DataFrame) -> dict[str, str]:
    """For each run with the settings and the seed of another, the one that counts in its place.

    Among those that are not `excluded`, that is the one that got furthest and measured most.
    """
    ranks = table.reindex(columns=["excluded", "step"])
    ranks["measured"] = table.select_dtypes("number").count(axis=1)
    ranks = ranks.sort_values(["excluded", "step", "measured"], ascending=[True, False, False])
    ordered = table.loc[ranks.index]
    runs = _simplified(ordered.drop_duplicates("run").dropna(subset="seed"))
    keys = [*training(runs), "seed", "init_from"]
    counted = runs.groupby(keys, dropna=False)["run"].transform("first")
    return {run: other for run, other in zip(runs["run"], counted, strict=True) if run != other}


def _simplified(table: pd.DataFrame) -> pd.DataFrame:
    """A part at its neutral value becomes the default part, as R = 1 is the stationary run."""
    neutral = {
        name: setting.traits.neutral
        for name, setting in registry.settings().items()
        if setting.chooser and setting.traits.neutral is not None and name in table
    }
    is_neutral = (table[list(neutral)] == pd.Series(neutral)).any(axis=1)
    if not is_neutral.any():
        return table
    settings = table[training(table)].astype(object)
    for index, row in settings[is_neutral].iterrows():
        for name, value in simpler(row.dropna().to_dict()).items():  # pyright: ignore[reportArgumentType]
            if name in settings:
                settings.loc[index, name] = value  # pyright: ignore[reportArgumentType, reportCallIssue]
    return table.assign(**{str(name): column.infer_objects() for name, column in settings.items()})
