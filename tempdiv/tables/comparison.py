"""Any runs along any settings or metrics: the table behind one figure."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tempdiv._common.statistics import margin
from tempdiv.analysis.measures import MEASURES, SCORE, SKILL, Measure
from tempdiv.config import registry
from tempdiv.errors import InputError, either
from tempdiv.tables.axes import MOST_PANELS, THRESHOLDS, Axes, is_measured, measure_of, varied
from tempdiv.tables.controls import Versus, controls
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import is_off_prior
from tempdiv.tables.settings import IN_PHASES
from tempdiv.tables.thresholds import (
    THRESHOLD_COLUMNS,
    THRESHOLD_PARTS,
    curve_of,
    thresholds,
    thresholds_by_step,
)
from tempdiv.tables.words import as_text, in_order, in_words


class Comparison(NamedTuple):
    """`rows` have the axes' columns and a `series`, which is empty or names a line.

    Rows that are runs also have their `doubt`, as in `Runs`. If they are compared with controls,
    `versus` names those in words, and each row has its own control's value as `_control`.
    A pair with a run that failed has no values, and `_is_lost`. The runs that have no control are
    left out, and counted as `unpaired`. Skills over M may have the exact memoriser's as `_ceiling`.

    Its `crossings` are where the measure that it shows passes its level, if it can mark those.
    Each has its `threshold`, `low` and `high`, its panel, and its `series` or, in a heat map, its
    `step`.
    """

    axes: Axes
    rows: pd.DataFrame
    is_scatter: bool
    versus: str = ""
    unpaired: int = 0
    crossings: pd.DataFrame | None = None

    @property
    def shows_verdict(self) -> bool:
        """Whether it has runs' scores, shares or skills, and so must mark the doubtful ones."""
        is_named = any(name.endswith(("score", "share", "skill")) for name in self.axes if name)
        return is_named and "doubt" in self.rows

    def values(self) -> pd.Series:
        """Each row's number, or its difference from its control's."""
        own = self.rows[self.axes.value]
        return own - self.rows["_control"] if self.versus else own

    def summary(self) -> pd.DataFrame:
        """The figure's numbers: each point's mean, `sem` and `seeds`, or else the rows.

        Against controls, a point has its mean and the `control`'s, and their `difference` over its
        `pairs` of runs, from `low` to `high` at 95%. It has `lost` the pairs in which a run
        diverged or failed. `between` and `neither` count its seeds or pairs with those doubts.
        """
        if self.is_scatter or self.axes.has_threshold:
            return self.rows
        x, y, hue, col, heat = self.axes
        keys = [name for name in dict.fromkeys([col, y if heat else hue, "series", x]) if name]
        value = self.axes.value
        points = self.rows.assign(_value=self.values()).groupby(keys, dropna=False)
        values = points["_value"]
        mean = values.mean()
        if self.versus:
            half = values.agg(lambda pairs: margin(pairs.dropna().to_numpy()))
            columns = {
                value: points[value].mean(),
                "control": points["_control"].mean(),
                "difference": mean,
                "low": mean - half,
                "high": mean + half,
                "pairs": values.count(),
                "lost": points["_is_lost"].sum(),
            }
        else:
            mean_name = "mean" if value in keys else value
            columns = {mean_name: mean, "sem": values.sem(), "seeds": values.count()}
        for doubt in ("between", "neither"):
            marked = self.rows.assign(doubt=self.rows["doubt"] == doubt)
            columns[doubt] = marked.groupby(keys, dropna=False)["doubt"].sum()
        table = pd.DataFrame(columns).reset_index()
        return table.sort_values(keys, key=in_order, na_position="first", ignore_index=True)

    def sizes(self) -> pd.Series:
        """The number of seeds, or of pairs, at each point of the `summary`."""
        return self.summary()["pairs" if self.versus else "seeds"]

    def has_spread(self) -> bool:
        """Whether any point rests on several seeds, and so has an error or an interval."""
        if self.axes.value in THRESHOLDS:
            return bool(self.rows[f"{THRESHOLDS[self.axes.value].prefix}low"].notna().any())
        return not (self.is_scatter or self.axes.has_threshold) and self.sizes().max() > 1


