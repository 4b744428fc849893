"""`tempdiv status`."""

import collections
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output import AsJson, print_json, print_table

if TYPE_CHECKING:
    from tempdiv.store.folder import Status

_STATES = ["done", "running", "stopped", "pending", "failed", "diverged", "damaged"]


def status(
    folder: Annotated[Path, typer.Argument(help="A sweep's folder or a run's.", metavar="DIR")],
    show_all: Annotated[
        bool, typer.Option("--all", help="List every run, with its own settings and final metrics.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show how far each run has got.

    A run is done, running, stopped, pending, failed, diverged or damaged.

    Example: tempdiv status runs --all
    """
    from tempdiv.store import versions
    from tempdiv.sweeps.folder import statuses

    found = statuses(folder)
    if not show_all:  # The overview's table gives the same warnings.
        versions.mixed(folder / name for name in found)
    report(found, as_json, _overview(folder) if show_all else {})


def _overview(folder: Path) -> dict[str, dict[str, dict[str, Any]]]:
    """For each run, the `settings` in which the runs differ, and its main `metrics`."""
    import tempdiv
    from tempdiv.tables.comparison import described
    from tempdiv.tables.groups import training

    table = described(tempdiv.results(folder))
    main = [
        x
        for x in ("id_loss", "ood_loss", "share", "skill", "reading")
        if x in table and table[x].count()
    ]
    differing = [x for x in [*training(table), "seed"] if table[x].nunique(False) > 1]
    columns = {"settings": differing, "metrics": main}
    return {
        row["run"]: {kind: {x: row[x] for x in names} for kind, names in columns.items()}
        for row in table.to_dict("records")
    }


def _print_overview(statuses: Mapping[str, "Status"], overview: Mapping[str, Any]) -> None:
    from tempdiv.config import registry
    from tempdiv.tables.comparison import as_text

    rows = [
        (
            f"{statuses[name].state:8} {name}",
            *map(as_text, x["settings"].values()),
            *x["metrics"].values(),
        )
        for name, x in overview.items()
    ]
    first, aliases = next(iter(overview.values())), {x: k for k, x in registry.aliases().items()}
    print_table(["", *(aliases.get(x) or x for x in first["settings"]), *first["metrics"]], rows)


def report(
    statuses: Mapping[str, "Status"], as_json: bool, overview: Mapping[str, Any], **more: Any
) -> None:
    counts = collections.Counter(x.state for x in statuses.values())
    if as_json:
        runs: list[Any] = [
            {"run": name, **asdict(x), **overview.get(name, {})} for name, x in statuses.items()
        ]
        print_json({**{state: counts[state] for state in _STATES}, "runs": runs, **more})
        return
    if overview:
        _print_overview(statuses, overview)
    for name, x in statuses.items():
        if x.message or x.state not in ("done", "pending"):
            print(describe(name, x))
    print(f"{len(statuses)} runs:", ", ".join(f"{counts[x]} {x}" for x in _STATES if counts[x]))


def describe(name: str, status: "Status") -> str:
    saved = (
        f", saved at step {status.step:,}"
        if status.step and status.state not in ("done", "damaged")
        else ""
    )
    return f"{status.state:8} {name}{saved}" + (f": {status.message}" if status.message else "")
