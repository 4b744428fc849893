"""Finding thresholds in rounds, each of which is a sweep: `tempdiv threshold`."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tempdiv._common.progress import OnProgress
from tempdiv.analysis.search import Search, Values, ratio
from tempdiv.analysis.thresholds import NO_THRESHOLD, Threshold
from tempdiv.config import Config
from tempdiv.devices.machine import usable_cores
from tempdiv.plots.crossings import crossings_figure
from tempdiv.plots.writing import write
from tempdiv.store.finding import begun
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.sweeps import Sweep, registered
from tempdiv.sweeps import local
from tempdiv.sweeps.folder import declare_same_versions, register
from tempdiv.sweeps.questions import Curve, Question
from tempdiv.tables.judging import is_off_prior
from tempdiv.tables.reading import read
from tempdiv.tables.thresholds import as_counted


class Standing(NamedTuple):
    """How far the `search` of one curve has got.

    `runs` are all that count towards it, and `seeds` has the M and the seed of each. `values` are
    what those that are done count as. `occupied` are the folders that cannot take a new run, since
    they hold one that has ended or has other settings. Any `trouble` is a finding, with its reason,
    that ends the search.
    """

    curve: Curve
    search: Search
    runs: dict[str, Config]
    unfinished: list[str]
    values: Values
    seeds: set[tuple[int, int]]
    occupied: set[str]
    trouble: tuple[str, str] | None


class Round(NamedTuple):
    """The `sweep` of all the search's runs, and the names of those `to_train` now."""

    sweep: Sweep
    to_train: list[str]


def survey(question: Question, root: Path) -> list[Standing]:
    """A search has the runs that it has listed, and any others in `root` that can tell it more."""
    sweeps = registered(root)
    if not sweeps and not begun(root):
        return [
            Standing(x, question.search(x), {}, [], {}, set(), set(), None) for x in question.curves
        ]
    listed = [name for sweep in sweeps if sweep.name == question.name for name in sweep.runs]
    everything = read([root])
    standings = []
    for curve in question.curves:
        alike = everything.where(
            everything["run"].map(everything.records).map(curve.has),
            everything["task_diversity"] < math.inf,
        )
        alike = as_counted(alike.assign(task_diversity=alike["task_diversity"].astype(int)))
        alike = alike.assign(value=alike.get(question.measure.metric(alike.roles)))
        is_telling = alike["value"].notna() | (alike["state"] == "diverged")
        own = alike.where(alike["run"].isin(listed) | is_telling).independent()
        ended = alike.where(alike["state"].isin(["done", "diverged"]))
        cells = own.table.dropna(subset="value").groupby("task_diversity")["value"]

        trouble = None
        if diverged := own.where(state="diverged"):
            trouble = "diverged", f"{diverged['run'].iloc[0]} diverged: try a lower learning rate."
        elif is_off_prior(own).any():
            trouble = "no measure", "Its training tasks are plainly not from its prior."
        elif own.where(own["value"].isna(), state="done"):
            trouble = "no measure", f"Its runs have no {question.measure.name} on new tasks."
        records: dict[str, Any] = {name: everything.records[name] for name in own["run"]}
        standing = Standing(
            curve,
            question.search(curve),
            records,
            unfinished=[name for name in records if name not in set(ended["run"])],
            values={int(str(size)): list(seeds) for size, seeds in cells},
            seeds=set(zip(own["task_diversity"], own["seed"], strict=True)),
            occupied={*everything["run"]} - {*alike["run"]} | {*ended["run"]},
            trouble=trouble,
        )
        standings.append(standing)
    return standings


def next_round(
    question: Question, root: Path, at_once: float, given_up: Collection[str] = ()
) -> Round:
    """About `at_once` runs. A search first finishes those that it has, but for any `given_up`."""
    standings = survey(question, root)
    runs = {name: config for standing in standings for name, config in standing.runs.items()}
    going = [standing for standing in standings if not standing.trouble]
    to_train = [name for standing in going for name in standing.unfinished if name not in given_up]
    asking = [x for x in going if not x.unfinished and _wanted(question, x, 1)]
    for standing in asking:
        # A round learns nothing from its own runs, so no one round may spend much of the budget.
        share = min(at_once / len(asking), question.max_runs / 4)
        for size in _wanted(question, standing, max(2, math.ceil(share))):
            name, runs[name] = next(x for x in _new_runs(standing, root, size) if x[0] not in runs)
            to_train.append(name)
    preset = question.curves[0].preset
    return Round(Sweep(name=question.name, preset=preset, runs=runs), to_train)


