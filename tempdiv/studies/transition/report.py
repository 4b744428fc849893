"""For each family of runs over M and one drift: its summary, its thresholds and their figures."""

import contextlib
from collections.abc import Iterator
from functools import partial

from tempdiv.analysis.measures import MEASURES
from tempdiv.errors import InputError
from tempdiv.plots.heat import heat_figure
from tempdiv.plots.output import Named
from tempdiv.studies.families import Asked, Family, averaged, by_drift, is_plain, summary_file
from tempdiv.studies.transition import FIGURES
from tempdiv.studies.transition.figures import by_rate, threshold_figure, transition_figure
from tempdiv.studies.transition.instability import instability_figure, unsteady
from tempdiv.tables.axes import Axes
from tempdiv.tables.comparison import compare
from tempdiv.tables.runs import Runs


def report(runs: Runs, asked: Asked) -> Iterator[Family]:
    if figures := asked.among(FIGURES, by_default=is_plain(runs)):
        for kind, context, family in by_drift(runs):
            yield Family(kind, context, family, _products(family, kind, figures))


def _products(family: Runs, kind: str, figures: list[str]) -> Iterator[Named]:
    yield from summary_file(family)
    kept = family.where(excluded=False)
    done = kept.where(kept.get("ood_gap").notna(), state="done")
    if done["task_diversity"].nunique() > 1 and kind != "cycle":
        if "transition" in figures:
            yield "transition", partial(transition_figure, kept, kind)
        if "threshold" in figures:
            yield "threshold", partial(threshold_figure, kept, kind)
            yield "threshold", by_rate(kept).rename(columns={"rate": "drift"})
            yield from _phase_diagrams(kept)
    if "instability" in figures and (cells := unsteady(kept)):
        yield "instability", partial(instability_figure, cells, averaged(kept).histories(), kind)


def _phase_diagrams(family: Runs) -> Iterator[Named]:
    """The score, the skill and the share, over M and the step."""
    for measure in MEASURES:
        axes = Axes("task_diversity", "step", col="drift", heat=measure.name)
        with contextlib.suppress(InputError):  # Runs of an earlier release have no skill.
            yield f"{measure.name}-diagram", partial(heat_figure, compare(family, axes))