def compare(runs: Runs, axes: Axes, versus: Versus | None = None) -> Comparison:
    """The runs that are not excluded, along these axes, and against any controls."""
    # A seed that is repeated counts once, unless an axis tells its runs apart.
    places = [name for name in ("run", "folder") if name in axes and not versus]
    counting = runs.where(excluded=False).told_apart_by([*runs.settings, *places]).independent()
    table = counting.table
    if "step" in axes and not axes.has_threshold:
        table = _over_steps(counting, axes)
    absent = {*axes} - {*table, None, *THRESHOLDS}
    rows = runs.holding(table.reindex(columns=[*table, *absent]))
    if versus:
        return _against(rows, axes, counting, versus)
    if axes.heat:
        return _grid(rows, axes)._replace(crossings=_over_training(counting, axes))
    if _has_one_ceiling(rows, axes):
        rows = rows.assign(_ceiling=rows.get("ood_memoriser_skill"))
    found = _lines(rows, axes)
    return found._replace(crossings=_along_setting(rows, found))


def _over_training(runs: Runs, axes: Axes) -> pd.DataFrame | None:
    """The threshold at each step, for a heat map over M and the step."""
    measure = measure_of(axes.value)
    if measure is None or {axes.x, axes.y} != {"task_diversity", "step"}:
        return None
    if axes.col not in (None, "drift", *runs.settings):  # A panel then lacks some of the seeds.
        return None
    table = _thresholds_of_groups(runs.where(state="done"), True, [measure])
    if table.empty or np.isinf(runs["task_diversity"]).any():  # M then has places, and no scale.
        return None
    table = _at_neutral(table, [name for name in [axes.col] if name and name in table])
    return table.rename(columns={measure.prefix + name: name for name in THRESHOLD_PARTS})


def _along_setting(runs: Runs, found: Comparison) -> pd.DataFrame | None:
    """Where each line of the score against a numeric setting crosses ½."""
    x, y, _, col, _ = found.axes
    is_numeric_setting = x in runs.settings and found.rows[x].dtype.kind in "fi"
    if y != SCORE.name or not is_numeric_setting or found.is_scatter or is_off_prior(runs).any():
        return None
    # The figure's own rows have a stationary run at its place on an axis of drift.
    rows, keys = found.rows.assign(seed=runs["seed"]), list(filter(None, ["series", col]))
    crossings = [
        (*names, *curve_of(runs.holding(own), SCORE, over=x).threshold)
        for names, own in rows.groupby(keys, dropna=False)
    ]
    return pd.DataFrame(crossings, columns=[*keys, "threshold", "low", "high"])


def _has_one_ceiling(runs: Runs, axes: Axes) -> bool:
    """Whether the figure is of the skill over M, and each panel's runs face one problem."""
    if axes.x != "task_diversity" or measure_of(axes.y) != SKILL:
        return False
    within_panels = varied(runs, filter(None, [axes.col]), along=axes.x)
    return set(within_panels) <= {"drift", *registry.of_drift()}


def _against(rows: Runs, axes: Axes, runs: Runs, versus: Versus) -> Comparison:
    """Those of the `rows` of these `runs` whose control has a value too, at the same step."""
    if axes.has_threshold:
        raise InputError(
            "--versus pairs runs by seed, but a threshold is found from all the seeds at once. "
            "Compare the curves with --y score, or use `tempdiv threshold` for a ratio."
        )
    value = axes.value
    plain = _lines(rows, Axes(axes.x, value, axes.y if axes.heat else axes.hue, axes.col))
    if plain.is_scatter or not is_measured(rows, value):
        raise InputError(
            "--versus needs a measured number as --y or --heat, and settings or step as the other "
            "axes."
        )
    table = rows.table[rows[value].notna() | rows["has_failed"]]
    usable = runs.where(runs["run"].isin(table["run"]))
    if not usable.where(versus.among(runs), has_failed=False):
        raise InputError(f"No control has {value} to compare with: check `tempdiv status`.")

    keys = ["_partner", "step"] if "step" in axes else ["_partner"]
    theirs = table.rename(columns={"run": "_partner", value: "_control", "doubt": "_doubt"})
    table = table.assign(_partner=table["run"].map(controls(usable, versus)))
    table = table.merge(theirs[[*keys, "_control", "_doubt"]], "left", keys)
    failed = runs.where(has_failed=True)["run"]
    is_lost = table["_partner"].notna() & (table["has_failed"] | table["_partner"].isin(failed))
    table[[value, "_control"]] = table[[value, "_control"]].mask(is_lost)
    table = table.assign(_is_lost=is_lost).drop(columns="diverged", errors="ignore")
    if table["_control"].isna().all():
        raise InputError("No run was measured at the same step as its control: give another --x.")
    # A pair has the graver of its two runs' doubts.
    is_graver = (table["_doubt"] == "neither") | (table["doubt"] == "")
    table = table.assign(doubt=table["doubt"].mask(is_graver, table["_doubt"]))

    if axes.heat:
        found = _grid(rows.holding(table[table["_control"].notna() | is_lost]), axes)
    else:  # The controls stay until the lines are named, so that each name says what was changed.
        is_in_pair = table["_partner"].notna() | table["run"].isin(table["_partner"])
        found = _lines(rows.holding(table[is_in_pair]), axes, keeps_gaps=True)
    paired = found.rows[found.rows["_control"].notna() | found.rows["_is_lost"]]
    unpaired = len(usable.where(~versus.among(runs))) - paired["run"].nunique()
    return found._replace(rows=paired, versus=versus.in_words(runs), unpaired=unpaired)


