"""Finding thresholds in rounds, each of which is a sweep: `tempdiv threshold`."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tempdiv._common.progress import OnProgress
from tempdiv.config import Config
from tempdiv.devices.machine import usable_cores
from tempdiv.plots.crossings import crossings_figure
from tempdiv.plots.output import write
from tempdiv.store.finding import begun
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.sweeps import Sweep, registered
from tempdiv.sweeps import local
from tempdiv.sweeps.allocation import Allocation, divide_machine
from tempdiv.sweeps.folder import declare_same_versions, packs_left, register
from tempdiv.sweeps.packs import plan
from tempdiv.sweeps.pool import Pool
from tempdiv.sweeps.questions import Question, SearchedRuns
from tempdiv.tables.reading import read
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import is_off_prior
from tempdiv.tables.thresholds import curve_of
from tempdiv.tables.words import as_text, short_name
from tempdiv.thresholds.curve import NO_THRESHOLD, Curve
from tempdiv.thresholds.ratio import ratio

# A round learns nothing from its own runs, so it may spend only this part of the budget.
_ROUND = 0.25


class Conclusion(NamedTuple):
    """How a search has ended: in a word or two, and in a sentence."""

    name: str
    reason: str

    @property
    def has_threshold(self) -> bool:
        return self.name in ("narrow", "wide")


class SearchState(NamedTuple):
    """How far the search for one configuration's threshold has got.

    Attributes:
        configuration: What is searched.
        curve: What its finished runs measured.
        runs: All that count towards it, by their folders.
        unfinished: Those of them that have steps left.
        diverged: Those that diverged.
        occupied: The folders that cannot take a new run: theirs has ended, or has other settings.
        trouble: A finding that ends the search, whatever the curve says.
    """

    configuration: SearchedRuns
    curve: Curve
    runs: dict[str, Config]
    unfinished: list[str]
    diverged: list[str]
    occupied: set[str]
    trouble: Conclusion | None


class Round(NamedTuple):
    """The `sweep` of all the search's runs, and the names of those `to_train` now."""

    sweep: Sweep
    to_train: list[str]


def survey(question: Question, root: Path) -> list[SearchState]:
    """A search has the runs that it has listed, and any others in `root` that can tell it more."""
    sweeps = registered(root)
    if not sweeps and not begun(root):
        no_runs = Curve.of([], question.measure.level)
        return [SearchState(x, no_runs, {}, [], [], set(), None) for x in question.configurations]
    listed = [name for sweep in sweeps if sweep.name == question.name for name in sweep.runs]
    everything = read([root])
    return [_state(question, x, everything, listed) for x in question.configurations]


def _state(
    question: Question, configuration: SearchedRuns, everything: Runs, listed: list[str]
) -> SearchState:
    alike = everything.where(
        everything["run"].map(everything.records).map(configuration.has),
        everything.get(question.over).astype(float).between(0, math.inf, "neither"),
    )
    has_value = alike.get(question.measure.metric(alike.roles)).notna()
    is_telling = has_value | (alike["state"] == "diverged")
    own = alike.where(alike["run"].isin(listed) | is_telling).independent()
    curve, diverged = curve_of(own, question.measure, question.over), own.where(state="diverged")

    trouble = None
    if in_the_way := diverged.where(_is_in_the_way(diverged.get(question.over), curve)):
        reason = f"{in_the_way['run'].iloc[0]} diverged: try a lower learning rate."
        trouble = Conclusion("diverged", reason)
    elif is_off_prior(own).any():
        trouble = Conclusion("no measure", "Its training tasks are plainly not from its prior.")
    elif own.where(~has_value, state="done"):
        trouble = Conclusion(
            "no measure", f"Its runs have no {question.measure.name} on new tasks."
        )

    ended = set(alike.where(alike["state"].isin(["done", "diverged"]))["run"])
    of_other_settings = set(everything["run"]) - set(alike["run"])
    records: dict[str, Any] = {name: everything.records[name] for name in own["run"]}
    return SearchState(
        configuration,
        curve,
        records,
        unfinished=[name for name in records if name not in ended],
        diverged=list(diverged["run"]),
        occupied=ended | of_other_settings,
        trouble=trouble,
    )


