"""Any runs along any settings or metrics: the table behind one figure."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempdiv.analysis.verdict import MEASURES
from tempdiv.config import registry
from tempdiv.errors import InputError, suggest
from tempdiv.tables import families
from tempdiv.tables.groups import groups, independent, training

_MOST_PANELS = 24
_NAMES = (
    "step",
    "seed",
    "run",
    "folder",
    "drift",
    "init_from",
    "pmc_rollouts",
    "pmc_length",
    "flag",
    "code_version",
)
"""Beside the settings, the columns whose values name runs and are not measured."""

THRESHOLDS = {f"{x.prefix}threshold": x for x in MEASURES}
"""The names of the axes that are found over M and the seeds, each with what it is measured by."""


class Axes(NamedTuple):
    """The columns that a figure sets against each other. With `heat`, `x` and `y` are a grid."""

    x: str
    y: str
    hue: str | None = None
    col: str | None = None
    heat: str | None = None

    @classmethod
    def named(cls, table: pd.DataFrame, *names: str | None) -> "Axes":
        """From what a user typed. By default, the share or else the loss, over the steps.

        The default grid of a heat map is M by the step.
        """
        known = [*table.columns[table.notna().any()], *training(table), "skill"]
        known += THRESHOLDS
        found = []
        for flag, name in zip(cls._fields, names, strict=True):
            if name is not None:
                word = name if name in known else name.replace("-", "_")
                if (name := registry.aliases().get(word, word)) not in known:
                    hint = suggest(
                        word, [*known, *registry.aliases()], "Give a column of results.csv."
                    )
                    raise InputError(
                        f"--{flag} is {word}, no setting or metric of these runs. {hint}"
                    )
            found.append(name)
        x, y, hue, col, heat = found
        if heat:
            x = x or ("step" if y == "task_diversity" else "task_diversity")
            return cls(x, y or ("task_diversity" if x == "step" else "step"), hue, col, heat)
        return cls(
            x or ("drift" if y in THRESHOLDS else "step"), y or usual_metric(table), hue, col
        )

    @property
    def value(self) -> str:
        """The name of the number that the figure shows."""
        return self.heat or self.y

    @property
    def has_threshold(self) -> bool:
        return any(name in THRESHOLDS for name in self)

    def __str__(self) -> str:
        aliases = {name: alias for alias, name in registry.aliases().items()}
        names = [self.value, self.x, self.y if self.heat else self.hue, self.col]
        value, *others = (aliases.get(x) or x for x in names if x)
        return "_".join([value, "over" if self.heat else "by", *dict.fromkeys(others)]).replace(
            "/", "-"
        )


class Comparison(NamedTuple):
    """`rows` have the axes' columns and a `series`, which is empty or names a line.

    Rows that are runs also have their `doubt`, as `families.doubts` gives it.
    """

    axes: Axes
    rows: pd.DataFrame
    is_scatter: bool

    @property
    def shows_verdict(self) -> bool:
        """Whether it has runs' shares or skills, and so must mark the doubtful ones."""
        is_named = any(name.endswith(("share", "skill")) for name in self.axes if name)
        return is_named and "doubt" in self.rows

    def summary(self) -> pd.DataFrame:
        """The figure's numbers: each point's mean, `sem` and `seeds`, or else the rows.

        `between` and `neither` count a point's seeds with those doubts.
        """
        if self.is_scatter or self.axes.has_threshold:
            return self.rows
        x, y, hue, col, heat = self.axes
        keys = [name for name in dict.fromkeys([col, y if heat else hue, "series", x]) if name]
        value = self.axes.value
        points = self.rows.groupby(keys, dropna=False)[value]
        found = {"mean" if value in keys else value: points.mean(), "sem": points.sem()}
        found["seeds"] = points.count()
        for doubt in ("between", "neither"):
            counted = self.rows.assign(doubt=self.rows["doubt"] == doubt)
            found[doubt] = counted.groupby(keys, dropna=False)["doubt"].sum()
        return pd.DataFrame(found).reset_index()


def gather(
    read: Callable[[Path], pd.DataFrame], roots: Sequence[str | os.PathLike]
) -> pd.DataFrame:
    """One table of several folders, with each run once and named by its path."""
    parts, seen = [], set()
    for root in map(Path, roots):
        table = read(root)
        places = table["run"].map(lambda x, root=root: (root / x).resolve())
        table = table[~places.isin(seen)].copy()
        seen |= set(places)
        if len(roots) > 1:
            table["run"] = [(root / x).as_posix() for x in table["run"]]
        parts.append(pd.concat([table["run"], table.drop(columns="run")], axis=1))
        parts[-1].insert(1, "folder", root.as_posix())
    joined = pd.concat(parts, ignore_index=True)
    ends = [
        min(x.columns.get_indexer_for(x.columns.intersection(["state", "step"]))) for x in parts
    ]
    first = [name for x, end in zip(parts, ends, strict=True) for name in x.columns[:end]]
    return joined[list(dict.fromkeys([*first, *joined]))]


