"""Printing. Results go to standard output, and all else to standard error. Text is never markup."""

import contextlib
import math
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from tempdiv.runs.files import to_json

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_READINGS = {
    "dmmse": "nearer dMMSE: it has memorised its training tasks",
    "pool": "nearest the whole pool's dMMSE: it has memorised the pool",
    "ridge": "nearer ridge: it generalises to new tasks",
    "neither": "far from both dMMSE and ridge, so its ridge share says little",
}
_METRICS = {
    "mse": "mean squared error",
    "mse_dmmse": "  of dMMSE",
    "mse_pool": "  of the pool's dMMSE",
    "mse_ridge": "  of ridge",
    "mse_last_value": "  of the last value",
    "mse_running_mean": "  of the running mean",
    "delta_dmmse": "Δ to dMMSE",
    "delta_pool": "Δ to the pool's dMMSE",
    "delta_ridge": "Δ to ridge",
    "gap": "Δ from dMMSE to ridge",
    "off_line": "Δ off the line between them",
    "ridge_share": "ridge share (0 dMMSE, 1 ridge)",
    "weight_dmmse": "best mixture: dMMSE",
    "weight_pool": "  the pool's dMMSE",
    "weight_ridge": "  ridge",
    "residual": "  Δ that it leaves",
}


def warn(text: str) -> None:
    with contextlib.suppress(OSError):  # A closed terminal is no reason to stop training.
        print(text, file=sys.stderr, flush=True)


def print_json(value: Mapping[str, Any]) -> None:
    print(to_json(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The first column is a label, and the rest are right-aligned values."""
    cells = [list(headings), *([_cell(x) for x in row] for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *values in cells:
        print(label.ljust(first), *map(str.rjust, values, others), sep="   ")


def print_metrics(metrics: Mapping[str, Any]) -> None:
    print_table(
        ["", "training tasks (id)", "new tasks (ood)"],
        [
            (label, metrics[f"id_{name}"], metrics[f"ood_{name}"])
            for name, label in _METRICS.items()
            if f"id_{name}" in metrics
        ],
    )


def print_errors(reports: Mapping[str, Mapping[str, Any]], by_position: bool = False) -> None:
    """A table under each title, of errors against the noise-free targets."""
    names = ["mse_best", "mse_mean", "mse_last", "raw_mse_mean"]
    for title, report in reports.items():
        errors = {"model": report, **report["references"]}
        print()
        if by_position:
            rows = zip(*(x["by_position"]["mse"] for x in errors.values()), strict=True)
            print_table([f"{title}, k", *errors], [(k, *row) for k, row in enumerate(rows, 1)])
            print()
        print_table([title, *names], [(who, *map(x.get, names)) for who, x in errors.items()])


def in_words(reading: str | None, metrics: Mapping[str, Any]) -> str:
    if reading is not None:
        return f"The model is {_READINGS[reading]}."
    if "ood_gap" in metrics:
        return "The model cannot be placed: dMMSE and ridge coincide, or its loss is not finite."
    if baseline := metrics.get("ood_mse_last_value"):
        ratio = (metrics["ood_mse"] or math.nan) / baseline
        return f"On new tasks the model's error is {ratio:.2f} times that of the last value."
    return "With M = ∞ there is no dMMSE, and so no ridge share."


def window_in_words(memory: Mapping[str, Any]) -> str:
    if memory["window"] is None:
        return f"The memory window is not identifiable: {memory['reason']}."
    return (
        "The memory window is {window:,.1f} steps (95% interval {low:,.1f} to {high:,.1f}).\n"
        "Its mixture has a ridge weight of {ridge_weight:.2f}, and leaves a Δ of {residual:.4f}."
    ).format_map(memory)


def suggest(*words: object) -> None:
    print("Next:", shlex.join(["tempdiv", *map(str, words)]))


def duration(seconds: float) -> str:
    for unit, size in [("days", 86400), ("h", 3600)]:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1e4 else f"{value:.2e}"
    return str(value)