def _is_in_the_way(sizes: pd.Series, curve: Curve) -> pd.Series:
    """For runs that diverged at these M: all but those far short of the crossing anyway."""
    if curve.falls:
        return _is_in_the_way(1 / sizes, curve.mirrored)
    if not len(curve):
        return sizes > 0
    if curve.threshold.estimate == 0:  # The crossing may yet be found above such a run.
        return sizes > curve.distinct_sizes[0] / 4
    return sizes > min(curve.threshold.estimate, curve.distinct_sizes[-1]) / 2


def next_round(
    question: Question, root: Path, at_once: float, given_up: Collection[str] = ()
) -> Round:
    """About `at_once` runs. A search first finishes those that it has, but for any `given_up`."""
    states = survey(question, root)
    runs = {name: config for state in states for name, config in state.runs.items()}
    going = [state for state in states if not state.trouble]
    to_train = [name for state in going for name in state.unfinished if name not in given_up]
    asking = [state for state in going if not state.unfinished and _wanted(question, state, 1)]
    for state in asking:
        share = min(at_once / len(asking), question.max_runs * _ROUND)
        new_runs = dict(_new_runs(state, root, _wanted(question, state, max(2, math.ceil(share)))))
        runs |= new_runs
        to_train += new_runs
    preset = question.configurations[0].preset
    return Round(Sweep(name=question.name, preset=preset, runs=runs), to_train)


def _new_runs(state: SearchState, root: Path, sizes: list[float]) -> Iterator[tuple[str, Config]]:
    """A run at each of these M. Each has a new seed, since one seed's runs would err together."""
    used = {config.seed for config in state.runs.values()}
    unused = (seed for seed in itertools.count(state.configuration.config.seed) if seed not in used)
    for size in sizes:
        candidates = (state.configuration.run(root, size, seed) for seed in unused)
        yield next((name, config) for name, config in candidates if name not in state.occupied)


def _wanted(question: Question, state: SearchState, count: int) -> list[float]:
    left = max(question.max_runs - len(state.runs), 0)
    return question.search(state.configuration).next_sizes(state.curve, min(count, left))


class Machine(NamedTuple):
    """How to train here: the arguments of `Allocation.of`."""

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
    this_round = next_round(question, root, at_once)
    if not this_round.to_train:
        return register(this_round.sweep, root)

    hardware = Allocation.of(this_round.sweep, *machine).hardware
    if hardware.platform != "cpu" and not machine.pack:
        at_once = math.inf  # An accelerator takes whole packs.
    # A run's share of the machine decides its rounding, so it must not follow what is left.
    most_in_a_round = len(question.configurations) * math.ceil(question.max_runs * _ROUND)
    shares = divide_machine(hardware, most_in_a_round, machine.workers)
    tried: set[str] = set()
    with contextlib.closing(Pool(shares, this_round.sweep.plugins())) as pool:
        while this_round.to_train:
            sweep, names = this_round
            on_round(names)
            packs = packs_left(plan(sweep.runs, hardware, machine.pack), names, root)
            allocation = Allocation(hardware, packs, shares)
            local.run_allocated(sweep, root, allocation, on_progress, on_finish, on_metrics, pool)
            tried.update(names)
            this_round = next_round(question, root, at_once, tried)
    register(this_round.sweep, root)


def declare_same(question: Question, root: Path) -> None:
    """That edits to the plugins or first files of its runs alter no result."""
    declare_same_versions(next_round(question, root, 1).sweep, root)