def _over_steps(runs: Runs, axes: Axes) -> pd.DataFrame:
    """The histories of these runs, with those of their final results that the figure needs."""
    names = {*axes, "doubt", "has_failed"} - {*runs.measured, "score", "share", "skill"}
    rows = runs.histories(*filter(None, names))
    if not axes.heat:
        rows["diverged"] = rows["run"].isin(runs.where(state="diverged")["run"])
    unmeasured = runs.where(~runs["run"].isin(rows["run"])).table
    if axes.heat and len(unmeasured):  # These keep their cells, which stay empty.
        known = unmeasured[unmeasured.columns.intersection(rows.columns)].dropna(axis=1, how="all")
        rows = pd.concat([rows, known.assign(step=runs.measured["step"].max())], ignore_index=True)
    # A doubt is of a run's end, and is marked there alone.
    is_last = rows["step"] == rows.groupby("run")["step"].transform("max")
    return rows.assign(doubt=rows["doubt"].where(is_last, ""))


def _grid(runs: Runs, axes: Axes) -> Comparison:
    """The runs that have a value of `heat`, each in its cell. One that has failed has no value."""
    x, y, hue, col, heat = axes
    assert heat is not None
    if hue:
        raise InputError("--hue does not apply with --heat, which sets the colours: use --col.")
    if len({x, y, col, heat}) < 4:
        raise InputError("--heat, --x, --y and --col must differ: give each a name of its own.")
    for flag, name in {"x": x, "y": y}.items():
        if is_measured(runs, name):
            raise InputError(f"--{flag} is {name}, which forms no grid: give a setting, or step.")
    if not is_measured(runs, heat) or runs.get(heat).dtype.kind not in "fi":
        raise InputError(f"--heat is {heat}, which is no measured number: give one, such as score.")

    if heat not in THRESHOLDS:
        runs = runs.assign(**{heat: runs[heat].mask(runs["has_failed"])})
    comparison = _lines(runs, Axes(x, heat, y, col), keeps_gaps=True)
    cells = [name for name in (col, y, x) if name]
    series_per_cell = comparison.rows.groupby(cells, dropna=False)["series"].nunique()
    if (series_per_cell > 1).any():
        free = ["task_diversity"] if axes.has_threshold else []
        names = varied(runs, [*free, *(name for name in cells if name != "step")])
        raise InputError(
            f"A cell of {x} by {y} would hold runs that differ in {either(names)}. "
            f"Add --col {names[0]}, or choose one value with --where."
        )
    return Comparison(axes, comparison.rows.assign(series=""), is_scatter=False)


