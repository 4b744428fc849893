"""`tempdiv status`."""

import collections
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output import AsJson, print_json

if TYPE_CHECKING:
    from tempdiv.runs.folder import Status

_STATES = ["done", "running", "stopped", "pending", "failed", "diverged", "damaged"]


def status(
    folder: Annotated[Path, typer.Argument(help="A sweep's folder or a run's.", metavar="DIR")],
    show_all: Annotated[
        bool, typer.Option("--all", help="List the runs that are done or pending, too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show which runs are done, running, stopped, pending, failed, diverged and damaged."""
    from tempdiv.sweeps.folder import statuses

    report(statuses(folder), as_json, show_all)


def report(
    statuses: Mapping[str, "Status"], as_json: bool, show_all: bool = False, **more: Any
) -> None:
    counts = collections.Counter(x.state for x in statuses.values())
    if as_json:
        runs: list[Any] = [{"run": name, **asdict(x)} for name, x in statuses.items()]
        print_json({**{state: counts[state] for state in _STATES}, "runs": runs, **more})
        return
    for name, x in statuses.items():
        if show_all or x.message or x.state not in ("done", "pending"):
            print(describe(name, x))
    print(f"{len(statuses)} runs:", ", ".join(f"{counts[x]} {x}" for x in _STATES if counts[x]))


def describe(name: str, status: "Status") -> str:
    saved = (
        f", saved at step {status.step:,}"
        if status.step and status.state not in ("done", "damaged")
        else ""
    )
    return f"{status.state:8} {name}{saved}" + (f": {status.message}" if status.message else "")
