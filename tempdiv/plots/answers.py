"""What some runs show, in words and small tables for a reader who has never used tempdiv."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from tempdiv.analysis.thresholds import margin
from tempdiv.analysis.verdict import SHARE, SKILL, Measure
from tempdiv.plots.notes import concerns
from tempdiv.problems.base import label
from tempdiv.tables.axes import varied
from tempdiv.tables.judging import is_off_prior
from tempdiv.tables.runs import Runs
from tempdiv.tables.thresholds import THRESHOLD_PARTS, as_counted, thresholds
from tempdiv.tables.words import as_text, in_order, in_words

_M = "task_diversity"
_MEASURES = (SKILL, SHARE)
_DESCRIBING = ("process", "model", "num_examples", "num_steps", _M, "drift")

Table = list[dict[str, str]]
"""Each row has the texts of its cells, under their headings."""


class Answer(NamedTuple):
    """The `findings` and the tables behind them, and then the `basis` on which they rest."""

    findings: list[str]
    tables: list[Table]
    basis: list[str]


class _Crossing(NamedTuple):
    """A threshold by one measure, with the range of M in which it was looked for."""

    estimate: float
    low: float
    high: float
    least: float
    most: float

    def place(self, diversity: float) -> str:
        if diversity == 0:
            return f"below {as_text(float(self.least))}"
        if diversity == math.inf:
            return f"above {as_text(float(self.most))}"
        return f"{diversity:.1f}" if diversity < 100 else f"{diversity:.0f}"

    def __str__(self) -> str:
        if math.isnan(self.estimate):
            return ""
        if math.isnan(self.low):
            interval = "no interval from one seed"
        elif self.low == math.inf or self.high == 0:
            interval = "beyond the M trained"
        else:
            interval = f"95% interval: {self.place(self.low)} to {self.place(self.high)}"
        return f"{self.place(self.estimate)} ({interval})"


def answer(runs: Runs) -> Answer:
    """A threshold for each configuration with several M, and the verdicts of all other runs."""
    kept = runs.where(excluded=False).independent()
    has_share_or_skill = kept["share"].notna() | kept["skill"].notna()
    placed = kept.where(has_share_or_skill, kept[_M] < math.inf)
    curves = [
        curve
        for _, curve in placed.group(but=[_M])
        if curve[_M].nunique() > 1 and not is_off_prior(curve).any()
    ]
    others = kept.where(~kept["run"].isin([run for curve in curves for run in curve["run"]]))
    finished = others.where(state="done")

    findings, tables = [], []
    if curves:
        named = _named(curves, varied(placed, along=_M))
        crossings = {name: _crossings(curve) for name, curve in named}
        findings.append(_of_thresholds(crossings))
        tables.append([_threshold_row(name, curve, crossings[name]) for name, curve in named])
    if finished:
        names = [_M] if kept[_M].nunique() > 1 else []
        cells = _named([cell for _, cell in finished.group()], names + varied(kept, along=_M))
        findings.append(_of_verdicts(finished, "other finished" if curves else "finished"))
        tables.append([_configuration_row(name, cell) for name, cell in cells])
    findings = [text for text in findings if text]
    if not tables:
        findings.append("No run that counts has finished, so there is no answer yet.")
    return Answer(findings, [_filled(table) for table in tables], _basis(runs))


def verdict(run: Mapping[Any, Any]) -> str:
    """A row's `reading` in a word or two, or "" if it has none."""
    reading = run["reading"]
    if pd.isna(reading):
        return ""
    if reading == run["generalising"]:
        return "generalises by share alone" if pd.isna(run["skill"]) else "generalises"
    if reading == run["memorising"]:
        return "memorises"
    return reading if reading in ("between", "neither") else f"nearest {label(reading)}"


def _named(groups: Iterable[Runs], names: list[str]) -> list[tuple[str, Runs]]:
    """Each group with its values of the settings that tell it from the others, in their order."""
    groups = list(groups)
    words = [[in_words(x, group[x].iloc[0]) for x in names or ["drift"]] for group in groups]
    texts = pd.Series([", ".join(own) for own in words])
    return [(texts[i], groups[i]) for i in texts.sort_values(key=in_order).index]


def _crossings(curve: Runs) -> dict[Measure, _Crossing]:
    found = thresholds(curve)
    return {
        measure: _Crossing(*(found[measure.prefix + part] for part in THRESHOLD_PARTS))
        for measure in _MEASURES
    }