def _new_runs(standing: Standing, root: Path, size: int) -> Iterator[tuple[str, Config]]:
    """Those at this M that could be trained, lowest seed first."""
    for seed in itertools.count(standing.curve.config.seed):
        name, config = standing.curve.run(root, size, seed)
        if (size, seed) not in standing.seeds and name not in standing.occupied:
            yield name, config


def _wanted(question: Question, standing: Standing, count: int) -> list[int]:
    left = max(question.max_runs - len(standing.runs), 0)
    return standing.search.next_sizes(standing.values, min(count, left))


class Machine(NamedTuple):
    """How to train here: the arguments of `Division.of`."""

    workers: int | None = None
    pack: int | None = None
    device: str = "auto"


def search_here(
    question: Question,
    root: Path,
    machine: Machine,
    on_progress: OnProgress,
    on_round: Callable[[list[str]], None] = lambda names: None,
    on_finish: Callable[[str, Status], None] = lambda name, status: None,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
) -> None:
    """Train round after round, until every search is over. A run that fails is tried only once."""
    at_once = (machine.workers or len(usable_cores())) * (machine.pack or 1)
    tried: set[str] = set()
    while (now := next_round(question, root, at_once, tried)).to_train:
        on_round(now.to_train)
        fresh = now.sweep.model_copy(update={"runs": {x: now.sweep.runs[x] for x in now.to_train}})
        division = local.Division.of(fresh, *machine)
        local.run_divided(now.sweep, root, division, on_progress, on_finish, on_metrics)
        tried.update(now.to_train)
        if division.hardware.platform != "cpu" and not machine.pack:
            at_once = math.inf  # An accelerator takes whole packs.
    register(now.sweep, root)


def declare_same(question: Question, root: Path) -> None:
    """That edits to the plugins or first files of its runs alter no result."""
    declare_same_versions(next_round(question, root, 1).sweep, root)


def answer(question: Question, root: Path) -> tuple[pd.DataFrame, list[Path]]:
    """The table of `tempdiv.threshold`, and the files of it and of its figure."""
    standings, labels = survey(question, root), question.labels()
    findings = [_finding(question, standing, root) for standing in standings]
    rows, points = [], []
    for place, (standing, (finding, reason, found)) in enumerate(
        zip(standings, findings, strict=True)
    ):
        control = question.controls[place]
        relative = NO_THRESHOLD if control == place else ratio(found, findings[control][-1])
        settings = standing.curve.config.given()
        rows.append(
            {"configuration": labels[place]}
            | dict(zip(["threshold", "low", "high"], found, strict=True))
            | {"runs": len(standing.runs), "finding": finding, "reason": reason}
            | {"control": None if control == place else labels[control]}
            | dict(zip(["ratio", "ratio_low", "ratio_high"], relative, strict=True))
            | {"settings": {k: x for k, x in settings.items() if k != "task_diversity"}}
        )
        for size, seeds in standing.values.items():
            points += [(labels[place], size, value) for value in seeds]
    table = pd.DataFrame(rows)
    if not points:
        return table, []
    numbers = table.drop(columns="settings")
    curves = pd.DataFrame(points, columns=["configuration", "task_diversity", "value"])
    figure = partial(crossings_figure, curves, numbers, question.measure)
    return table, write(root / "figures", [(question.name, figure), (question.name, numbers)])


def _finding(question: Question, standing: Standing, root: Path) -> tuple[str, str, Threshold]:
    """How a search has ended, the same in a sentence, and any threshold."""
    if standing.trouble:
        return *standing.trouble, NO_THRESHOLD
    if standing.unfinished:
        status = RunFolder(root / standing.unfinished[0]).status()
        cause = f": {status.message}" if status.message else "."
        return "unfinished", f"{standing.unfinished[0]} is {status.state}{cause}", NO_THRESHOLD
    finding, found = standing.search.finding(standing.values)
    name, level = question.measure.name, question.measure.level
    span = f"from M = {min(standing.values):,} to {max(standing.values):,}"
    reasons = {
        "narrow": f"The interval's ends are within a factor of {question.within:g}.",
        "wide": f"It stopped at --max-runs {question.max_runs}. More runs would narrow it.",
        "no crossing": f"The mean {name} does not rise through {level:g} and stay there, {span}.",
        "crosses twice": f"The mean {name} crosses {level:g} more than once, {span}.",
        "too few runs": f"It reached --max-runs {question.max_runs} with one seed at the crossing.",
    }
    return finding, reasons[finding], found