def answer(question: Question, root: Path) -> tuple[pd.DataFrame, list[Path]]:
    """The table of `tempdiv.threshold`, and the files of it and of its figure."""
    states, labels = survey(question, root), question.labels()
    findings = [_finding(question, state, root) for state in states]
    rows = []
    for place, (state, finding) in enumerate(zip(states, findings, strict=True)):
        control = question.controls[place]
        found = state.curve.threshold if finding.has_threshold else NO_THRESHOLD
        has_ratio = control != place and finding.has_threshold and findings[control].has_threshold
        relative = ratio(state.curve, states[control].curve) if has_ratio else NO_THRESHOLD
        settings = state.configuration.config.given()
        rows.append(
            {"configuration": labels[place]}
            | dict(zip(["threshold", "low", "high"], found, strict=True))
            | {"runs": len(state.runs), "finding": finding.name, "reason": finding.reason}
            | {"control": None if control == place else labels[control]}
            | dict(zip(["ratio", "ratio_low", "ratio_high"], relative, strict=True))
            | {"settings": {k: x for k, x in settings.items() if k != question.over}}
        )
    table = pd.DataFrame(rows)
    curves = {label: state.curve for label, state in zip(labels, states, strict=True)}
    if not any(map(len, curves.values())):
        return table, []
    figure = partial(crossings_figure, curves, question.measure, question.over)
    products = [figure, table.drop(columns="settings")]
    return table, write(root / "figures", [(question.name, product) for product in products])


def _finding(question: Question, state: SearchState, root: Path) -> Conclusion:
    if state.trouble:
        return state.trouble
    if state.unfinished:
        status = RunFolder(root / state.unfinished[0]).status()
        cause = f": {status.message}" if status.message else "."
        return Conclusion("unfinished", f"{state.unfinished[0]} is {status.state}{cause}")
    name, reason = _of_curve(question, state)
    if name in ("narrow", "wide") and question.over != "task_diversity":
        way = "falls" if state.curve.falls else "rises"
        reason = f"The mean {question.measure.name} {way} as the setting grows. {reason}"
    if state.diverged:
        reason += f" Left out, since they diverged far below: {', '.join(state.diverged)}."
    return Conclusion(name, reason)


def _of_curve(question: Question, state: SearchState) -> Conclusion:
    curve, mean = state.curve, f"The mean {question.measure.name}"
    name = question.search(state.configuration).finding(curve)
    setting, (least, most) = short_name(question.over), curve.distinct_sizes[[0, -1]]
    span = f"from {setting} = {as_text(float(least))} to {as_text(float(most))}"
    way = "fall" if curve.falls else "rise"
    side = "below" if curve.threshold.estimate == 0 else "above"
    no_crossing = f"{mean} does not {way} through {curve.level:g} and stay there, {span}."
    if name == "no crossing" and (objection := _objection_beyond(state, side)):
        limit = f"No {setting} {side} those is allowed: {objection}"
        return Conclusion("out of range", f"{no_crossing} {limit}")

    spent = f"It stopped at --max-runs {question.max_runs}, having trained {span}"
    if curve.threshold.is_found:
        too_few_runs = f"{spent}. That is too few to be sure of the crossing: raise it."
    else:
        too_few_runs = f"{spent}. Any threshold lies {side} those: raise it, or start elsewhere."
    reasons = {
        "narrow": f"The interval's ends are within a factor of {question.within:g}.",
        "wide": f"It stopped at --max-runs {question.max_runs}. More runs would narrow it.",
        "no crossing": no_crossing,
        "crosses twice": f"{mean} crosses {curve.level:g} more than once, {span}.",
        "too few runs": too_few_runs,
    }
    return Conclusion(name, reasons[name])


def _objection_beyond(state: SearchState, side: str) -> str | None:
    """Why the other settings rule out the next M on this side of those that were trained."""
    objections, trained = state.configuration.objections, state.curve.distinct_sizes
    if side == "above":
        return objections.get(min((x for x in objections if x > trained[-1]), default=0))
    return objections.get(max((x for x in objections if x < trained[0]), default=0))
