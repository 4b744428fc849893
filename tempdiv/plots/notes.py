"""Saying on a figure which runs it rests on."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from tempdiv.plots.output import Drawing
from tempdiv.schedules.mala import LOW_ACCEPTANCE
from tempdiv.tables.runs import Context, Runs
from tempdiv.tables.screening import is_off_prior, lacks_skill
from tempdiv.tables.words import in_words


def concerns(family: Runs) -> dict[str, Any]:
    """How many of these runs are missing from a figure, or are not what it takes them for."""
    kept = family.where(excluded=False)
    return {
        "excluded": family["excluded"].sum(),
        "diverged": (kept["state"] == "diverged").sum(),
        "damaged": (kept["state"] == "damaged").sum(),
        "unfinished": (~kept["state"].isin(["done", "diverged", "damaged"])).sum(),
        "repeating a seed": len(kept.repeats()),
        "without skill": lacks_skill(kept).sum(),
        "with tasks that are not from the prior": is_off_prior(kept).sum(),
        "with a walk that seldom moves": (kept.get("acceptance_rate") < LOW_ACCEPTANCE).sum(),
    }


def notes(family: Runs, context: Context, more: Mapping[str, int] | None = None) -> list[str]:
    """A figure's settings and, if any of its runs are unusual, how many. `more` are such counts."""
    counts = {
        "excluded": family["excluded"].sum(),
        "flagged and kept": family["flag"][~family["excluded"]].notna().sum(),
        **concerns(family),
        **(more or {}),
    }
    unusual = [f"{count} {what}" for what, count in counts.items() if count]
    settings = [in_words(name, value) for name, value in context.items()]
    is_counted = unusual and len(family) > 1
    return [*settings, ", ".join([f"{len(family)} runs in all", *unusual]) if is_counted else ""]


def annotated(drawing: Drawing, words: list[str]) -> Figure:
    figure = drawing()
    title = "  ·  ".join(filter(None, [figure.get_suptitle(), *words]))
    figure.suptitle(title, fontsize="medium", parse_math=False)
    return figure
