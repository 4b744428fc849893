"""`tempdiv status`."""

import collections
import re
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv._common import text

from .output import AsJson, Where, fits, print_json, terminal_width

if TYPE_CHECKING:
    from tempdiv.store.folder import Status
    from tempdiv.tables.runs import Runs

_STATES = ["done", "running", "stopped", "pending", "failed", "diverged", "damaged"]


def status(
    folder: Annotated[Path, typer.Argument(help="A sweep's folder or a run's.", metavar="DIR")],
    show_all: Annotated[
        bool, typer.Option("--all", help="List every run, with its own settings and final metrics.")
    ] = False,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Show how far each run has got.

    A run is done, running, stopped, pending, failed, diverged or damaged.

    Example: tempdiv status runs --all --where M=8,32
    """
    from tempdiv.sweeps.folder import statuses

    by_run, overview = statuses(folder), {}
    if show_all or where:
        runs = _chosen(folder, by_run, where)
        names = set(runs["run"])
        by_run = {name: status for name, status in by_run.items() if name in names}
        overview = _overview(runs) if show_all else {}
    report(by_run, as_json, overview)


def _chosen(folder: Path, statuses: Mapping[str, "Status"], where: list[str] | None) -> "Runs":
    """A run is chosen by the state that is shown, for which the queue of a cluster was asked."""
    from tempdiv.tables.choosing import chosen
    from tempdiv.tables.reading import read

    runs = read([folder])
    states = runs["run"].map({name: status.state for name, status in statuses.items()})
    return chosen(runs.where(states.notna()).assign(state=states), where)


def _overview(runs: "Runs") -> dict[str, dict[str, dict[str, Any]]]:
    """For each run, the `settings` in which the runs differ, and its main `metrics`."""
    from tempdiv.tables.reading import audited

    table = audited(runs).table
    usual_metrics = ("score", "id_loss", "ood_loss", "share", "skill", "reading")
    main = [name for name in usual_metrics if name in table and table[name].count()]
    settings = [*runs.settings, "seed"]
    differing = [name for name in settings if table[name].nunique(dropna=False) > 1]
    overview = {}
    for row in table.to_dict("records"):
        overview[row["run"]] = {
            "settings": {name: row[name] for name in differing},
            "metrics": {name: row[name] for name in main},
        }
    return overview


def _as_table(statuses: Mapping[str, "Status"], overview: Mapping[str, Any]) -> str:
    """A line for each run, with a column for each setting that differs."""
    from tempdiv.tables.words import as_text, short_name

    rows = [
        (
            f"{statuses[name].state:8} {name}",
            *map(as_text, run["settings"].values()),
            *run["metrics"].values(),
        )
        for name, run in overview.items()
    ]
    first = next(iter(overview.values()))
    return text.table(["", *map(short_name, first["settings"]), *first["metrics"]], rows)


def _as_blocks(statuses: Mapping[str, "Status"], overview: Mapping[str, Any]) -> str:
    """Where that is too wide: each folder of seeds, its own settings, and a line for each seed."""
    from tempdiv.tables.words import as_text, is_absent, short_name

    rows, blocks = [], collections.defaultdict(list)
    for name, run in overview.items():
        folder, seed = re.sub(r"/seed-\d+$", "", name), re.search(r"(?<=/)seed-\d+$", name)
        own = [
            f"{short_name(setting)}={as_text(value)}"
            for setting, value in run["settings"].items()
            if not is_absent(value) and not (seed and setting == "seed")
        ]
        blocks[folder, "  ".join(own)].append(len(rows))
        rows.append(
            (f"  {statuses[name].state:8} {seed[0] if seed else ''}", *run["metrics"].values())
        )
    first = next(iter(overview.values()))
    heading, *run_lines = text.table(["", *first["metrics"]], rows).splitlines()
    lines = [heading]
    for (folder, settings), places in blocks.items():
        wrapped = textwrap.wrap(settings, terminal_width() - 2, break_on_hyphens=False)
        lines += [folder, *(f"  {line}" for line in wrapped), *(run_lines[i] for i in places)]
    return "\n".join(lines)


def report(
    statuses: Mapping[str, "Status"], as_json: bool, overview: Mapping[str, Any], **more: Any
) -> None:
    counts = collections.Counter(status.state for status in statuses.values())
    if as_json:
        runs: list[Any] = [
            {"run": name, **asdict(status), **overview.get(name, {})}
            for name, status in statuses.items()
        ]
        print_json({**{state: counts[state] for state in _STATES}, "runs": runs, **more})
        return
    if overview:
        table = _as_table(statuses, overview)
        print(table if fits(table) else _as_blocks(statuses, overview))
    for name, status in statuses.items():
        if status.message or status.state not in ("done", "pending"):
            print(describe(name, status))
    totals = [f"{counts[state]} {state}" for state in _STATES if counts[state]]
    print(f"{len(statuses)} runs:", ", ".join(totals))


def describe(name: str, status: "Status") -> str:
    line = f"{status.state:8} {name}"
    if status.step and status.state not in ("done", "damaged"):
        line += f", saved at step {status.step:,}"
    if status.message:
        line += f": {status.message}"
    return line