def described(table: pd.DataFrame) -> pd.DataFrame:
    """With `drift` in words, and each problem's own `share` and `skill` on new tasks.

    A plugin's own setting or metric named `skill` keeps that column.
    """
    share = pd.Series(np.nan, table.index)
    for name in table.get("generalising", pd.Series()).dropna().unique():
        share = share.mask(table["generalising"] == name, table.get(f"ood_{name}_share"))
    drift = [
        _drift(x) for x in table.reindex(columns=["phase", *registry.of_drift()]).to_dict("records")
    ]
    skill = table.get("skill", table.get("ood_skill", np.nan))
    return table.copy().assign(share=share.astype(float), skill=skill, drift=drift)


def usual_metric(table: pd.DataFrame) -> str:
    return "share" if table["share"].notna().any() else "ood_loss"


def varied(table: pd.DataFrame, given: Iterable[str] = (), along: str | None = None) -> list[str]:
    """Few settings that, with those `given`, tell apart configurations, or lines `along` one."""
    keys, drift = list(given), registry.of_drift()
    names = [x for x in training(table) if x != along]
    if not {*keys, along} & set(drift):
        names = ["drift", *(x for x in names if x not in drift)]
    names.sort(key=lambda x: x not in ("process", "task_diversity"))
    cells, found = table.drop_duplicates("run"), []
    for name in names:
        if _count(cells, [*keys, *found, name]) > _count(cells, [*keys, *found]):
            found.append(name)
    return found


def natural_axes(table: pd.DataFrame) -> list[Axes]:
    """A few figures along the settings that these runs vary."""
    names, y = varied(table), usual_metric(table)
    if not names:
        return [Axes("step", x) for x in dict.fromkeys([y, "ood_loss"])]
    names.sort(key=lambda x: (x != "task_diversity", x == "process", -table[x].nunique()))
    if table[names[0]].dtype.kind in "fi":
        names[1:] = varied(table, along=names[0])
    x, hue, col, *_ = *names, None, None
    col = col if col and table[col].nunique() <= _MOST_PANELS else None
    found = [Axes(x, metric, hue, col) for metric in (y, "ood_loss", "id_loss")]
    is_few = table[x].nunique() <= _MOST_PANELS
    found.append(Axes("step", y, hue, x) if hue and is_few else Axes("step", y, x))
    if x == "task_diversity" and hue and y == "share":
        found.append(Axes(hue, "threshold", col))
    return list(dict.fromkeys(found))


def is_measured(table: pd.DataFrame, name: str) -> bool:
    """Whether this column is a result of the runs, and not something that names them."""
    return name not in (*training(table), *_NAMES)


def compare(table: pd.DataFrame, axes: Axes, keeps_gaps: bool = False) -> Comparison:
    """From a `described` table. Settings that no axis shows go into `series`: none is averaged.

    Rows that lack what is measured are left out, unless it `keeps_gaps`.
    """
    named = [x for x in dict.fromkeys(axes) if x]
    measured = [x for x in named if is_measured(table, x)]
    # A seed that is repeated counts once, unless an axis tells its runs apart.
    table = described(pd.concat(map(independent, _parted(table, named))))
    table = _at_neutral(table, named)
    if {"skill", "skill_threshold"} & {*named} and table["skill"].isna().all():
        raise InputError(
            "No finished run here has a skill. It needs a problem with a generalising reference, "
            "and runs from earlier releases lack it: `tempdiv eval RUN` measures one of those."
        )
    if axes.has_threshold:
        table = _thresholds(table, named)
    table = table if keeps_gaps else table.dropna(subset=measured)
    if table.dropna(subset=measured).empty:
        raise InputError(f"No finished run has {' and '.join(measured)}: check `tempdiv status`.")
    if axes.col and table[axes.col].nunique() > _MOST_PANELS:
        raise InputError(f"--col {axes.col} has over {_MOST_PANELS} values: give it to --hue.")

    is_number = {x: pd.api.types.is_numeric_dtype(table[x]) for x in named}
    is_scatter = not is_number[axes.y] or any(
        x in measured and is_number[x] for x in (axes.x, axes.hue) if x
    )
    # Points are joined along a number, so there they may differ in nothing else.
    along = axes.x if is_number[axes.x] else None
    given = [x for x in named if x not in (*measured, "step", along)]
    others = [] if is_scatter else varied(table, given, along)
    parts = [] if axes.hue is None or (axes.hue in measured and is_number[axes.hue]) else [axes.hue]
    if {*named} & {*registry.of_drift()} and table["phase"].nunique(dropna=False) > 1:
        others.append("phase")  # A run's own rate of drift does not say what its phases did.
    parts = list(dict.fromkeys([*parts, *others]))
    table = table.sort_values([*parts, axes.x], key=in_order)
    series = [
        ", ".join(in_words(*x) for x in row.items()) for row in table[parts].to_dict("records")
    ]
    if axes.has_threshold:
        rows = table[list(dict.fromkeys([*named, *families.THRESHOLD_COLUMNS]))]
    else:
        rows = table[list(dict.fromkeys([*named, "run"]))].assign(doubt=families.doubts(table))
    rows = rows.assign(series=series if parts else "")
    return Comparison(axes, rows, is_scatter)


