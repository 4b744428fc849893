"""For each family of runs along a prior's or a problem's axis: its errors on shifted tasks."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from tempdiv.plots.output import Named
from tempdiv.studies.families import Asked, Family
from tempdiv.studies.shift import FIGURES, tables
from tempdiv.studies.shift.figures import positions_figure, shift_figure, tasks_figure
from tempdiv.tables.reading import shifted_errors
from tempdiv.tables.runs import Runs


def report(runs: Runs, asked: Asked) -> Iterator[Family]:
    errors = shifted_errors(runs.where(excluded=False))
    if errors.empty:
        return
    figures = asked.among(FIGURES, by_default=True)
    for axis, context, family in tables.families(runs):
        if kept := family.where(family["run"].isin(errors["run"])):
            yield Family(axis, context, family, _products(kept.table, errors, axis, figures))


def _products(
    family: pd.DataFrame, errors: pd.DataFrame, axis: str, figures: list[str]
) -> Iterator[Named]:
    errors = errors.merge(family[["run", "level", "reweight", "task_diversity"]], on="run")
    means = tables.summary(errors)
    yield "errors", means.rename(columns={"level": axis})
    if "shift" in figures and errors["shift"].nunique() > 1:
        yield "shift", partial(shift_figure, means, axis)
    if "positions" in figures:
        yield "positions", partial(positions_figure, errors, axis)
    if "tasks" in figures and family["task_diversity"].nunique() > 1:
        yield "tasks", partial(tasks_figure, errors, family, axis)
