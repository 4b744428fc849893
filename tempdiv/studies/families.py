"""What the studies share: families of runs, and those that differ in M and one kind of drift."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from tempdiv.config.fields import Setting
from tempdiv.config.registry import PARTS
from tempdiv.plots.output import Named
from tempdiv.tables.axes import varied
from tempdiv.tables.runs import Context, Runs
from tempdiv.tables.words import STATIONARY, symbol


class Asked(NamedTuple):
    """A sweep's `preset`, and the `figures` that its file names. With None, the runs decide."""

    figures: tuple[str, ...] | None
    preset: str

    def among(self, figures: Iterable[str], by_default: bool) -> list[str]:
        """Those of a study's `figures` that are named or, if none is, all of them `by_default`."""
        if self.figures is None:
            return list(figures) if by_default else []
        return [name for name in figures if name in self.figures]


class Family(NamedTuple):
    """Runs that belong in one figure, and their `products`.

    `kind` and `context` tell it from the sweep's other families, and name its files.
    """

    kind: str
    context: Context
    runs: Runs
    products: Iterable[Named]


def is_plain(runs: Runs) -> bool:
    """Whether they differ only in M and the rate of one kind of drift."""
    kinds = set(runs["nonstat"].dropna()) - {"none"}
    return len(kinds) <= 1 and set(varied(runs)) <= {"task_diversity", "drift"}


def by_drift(runs: Runs) -> Iterator[tuple[str, Context, Runs]]:
    """Split runs into sets that differ only in M, the rate of one kind of drift, and the seed.

    Yields the kind, the other settings that tell this set from the rest, and its runs, with their
    `rate`. Stationary runs join every kind, at its neutral rate, such as γ = 0, or at ∞. Those
    that join none are of the kind "stationary".
    """
    kinds = [kind for kind in runs["nonstat"].dropna().unique() if kind != "none"]
    alone = runs["nonstat"] == "none"  # The stationary runs that have joined no family yet.
    for kind in [*kinds, None]:
        setting = _rate_of(kind) if kind else None
        free = ["task_diversity", "nonstat", *([setting.name] if setting else [])]
        for context, alike in runs.group(but=free):
            family = alike.where(alike["nonstat"].isin([kind, "none"]))
            is_of_kind = (family["nonstat"] == kind) if kind else alone[family.table.index]
            if not is_of_kind.any():
                continue
            alone[family.table.index] = False
            if setting and setting.name in family.table:
                neutral = setting.traits.neutral
                rate = family[setting.name].astype(float)
                rate = rate.fillna(math.inf if neutral is None else neutral)
            else:
                rate = (family["nonstat"] == kind).astype(float)
            yield kind or STATIONARY, context, family.assign(rate=rate)


def averaged(runs: Runs) -> Runs:
    """The runs of mean curves over training. Those that diverged are drawn only if all did."""
    kept = runs.where(excluded=False)
    return kept.where(kept["state"] != "diverged") or kept


def summary(family: Runs, metrics: Iterable[str]) -> pd.DataFrame:
    """For each `rate` and M of a family: `seeds`, and each metric's mean and standard error.

    `between` and `neither` count the seeds with those doubts.
    """
    done = family.where(state="done", excluded=False).table
    cells = done.groupby(["rate", "task_diversity"])
    table = pd.DataFrame({"seeds": cells.size(), "converged": cells["converged"].all()})
    for doubt in ("between", "neither"):
        table[doubt] = cells["doubt"].agg(lambda seeds, doubt=doubt: (seeds == doubt).sum())
    for name in metrics:
        if name in done:
            table[name] = cells[name].mean()
            table[f"{name}_sem"] = cells[name].sem()
    return table.reset_index()


def summary_file(family: Runs) -> Iterator[Named]:
    """The `summary` of the usual metrics, once a run has finished."""
    roles = family.roles
    names = ["mse", *(f"delta_{role}" for role in roles), roles.share, "skill"]
    names = [f"{side}_{name}" for side in ("id", "ood") for name in names]
    table = summary(family, ["score", *names, "energy_to_tasks", "energy_to_prior"])
    if len(table):
        yield "summary", table.rename(columns={"rate": "drift"})


def rate_symbol(kind: str) -> str:
    return symbol(setting.name) if (setting := _rate_of(kind)) else kind


def rate_label(kind: str, rate: float) -> str:
    if _rate_of(kind) is None:
        return kind if rate else STATIONARY
    return STATIONARY if math.isinf(rate) else f"{rate_symbol(kind)} = {rate:g}"


def _rate_of(kind: str) -> Setting | None:
    """The setting that says how fast a kind of drift is, if it has one and is loaded."""
    return PARTS["nonstat"][kind].axis() if kind in PARTS["nonstat"] else None
