"""The axes of a figure: those that a user names, and those that a folder's runs call for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from tempdiv.analysis.measures import MEASURES, Measure
from tempdiv.config import registry
from tempdiv.errors import InputError, suggest
from tempdiv.tables.runs import INCIDENTAL, Runs
from tempdiv.tables.words import full_name, short_name

MOST_PANELS = 24

THRESHOLDS = {f"{measure.prefix}threshold": measure for measure in MEASURES}
"""The names of the axes that are found over M and the seeds, each with what it is measured by."""


class Axes(NamedTuple):
    """The columns that a figure sets against each other. With `heat`, `x` and `y` are a grid."""

    x: str
    y: str
    hue: str | None = None
    col: str | None = None
    heat: str | None = None

    @classmethod
    def named(cls, runs: Runs, *names: str | None, compared: str | None = None) -> "Axes":
        """From what a user typed. By default, the `usual_metric` over the steps.

        The default grid of a heat map is M by the step. Where one column is `compared` with its
        controls, the default is the final difference, along M if that varies, or else that column.
        """
        known = [*runs.settings, "score", "skill", *THRESHOLDS]
        for table in (runs.table, runs.histories()):
            known += list(table.columns[table.notna().any()])
        x, y, hue, col, heat = (
            None if name is None else _column_named(name, flag, known)
            for flag, name in zip(cls._fields, names, strict=True)
        )
        if heat:
            if not x:
                x = "step" if y == "task_diversity" else "task_diversity"
            if not y:
                y = "task_diversity" if x == "step" else "step"
            return cls(x, y, hue, col, heat)
        if compared and not x:
            is_along_m = "task_diversity" not in (hue, col) and runs["task_diversity"].nunique() > 1
            x = "task_diversity" if is_along_m else compared
        if not x:
            x = "drift" if y in THRESHOLDS else "step"
        return cls(x, y or usual_metric(runs), hue, col)

    @property
    def value(self) -> str:
        """The name of the number that the figure shows."""
        return self.heat or self.y

    @property
    def has_threshold(self) -> bool:
        return any(name in THRESHOLDS for name in self)

    def __str__(self) -> str:
        names = [self.value, self.x, self.y if self.heat else self.hue, self.col]
        value, *others = (short_name(name) for name in names if name)
        words = [value, "over" if self.heat else "by", *dict.fromkeys(others)]
        return "_".join(words).replace("/", "-")


def measure_of(name: str) -> Measure | None:
    """The score, the skill or the share, if this column is one of those on new tasks."""
    name = re.sub(r"^ood_\w+_share$", "share", name).removeprefix("ood_")
    return next((measure for measure in MEASURES if measure.name == name), None)


def usual_metric(runs: Runs) -> str:
    """The score. Runs of an earlier release have only the share, and some problems only a loss."""
    return [*_measures(runs), "ood_loss"][0]


def _measures(runs: Runs) -> list[str]:
    """The names of the `MEASURES` that these runs have. A plugin's own `skill` is none of them."""
    rows = runs.histories()
    has_skill = "ood_skill" in rows and rows["skill"].equals(rows["ood_skill"])
    names = ["score", "skill", "share"] if has_skill else ["score", "share"]
    return [name for name in names if rows[name].notna().any()]


def varied(runs: Runs, given: Iterable[str] = (), along: str | None = None) -> list[str]:
    """Few settings that, with those `given`, tell apart configurations, or lines `along` one."""
    keys = list(given)
    drift_settings = registry.of_drift()
    names = [name for name in runs.settings if name != along]
    shows_drift = bool({*keys, along} & set(drift_settings))
    if not shows_drift:
        names = ["drift", *(name for name in names if name not in drift_settings)]
    names.sort(key=lambda name: name not in ("process", "task_diversity"))

    table = runs.table.drop_duplicates("run")
    telling = []
    for name in names:
        if _count(table, [*keys, *telling, name]) > _count(table, [*keys, *telling]):
            telling.append(name)
    return telling


def natural_axes(runs: Runs) -> list[Axes]:
    """A few figures along the settings that these runs vary."""
    table = runs.table
    names = varied(runs)
    measures = _measures(runs)
    metrics = [*measures, "ood_loss"]
    if not names:
        return [Axes("step", metric) for metric in metrics]

    # M comes first and the problem last. Between them, a setting with more values comes earlier.
    names.sort(
        key=lambda name: (name != "task_diversity", name == "process", -table[name].nunique())
    )
    x, *others = names
    if table[x].dtype.kind in "fi":
        others = varied(runs, along=x)
    hue = others[0] if others else None
    col = others[1] if len(others) > 1 else None
    if col and table[col].nunique() > MOST_PANELS:
        col = None

    figures = [Axes(x, metric, hue, col) for metric in (*metrics, "id_loss")]
    if hue and table[x].nunique() <= MOST_PANELS:
        figures.append(Axes("step", metrics[0], hue, col=x))
    else:
        figures.append(Axes("step", metrics[0], hue=x))
    if x == "task_diversity" and hue:
        figures += [Axes(hue, name, col) for name, by in THRESHOLDS.items() if by.name in measures]
    return list(dict.fromkeys(figures))


def is_measured(runs: Runs, name: str) -> bool:
    """Whether this column is a result of the runs, and not something that names them."""
    return name not in (*runs.settings, *INCIDENTAL, "step", "drift", "flag")


def _column_named(typed: str, flag: str, known: list[str]) -> str:
    if (name := full_name(typed, known)) not in known:
        hint = suggest(name, [*known, *registry.aliases()], "Give a column of results.csv.")
        raise InputError(f"--{flag} is {typed}, no setting or metric of these runs. {hint}")
    return name


def _count(table: pd.DataFrame, keys: list[str]) -> int:
    return len(table[list(dict.fromkeys(keys))].drop_duplicates()) if keys else 1
