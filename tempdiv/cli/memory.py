"""`tempdiv memory`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import tempdiv

from .evaluate import Checkpoint, Seed
from .output import AsJson, print_json, print_table, window_in_words

_TOO_HIGH = (
    "The threshold from this window is far too high: it counts the few steps in which predictions "
    "follow new tasks, and the threshold depends on hundreds. `tempdiv forecast` predicts it."
)


def memory(
    checkpoint: Checkpoint,
    sequences: Annotated[str, typer.Option(help="The sequences to fit on.", metavar="N")] = "1024",
    threshold: Annotated[
        str | None,
        typer.Option(
            help="The threshold without drift, to derive the one under this run's from this window."
            " That comes out far too high: `tempdiv forecast` predicts thresholds.",
            show_default="none",
            metavar="M",
        ),
    ] = None,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The picture's .png file, or a folder for it.",
            show_default="the checkpoint's folder",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find which past task sets a model still reflects, and how fast it follows new ones."""
    from tempdiv.config.values import blaming, within
    from tempdiv.runs.reports import memory_report
    from tempdiv.store import files, header

    with blaming("--threshold", threshold):
        stationary = None if threshold is None else within(threshold, 1, 2**24)
    tempdiv.use_all_cores()
    path = header.locate(checkpoint)
    picture = out or path.parent
    if picture.suffix.lower() != ".png":
        picture /= f"{path.stem}-memory.png"
    run = tempdiv.load(path)
    found = tempdiv.memory(run, sequences=sequences, seed=seed)
    report = memory_report(run, found, stationary)

    files.make_folder(picture.parent)
    tempdiv.plots.memory_figure(found, f"Memory after {run.step:,} steps").savefig(picture)
    if stationary is not None:
        report["warnings"] = [_TOO_HIGH]
    if as_json:
        print_json({"step": run.step, **report, "picture": str(picture)})
    else:
        _print(report, run.experiment.posed.roles)
        print("Picture:", picture)


def _print(report: dict[str, Any], roles: "tempdiv.problems.Roles") -> None:
    from .verdict import say

    profile = list(zip(report["lags"], report["delta"], report["delta_mirror"], strict=True))
    marks = [0, *(m * 10**n for n in range(8) for m in (1, 3))]
    shown = {min(profile, key=lambda row: abs(row[0] - mark)) for mark in marks}
    name = tempdiv.problems.label(roles.memorising)
    print_table(["lag", f"Δ to that set's {name}", "with the set mirrored"], sorted(shown))
    print(f"\n{window_in_words(report, roles)}\n")
    span = f"the last phase, from step {report['since']:,}" if report["since"] else "the whole run"
    kinds = {"total": f"in {span} (total)", "effective": "in the window (effective)"}
    columns = ["diversity", *(["threshold"] if "total_threshold" in report else [])]
    print_table(
        ["tasks seen", *columns],
        [(label, *(report[f"{kind}_{x}"] for x in columns)) for kind, label in kinds.items()],
    )
    print()
    for text in report.get("warnings", []):
        say(text)
        print()
