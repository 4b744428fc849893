"""What some runs show, in words and small tables for a reader who has never used tempdiv."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from tempdiv._common.text import rounded
from tempdiv.analysis.measures import MEASURES, SCORE, SHARE, Measure
from tempdiv.config import registry
from tempdiv.plots.crossings import crossings_figure
from tempdiv.plots.notes import concerns
from tempdiv.plots.output import Drawing
from tempdiv.problems.base import label
from tempdiv.tables.axes import varied
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import is_off_prior
from tempdiv.tables.thresholds import curve_of, ratio_in_words
from tempdiv.tables.words import STATIONARY, as_text, in_order, in_words
from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.ratio import ratio

_M = "task_diversity"
_DESCRIBING = ("process", "model", "num_examples", "num_steps", _M, "drift")
# With more configurations, the table has their ratios, and the other figures their curves.
_MOST_SENTENCES, _MOST_CURVES = 3, 6

Table = list[dict[str, str]]
"""Each row has the texts of its cells, under their headings."""


class Answer(NamedTuple):
    """The `findings`, the tables and any `figure` behind them, and then their `basis`."""

    findings: list[str]
    tables: list[Table]
    basis: list[str]
    figure: Drawing | None = None


def answer(runs: Runs) -> Answer:
    """A threshold for each configuration with several M, and the verdicts of all other runs."""
    kept = runs.where(excluded=False).independent()
    placed = kept.where(kept["score"].notna() | kept["share"].notna(), kept[_M] < math.inf)
    series = [
        own
        for _, own in placed.group(but=[_M])
        if own[_M].nunique() > 1 and not is_off_prior(own).any()
    ]
    others = kept.where(~kept["run"].isin([run for own in series for run in own["run"]]))
    finished = others.where(state="done")

    found = Answer([], [], [])
    if series:
        found = _of_thresholds(dict(_named(series, varied(placed, along=_M))))
    if finished:
        names = [_M] if kept[_M].nunique() > 1 else []
        cells = _named([cell for _, cell in finished.group()], names + varied(kept, along=_M))
        found.findings.append(_of_verdicts(finished, "other finished" if series else "finished"))
        found.tables.append([_configuration_row(name, cell) for name, cell in cells])
    if not found.tables:
        found.findings.append("No run that counts has finished, so there is no answer yet.")
    return found._replace(tables=list(map(_filled, found.tables)), basis=_basis(runs))


def verdict(run: Mapping[Any, Any]) -> str:
    """A row's `reading` in a word or two, or "" if it has none."""
    reading = run["reading"]
    if pd.isna(reading):
        return ""
    if reading == run["generalising"]:
        return "generalises by share alone" if pd.isna(run["score"]) else "generalises"
    if reading == run["memorising"]:
        return "memorises"
    return reading if reading in ("between", "neither") else f"nearest {label(reading)}"


def _named(groups: Iterable[Runs], names: list[str]) -> list[tuple[str, Runs]]:
    """Each group with its values of the settings that tell it from the others, in their order."""
    groups = list(groups)
    words = [[in_words(x, group[x].iloc[0]) for x in names or ["drift"]] for group in groups]
    texts = pd.Series([", ".join(own) for own in words])
    return [(texts[i], groups[i]) for i in texts.sort_values(key=in_order).index]


def _of_thresholds(series: Mapping[str, Runs]) -> Answer:
    """By the score or, where an earlier release stored most runs without one, by the share."""
    have_scores = (2 * own["score"].count() >= own["share"].count() for own in series.values())
    measure = SCORE if all(have_scores) else SHARE
    curves = {name: curve_of(own, measure) for name, own in series.items()}
    controls = dict(_controls(series))
    ratios = {name: ratio(curves[name], curves[control]) for name, control in controls.items()}
    ratios = {name: found for name, found in ratios.items() if found.is_found}

    findings = [_range_in_words(curves, measure)]
    if len(ratios) <= _MOST_SENTENCES:
        findings += [ratio_in_words(f"“{x}”", f"“{controls[x]}”", ratios[x]) for x in ratios]
    table = []
    for name, curve in curves.items():
        relative = ""
        if name in ratios:
            estimate, low, high = map(rounded, ratios[name])
            interval = f" (95% interval: {low} to {high})" if low else ""
            relative = f"{estimate} times “{controls[name]}”{interval}"
        row = {"Configuration": name, f"Threshold M{_by(measure)}": _threshold_in_words(curve)}
        trained = " to ".join(as_text(float(series[name][_M].agg(end))) for end in ("min", "max"))
        table.append(row | {"Ratio": relative, "M trained": trained, "Runs": str(len(curve))})
    figure = partial(crossings_figure, curves, measure) if len(curves) <= _MOST_CURVES else None
    return Answer(findings, [table], [], figure)


