"""What `tempdiv train` prints at its end: the metrics, and then what they mean."""

import collections
from pathlib import Path
from typing import Any

from tempdiv._common.text import paragraph
from tempdiv.config import Config, HeadSpec, command, phases, registry
from tempdiv.instruments import verdict
from tempdiv.instruments.memory import window_in_words
from tempdiv.instruments.metric_tables import metrics_table, stored_names
from tempdiv.problems import Problem

from .output import as_command, print_table, suggest

Report = dict[str, Any]


def print_summary(
    reports: list[Report], config: Config, problem: Problem, out: Path, seeds: int | None
) -> None:
    """`reports` are of the seeds that finished. `seeds` is the count asked for, if one was."""
    if not config.train:
        _print_posteriors(reports, config)
    elif seeds is None:
        _print_one(reports[0], config, problem)
    else:
        _print_several(reports, config, problem, out)

    flags = command.stationary_flags(config) if config.train and command.drifts(config) else None
    if flags is not None:
        if seeds is not None:
            flags = [*flags, "--seeds", seeds]
        print("To see what drift changed, train the stationary run:", as_command("train", *flags))
    has_rollouts = config.train and problem.has("estimate_task") and config.spec(HeadSpec).samples
    if has_rollouts and config.num_examples >= problem.process.dim + 2:
        suggest("pmc", reports[0]["checkpoint"])
    else:
        suggest("plot", out)


def _print_posteriors(reports: list[Report], config: Config) -> None:
    columns = ["renyi", "leading_term", "risk"]
    rows = [
        (report["seed"], f"{shifted['shift']:g}", *(shifted[name][-1] for name in columns))
        for report in reports
        for shifted in report["posterior"]
    ]
    print(f"The exact posterior after {config.num_examples} examples:")
    print_table(["seed", "shift", *columns], rows)


def _print_one(report: Report, config: Config, problem: Problem) -> None:
    print(metrics_table(report, problem.roles, _own_metrics(config)))
    if shifts := report.get("shifts"):
        names = ["mse_best", "mse_mean", "mse_last"]
        print()
        rows = [(f"{shifted['shift']:g}", *map(shifted.get, names)) for shifted in shifts]
        print_table(["shift", *names], rows)
    if memory := report.get("memory"):
        print("\n" + window_in_words(memory, problem.roles))
    print()
    print(paragraph(_trained(config)))
    print(verdict.explained(report, problem))
    print("\nCheckpoint:", report["checkpoint"])


def _print_several(reports: list[Report], config: Config, problem: Problem, out: Path) -> None:
    roles = problem.roles
    print(paragraph(_trained(config)))
    print()
    names = ["seed", "score", "id_mse", "ood_mse", *(f"ood_mse_{role}" for role in roles)]
    names += [f"ood_{roles.share}", "ood_skill", *stored_names(_own_metrics(config), reports[0])]
    names.append("reading")
    names = [name for name in names if any(name in report for report in reports)]
    print_table(names, [[report.get(name) for name in names] for report in reports])
    print()
    verdicts = collections.Counter(verdict.in_words(report, problem) for report in reports)
    for words, number in verdicts.items():
        print(paragraph(f"{number} of {len(reports)} seeds:", words))
    for report in reports:
        if closeness := verdict.closeness(report):
            print(paragraph(f"Seed {report['seed']}:", closeness))
    print("\nCheckpoints:", out / "seed-*" / "ckpt.eqx")


def _trained(config: Config) -> str:
    """What was trained, in a sentence."""
    what = (
        f"Trained a {config.model} for {config.num_steps:,} steps on the {config.process} problem"
    )
    if config.phase:
        return f"{what}, in phases ({phases.in_words(config.phase)})."
    if not config.num_tasks:
        return f"{what}, with a new task for every sequence."
    if not command.drifts(config):
        return f"{what}, with a fixed set of tasks (M = {config.num_tasks})."
    settings = [f"M = {config.num_tasks}", config.nonstat]
    for name in ["moving_tasks", *registry.of_parts("nonstat")]:
        if (value := getattr(config, name)) is not None:
            settings.append(f"{registry.settings()[name].traits.alias or name} = {value}")
    return f"{what}, with a set of tasks that drifts ({', '.join(settings)})."


def _own_metrics(config: Config) -> list[str]:
    return [name.replace("-", "_") for name in config.metrics or ()]
