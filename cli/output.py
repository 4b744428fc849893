"""Printing. Results go to standard output, and all else to standard error. Text is never markup."""

import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tempdiv._common import text
from tempdiv.store.files import to_json

from .usage import scan

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

Where = Annotated[
    list[str] | None,
    typer.Option(
        help="Only the runs with one of these values of a setting, as M=4,16. May be repeated.",
        show_default="every run",
        metavar="NAME=VALUES",
    ),
]

SameVersion = Annotated[
    bool,
    typer.Option(
        "--same-version",
        help="Declare that edits to a run's plugins or first files alter no result.",
    ),
]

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


def print_json(value: Mapping[str, Any]) -> None:
    print(to_json(value))


def fits(block: str) -> bool:
    """Whether the terminal shows each line of this whole."""
    return max(map(len, block.splitlines()), default=0) <= terminal_width()


def terminal_width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(text.table(headings, rows))


def as_command(*words: object) -> str:
    """With the plugins that this command was given."""
    plugins = [word for source in scan("plugin").get("plugin", []) for word in ("--plugin", source)]
    return shlex.join(["tempdiv", *map(str, words), *plugins])


def suggest(*words: object) -> None:
    print("Next:", as_command(*words))