def _controls(series: Mapping[str, Runs]) -> Iterator[tuple[str, str]]:
    """Each configuration with its stationary twin or, if none has one, with the first."""
    first_runs = {name: own.table.iloc[0] for name, own in series.items()}
    settings = set(next(iter(series.values())).settings) - {_M, *registry.of_drift()}
    settings = sorted(settings - {"moving_tasks"})
    stationary = {x: run[settings] for x, run in first_runs.items() if run["drift"] == STATIONARY}
    twins = [
        (name, twin)
        for name, run in first_runs.items()
        for twin, own_settings in stationary.items()
        if name not in stationary and run[settings].equals(own_settings)
    ]
    first, *others = series
    yield from twins or ((name, first) for name in others)


def _by(measure: Measure) -> str:
    return "" if measure == SCORE else f", by {measure.name}"


def _range_in_words(curves: Mapping[str, Curve], measure: Measure) -> str:
    """The lowest threshold and the highest."""
    start = (
        "The threshold is the number of training tasks, M, from which a model stops memorising "
        f"them and learns to solve new ones. Here{_by(measure)}, it"
    )
    measured = [name for name, curve in curves.items() if len(curve)]
    lowest, *others = sorted(measured, key=lambda name: curves[name].threshold.estimate)
    if not others:
        return f"{start} is {_threshold_in_words(curves[lowest])}."
    ends = [f"{_threshold_in_words(curves[name])} for “{name}”" for name in (lowest, others[-1])]
    if len(others) == 1:
        return f"{start} is {ends[0]}, and {ends[1]}."
    return f"{start} ranges from {ends[0]} to {ends[1]}."


def _threshold_in_words(curve: Curve) -> str:
    def place(size: float) -> str:
        if size == 0:
            return f"below {curve.distinct_sizes[0]:.0f}"
        if size == math.inf:
            return f"above {curve.distinct_sizes[-1]:.0f}"
        return f"{size:.1f}" if size < 100 else f"{size:.0f}"

    estimate, low, high = curve.threshold
    if math.isnan(estimate):
        return ""
    if math.isnan(low):
        interval = "too few runs for an interval"
    elif low == math.inf or high == 0:
        interval = "beyond the M trained"
    else:
        interval = f"95% interval: {place(low)} to {place(high)}"
    return f"{place(estimate)} ({interval})"


def _of_verdicts(finished: Runs, kind: str) -> str:
    if not (counts := _verdicts(finished)):
        return (
            f"The {kind} models have no verdict, which takes tasks from the prior and a "
            "generalising rule. The table shows how they do on new tasks."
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


def _configuration_row(name: str, seeds: Runs) -> dict[str, str]:
    row = {"Configuration": name}
    row |= {x.name.title(): _mean(seeds.get(x.metric(seeds.roles)), ".2f") for x in MEASURES}
    return row | {
        "Error": _mean(seeds.get("ood_mse"), ".3g"),
        "Verdict": ", ".join(f"{word} ({count})" for word, count in _verdicts(seeds).items()),
        "Seeds": str(len(seeds)),
    }


def _mean(values: pd.Series, form: str) -> str:
    """With its standard error, as in the figures."""
    if values.count() < 2:
        return format(values.mean(), form) if values.count() else ""
    return f"{values.mean():{form}} ± {values.sem():{form}}"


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