def symbol(name: str) -> str:
    """How figures name a setting or a metric."""
    if name not in registry.settings():
        return name
    traits = registry.settings()[name].traits
    return traits.symbol or traits.alias or name.replace("_", " ")


def as_text(value: Any) -> str:
    if isinstance(value, float) and not np.isnan(value):
        return f"{value:.0f}" if value.is_integer() else f"{value:g}".replace("inf", "∞")
    return "none" if value is None or value != value else str(value)


def in_words(name: Any, value: Any) -> str:
    stands_alone = name in ("drift", "run", "folder", "process")
    return as_text(value) if stands_alone else f"{symbol(name)} = {as_text(value)}"


def in_order(values: pd.Series) -> pd.Series:
    """A key that sorts "still" first, and "R = 30" before "R = 100"."""
    if values.dtype.kind in "fib":
        return values
    texts = values.map(as_text)

    def key(text: str) -> tuple[bool, list[Any]]:
        pieces = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", text)
        return text not in ("still", "none"), [
            float(x) if i % 2 else x for i, x in enumerate(pieces)
        ]

    return texts.map({x: i for i, x in enumerate(sorted(set(texts), key=key))})


def _drift(row: dict[Any, Any]) -> str:
    kind, is_phased = row.pop("nonstat"), isinstance(row.pop("phase"), str)
    own = [in_words(name, x) for name, x in row.items() if as_text(x) != "none"]
    if as_text(kind) in ("none", families.IN_PHASES):
        return families.IN_PHASES if is_phased else "still"
    return ", ".join(own if kind in ("mala", "resample") else [kind, *own])


def _parted(table: pd.DataFrame, named: list[str]) -> list[pd.DataFrame]:
    """The runs, split by those of the `named` axes that part even seeds of one configuration."""
    keys = [x for x in ("run", "folder", "code_version") if x in named]
    return [own for _, own in table.groupby(keys, dropna=False)] if keys and len(table) else [table]


def _count(table: pd.DataFrame, keys: list[str]) -> int:
    return len(table[list(dict.fromkeys(keys))].drop_duplicates()) if keys else 1


def _at_neutral(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A run of the default part takes its place on another's axis, as a still one at γ = 0."""
    for x in filter(None, map(registry.settings().get, names)):
        if x.chooser and x.traits.neutral is not None:
            is_usual = table[x.chooser] == registry.settings()[x.chooser].default
            changes = {x.name: table[x.name].astype(float).mask(is_usual, x.traits.neutral)}
            for kind in table[x.chooser][table[x.name].notna()].mode()[:1]:
                changes[x.chooser] = table[x.chooser].mask(is_usual, kind)
            table = table.assign(**changes)
        if x.chooser == "nonstat" and (is_phased := table["nonstat"] == families.IN_PHASES).any():
            rates = table[x.name].map(as_text).mask(is_phased, families.IN_PHASES)
            table = table.assign(**{x.name: rates})
    return table.infer_objects()


def _thresholds(table: pd.DataFrame, named: list[str]) -> pd.DataFrame:
    """A row for each set of runs that differ only in M and the seed."""
    keys = training(table, but=["task_diversity"])
    for name in set(named) - {*keys, *THRESHOLDS, "drift", "folder", "code_version"}:
        raise InputError(
            f"A threshold is found over M and the seeds, so it has no {name}: give a setting."
        )
    rows = []
    finite = table[table["share"].notna() & (table["state"] == "done")]
    for place in _parted(finite, named):
        for _, runs in groups(place, but=["task_diversity"]):
            found = families.thresholds(runs.assign(drift=0)).drop(columns="drift").iloc[0]
            rows.append({**runs.iloc[0], "task_diversity": None, **found})
    if not rows or finite["task_diversity"].nunique() < 2:
        raise InputError(
            "A threshold needs finished runs with a share, at two or more values of M."
        )
    return pd.DataFrame(rows)
