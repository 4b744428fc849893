"""Printing. Results go to standard output, and all else to standard error. Text is never markup."""

import contextlib
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv.store.files import to_json

if TYPE_CHECKING:
    from tempdiv.problems import Roles

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

TensorBoard = Annotated[
    Path | None,
    typer.Option(
        help="Log each run's metrics here as it trains, for TensorBoard.",
        show_default="none",
        metavar="DIR",
    ),
]

Device = Annotated[
    str,
    typer.Option(
        help="What to compute on. One that is named and absent is an error.",
        metavar="auto|cpu|gpu|tpu",
        autocompletion=lambda: ["auto", "cpu", "gpu", "tpu"],
    ),
]


def offering(choices: Iterable[str]) -> Callable[[], list[str]] | None:
    """For the tab key. Where there are no choices, the shell offers its own."""
    listed = list(choices)
    return (lambda: listed) if listed else None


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


def print_metrics(metrics: Mapping[str, Any], roles: "Roles", extras: Iterable[str]) -> None:
    """`extras` are the names of a user's metrics."""
    label = tempdiv.problems.label
    memory, general = map(label, roles)
    main = {roles.memorising: memory, "pool": f"the pool's {memory}", roles.generalising: general}
    found = [x.removeprefix("id_mse_") for x in metrics if x.startswith("id_mse_")]
    every = main | {x: label(x) for x in found if x not in main}
    main |= {x: text for x, text in every.items() if f"id_weight_{x}" in metrics}
    labels = {
        **({"loss": "cross-entropy"} if any(f"id_loss_{x}" in metrics for x in found) else {}),
        **{f"loss_{x}": f"  of {text}" for x, text in every.items()},
        **{f"kl_{x}": f"KL from {text}" for x, text in every.items()},
        "mse": "mean squared error",
        **{f"mse_{x}": f"  of {text}" for x, text in every.items()},
        **{f"delta_{x}": f"Δ to {text}" for x, text in main.items()},
        **{f"delta_tail_{x}": f"Δ to {text}, in the tail" for x, text in main.items()},
        "gap": f"Δ from {memory} to {general}",
        "off_line": "Δ off the line between them",
        roles.share: f"{general} share (0 {memory}, 1 {general})",
        "skill": f"skill (0 ignores the context, 1 {general})",
        **{
            f"weight_{x}": ("  " if i else "best mixture: ") + main[x]
            for i, x in enumerate(x for x in main if f"id_weight_{x}" in metrics)
        },
        "residual": "  Δ that it leaves",
    }
    print_table(
        ["", "training tasks (id)", "new tasks (ood)"],
        [
            (text, metrics[f"id_{name}"], metrics[f"ood_{name}"])
            for name, text in labels.items()
            if f"id_{name}" in metrics
        ],
    )
    for name in (x for x in extras if x in metrics):
        print(f"{name}: {_cell(metrics[name])}")


def print_errors(reports: Mapping[str, Mapping[str, Any]], by_position: bool = False) -> None:
    """A table under each title, of errors against the noise-free targets."""
    for title, report in reports.items():
        names = [
            x
            for x in ["mse_best", "mse_mean", "mse_last", "raw_mse_mean", "loss_mean"]
            if x in report
        ]
        errors = {"model": report, **report["references"]}
        print()
        if by_position:
            rows = zip(*(x["by_position"]["mse"] for x in errors.values()), strict=True)
            print_table([f"{title}, k", *errors], [(k, *row) for k, row in enumerate(rows, 1)])
            print()
        print_table([title, *names], [(who, *map(x.get, names)) for who, x in errors.items()])


def window_in_words(memory: Mapping[str, Any], roles: "Roles") -> str:
    if memory["window"] is None:
        return f"The memory window is not identifiable: {memory['reason']}."
    return (
        "The memory window is {window:,.1f} steps (95% interval {low:,.1f} to {high:,.1f}).\n"
        "Its mixture has a {name} weight of {ridge_weight:.2f}, and leaves a Δ of {residual:.4f}."
    ).format(name=tempdiv.problems.label(roles.generalising), **memory)


def as_command(*words: object) -> str:
    return shlex.join(["tempdiv", *map(str, words)])


def suggest(*words: object) -> None:
    print("Next:", as_command(*words))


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