def _lines(runs: Runs, axes: Axes, keeps_gaps: bool = False) -> Comparison:
    """Settings that no axis shows go into `series`: none is averaged.

    Rows that lack what is measured are left out, unless it `keeps_gaps`.
    """
    named = [name for name in dict.fromkeys(axes) if name]
    measured = [name for name in named if is_measured(runs, name)]
    for name in named:
        measure = THRESHOLDS[name].name if name in THRESHOLDS else name
        if measure in ("score", "skill") and runs[measure].isna().all():
            raise InputError(
                f"No finished run here has a {measure}. It needs a problem with a generalising "
                "reference, and tasks from the prior. Runs that an earlier release stored without "
                "a skill have only share and share_threshold: `tempdiv eval RUN` gives their score."
            )
    table = _thresholds(runs, named) if axes.has_threshold else runs.table
    table = _at_neutral(table, named)
    if not keeps_gaps:
        table = table.dropna(subset=measured)
    if table.dropna(subset=measured).empty:
        raise InputError(f"No finished run has {' and '.join(measured)}: check `tempdiv status`.")
    if axes.col and table[axes.col].nunique() > MOST_PANELS:
        raise InputError(f"--col {axes.col} has over {MOST_PANELS} values: give it to --hue.")

    numeric = {name for name in named if pd.api.types.is_numeric_dtype(table[name])}
    metrics = numeric.intersection(measured)
    is_scatter = axes.y not in numeric or axes.x in metrics or axes.hue in metrics

    series_keys = []
    if axes.hue is not None and axes.hue not in metrics:
        series_keys.append(axes.hue)
    if not is_scatter:
        # Points are joined along a number, so there they may differ in nothing else.
        along = axes.x if axes.x in numeric else None
        given = [name for name in named if name not in (*measured, "step", along)]
        series_keys += varied(runs.holding(table), given, along)
    shows_drift = any(name in named for name in registry.of_drift())
    if shows_drift and table["phase"].nunique(dropna=False) > 1:
        series_keys.append("phase")  # A run's own rate of drift does not say what its phases did.
    if "diverged" in table and table["diverged"].any():
        series_keys.append("diverged")  # Their curves are drawn, but join no others in a mean.
    return Comparison(axes, _rows(table, axes, list(dict.fromkeys(series_keys))), is_scatter)


def _rows(table: pd.DataFrame, axes: Axes, series_keys: list[str]) -> pd.DataFrame:
    """A comparison's rows in order, each with its values of `series_keys` in words as `series`."""
    named = [name for name in axes if name]
    table = table.sort_values([*series_keys, axes.x], key=in_order, na_position="first")
    if axes.has_threshold:
        settings = [name for name in dict.fromkeys(named) if name not in THRESHOLDS]
        rows = table[[*settings, *THRESHOLD_COLUMNS]]
    else:
        more = [name for name in ("_control", "_is_lost", "_ceiling") if name in table]
        rows = table[list(dict.fromkeys([*named, "run", "doubt", *more]))]
    if not series_keys:
        return rows.assign(series="")
    series = []
    for settings in table[series_keys].to_dict("records"):
        words = ["diverged"] if settings.pop("diverged", False) else []
        series.append(", ".join([*(in_words(*setting) for setting in settings.items()), *words]))
    return rows.assign(series=series)


def _at_neutral(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A run of the default part takes its place on another's axis, as a stationary one at γ = 0."""
    settings = registry.settings()
    for setting in [settings[name] for name in names if name in settings]:
        name, chooser = setting.name, setting.chooser
        if chooser and setting.traits.neutral is not None:
            is_usual = table[chooser] == settings[chooser].default
            changes = {name: table[name].astype(float).mask(is_usual, setting.traits.neutral)}
            commonest_kinds = table[chooser][table[name].notna()].mode()
            if len(commonest_kinds):
                changes[chooser] = table[chooser].mask(is_usual, commonest_kinds.iloc[0])
            table = table.assign(**changes)
        elif setting.traits.neutral is not None:
            filled = [setting.traits.neutral if pd.isna(x) else x for x in table[name]]
            table = table.assign(**{name: filled})
        if chooser == "nonstat":
            is_phased = table["nonstat"] == IN_PHASES
            if is_phased.any():
                rates = table[name].map(as_text).mask(is_phased, IN_PHASES)
                table = table.assign(**{name: rates})
    return table.infer_objects()


def _thresholds(runs: Runs, named: list[str]) -> pd.DataFrame:
    """A row for each set of runs that differ only in M and the seed."""
    keys = set(runs.settings) - {"task_diversity"}
    if unusable := set(named) - {*keys, *THRESHOLDS, "drift", "folder", "step"}:
        name = next(iter(unusable))
        raise InputError(
            f"A threshold is found over M and the seeds, so it has no {name}: give a setting."
        )
    finished = runs.where(runs["share"].notna() | runs["score"].notna(), state="done")
    if finished["task_diversity"].nunique() < 2:
        raise InputError(
            "A threshold needs finished runs with a score, at two or more values of M."
        )
    if "folder" in named:
        finished = finished.told_apart_by([*runs.settings, "folder"])
    return _thresholds_of_groups(finished, "step" in named, MEASURES)


def _thresholds_of_groups(runs: Runs, by_step: bool, measures: Iterable[Measure]) -> pd.DataFrame:
    rows = []
    for _, own in runs.group(but=["task_diversity"]):
        found = thresholds_by_step(own, measures) if by_step else [thresholds(own, measures)]
        rows += [{**own.table.iloc[0], "task_diversity": None, **numbers} for numbers in found]
    return pd.DataFrame(rows)