def _of_thresholds(crossings: Mapping[str, Mapping[Measure, _Crossing]]) -> str:
    """The lowest and the highest, by the first measure that every configuration has."""
    for measure in _MEASURES:
        found = {name: both[measure] for name, both in crossings.items()}
        if any(math.isnan(crossing.estimate) for crossing in found.values()):
            continue
        start = (
            "The threshold is the number of training tasks, M, from which a model stops memorising "
            f"them and learns to solve new ones. By {measure.name}, it"
        )
        lowest, *others = sorted(found, key=lambda name: found[name].estimate)
        if not others:
            return f"{start} is {found[lowest]}."
        ends = [f"{found[name]} for “{name}”" for name in (lowest, others[-1])]
        if len(others) == 1:
            return f"{start} is {ends[0]}, and {ends[1]}."
        return f"{start} ranges from {ends[0]} to {ends[1]}."
    return ""


def _of_verdicts(finished: Runs, kind: str) -> str:
    if not (counts := _verdicts(finished)):
        return (
            f"The {kind} models have no verdict, which takes a set of tasks from the prior and "
            "both rules. The table shows how they do on new tasks."
        )
    question = "Does a model memorise its training tasks, or generalise to new ones?"
    *first, last = (f"“{word}” for {count}" for word, count in counts.items())
    if len(finished) == 1:
        return f"{question} The verdict on the one {kind} model is “{next(iter(counts))}”."
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"{question} Of the {len(finished)} {kind} models, the verdict is {listed}."


def _verdicts(runs: Runs) -> dict[str, int]:
    """How many runs have each verdict, the commonest first."""
    words = map(verdict, runs.table.to_dict("records"))
    return dict(Counter(filter(None, words)).most_common())


def _threshold_row(
    name: str, curve: Runs, crossings: Mapping[Measure, _Crossing]
) -> dict[str, str]:
    row = {"Configuration": name}
    row |= {f"Threshold M, by {x.name}": str(crossing) for x, crossing in crossings.items()}
    least, most = (as_text(float(x)) for x in (curve[_M].min(), curve[_M].max()))
    return row | {"M trained": f"{least} to {most}", "Runs": str(len(curve))}


def _configuration_row(name: str, seeds: Runs) -> dict[str, str]:
    counting = as_counted(seeds)
    row = {"Configuration": name}
    row |= {x.name.title(): _mean(counting[x.metric(seeds.roles)], ".2f") for x in _MEASURES}
    return row | {
        "Error": _mean(seeds.get("ood_mse"), ".3g"),
        "Verdict": ", ".join(f"{word} ({count})" for word, count in _verdicts(seeds).items()),
        "Seeds": str(len(seeds)),
    }


def _mean(values: pd.Series, form: str) -> str:
    known = values.dropna().to_numpy(float)
    if len(known) < 2:
        return format(known[0], form) if len(known) else ""
    return f"{known.mean():{form}} ± {margin(known):{form}}"


def _filled(table: Table) -> Table:
    """Without the columns that are empty."""
    headings = [heading for heading in table[0] if any(row[heading] for row in table)]
    return [{heading: row[heading] for heading in headings} for row in table]


def _basis(runs: Runs) -> list[str]:
    """What the runs have in common, and which of them are missing or in doubt."""
    kept = runs.where(excluded=False)
    counts = concerns(runs) | {
        "like neither rule": (kept["doubt"] == "neither").sum(),
        "unlike its other seeds, and kept": kept["flag"].notna().sum(),
    }
    doubts = [f"{count} {what}" for what, count in counts.items() if count]
    sentences = [f"Runs: {', '.join([f'{len(runs)} in all', *doubts])}."]
    shared = [
        in_words(name, runs[name].iloc[0])
        for name in _DESCRIBING
        if runs[name].notna().all() and runs[name].nunique() == 1
    ]
    if shared:
        sentences.append(f"Settings: {', '.join(shared)}.")
    compared = runs.where(runs["share"].notna()).table[["memorising", "generalising"]]
    if len(roles := compared.drop_duplicates()) == 1:
        memorising, generalising = map(label, roles.iloc[0])
        if (memorising, generalising) != tuple(roles.columns):
            sentences.append(
                f"The memorising rule is {memorising}, and the generalising one is {generalising}."
            )
    return sentences
