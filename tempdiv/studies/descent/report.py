"""The drift at which skill passes ½ for each learning rate η, and its exponent in η.

If a model's window falls as 1/η the exponent is 1, and if drift alone decides skill it is 0.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tempdiv._common.statistics import margin
from tempdiv.analysis.measures import SKILL
from tempdiv.plots import style
from tempdiv.studies.descent import FIGURES
from tempdiv.studies.families import Asked, Family
from tempdiv.tables.runs import Runs
from tempdiv.thresholds.curve import crossing

_HALF = SKILL._replace(level=0.5)
_SERIES = ["compared_at", "learning_rate"]


def report(runs: Runs, asked: Asked) -> Iterator[Family]:
    if not asked.among(FIGURES, by_default=False):
        return
    finished = runs.where(nonstat="resample", state="done", excluded=False)
    for context, family in finished.group(but=["learning_rate", "num_resamples"]):
        skills = _late_skills(family.histories())
        products = [("runs", skills), ("exponents", _exponents(skills))]
        yield Family("descent", context, family, [*products, ("skill", partial(_figure, skills))])


def _late_skills(histories: pd.DataFrame) -> pd.DataFrame:
    """Each run's mean skill over the second half of its steps, and of a span that is equal in ηt.

    The latter controls for the lesser training at a lower rate. `changes` are of a task in a step.
    """
    rate, length = histories["learning_rate"], histories["num_steps"]
    histories = histories.assign(changes=(histories["num_resamples"] - 1) / length)
    ends = {"equal steps": length, "equal ηt": (length * rate.min() / rate).round()}
    late = pd.concat(
        histories[histories["step"].between(end / 2, end, "right")].assign(compared_at=name)
        for name, end in ends.items()
    )
    return late.groupby([*_SERIES, "changes", "seed"], as_index=False)[["skill"]].mean()


def _exponents(skills: pd.DataFrame) -> pd.DataFrame:
    """The drift `needed` at each rate, as a geometric mean over seeds, and its `exponent` in η.

    That is the mean of the seeds' slopes, with its 95% interval from `low` to `high`. It is NaN
    unless every seed passes ½ within the grid at every rate, and there are two rates or more.
    """
    tables = []
    for name, rows in skills.groupby("compared_at"):
        curves = rows.groupby(["seed", "learning_rate"])[["changes", "skill"]]
        needed = curves.apply(_needed).unstack()
        logs = needed.where((needed > 0) & (needed < np.inf)).apply(np.log)
        x = np.log(needed.columns.to_series())
        x -= x.mean()
        slopes = logs.dot(x) / x.pow(2).sum()
        mean, error = slopes.mean(skipna=False), margin(slopes.to_numpy())
        table = logs.mean(skipna=False).apply(np.exp).reset_index(name="needed")
        table.insert(0, "compared_at", name)
        interval = {"exponent": mean, "low": mean - error, "high": mean + error}
        tables.append(table.assign(**interval, seeds=len(slopes)))
    return pd.concat(tables)


def _needed(curve: pd.DataFrame) -> float:
    return crossing(list(curve["changes"]), curve["skill"].to_numpy(), _HALF.level)


def _figure(skills: pd.DataFrame) -> Figure:
    """Skill against the drift, and against the drift over η, with a row for each comparison."""
    comparisons, rates = skills.groupby("compared_at"), sorted(set(skills["learning_rate"]))
    figure, axes = style.panels(len(comparisons), 2, sharex="col", sharey=True)
    for pair, (name, rows) in zip(axes, comparisons, strict=True):
        for rate, colour in zip(rates, style.ordered_colours(len(rates)), strict=True):
            seeds = rows[rows["learning_rate"] == rate].groupby("changes")["skill"]
            mean, line = seeds.mean(), {"label": f"η = {rate:g}", "marker": "."}
            for ax, x in zip(pair, [mean.index, mean.index / rate], strict=True):
                style.band(ax, x, mean, seeds.sem(), colour, **line)
        for ax in pair:
            style.mark_level(ax, _HALF)
            ax.set(xscale="log", title=f"at {name}")
            ax.xaxis.set_major_formatter("{x:g}")
        pair[0].set_ylabel("skill on new tasks")
    axes[-1, 0].set_xlabel("changes of a task per step")
    axes[-1, 1].set_xlabel("changes of a task per step, over η")
    order = [f"η = {rate:g}" for rate in rates]
    style.legend(figure, style.over_seeds(skills["seed"].nunique() > 1), order)
    return figure
