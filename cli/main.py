"""The `tempdiv` command, and its exit statuses."""

import functools
import importlib.metadata
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from tempdiv.errors import InputError
from tempdiv.runs.signals import Interrupted

from . import evaluate, memory, plot, pmc, status, sweep, train
from .output import warn

app = typer.Typer(
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Plain help appears in half the time.
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """How the distribution of training tasks decides what a transformer learns in context.

    Start with: tempdiv train --nonstat resample --R 100
    """
    if version:
        print("tempdiv", importlib.metadata.version("tempdiv"))
        raise typer.Exit()
    if context.invoked_subcommand is None:
        print(context.get_help())


def _add(name: str, command: Callable[..., None]) -> None:
    @functools.wraps(command)
    def stoppable(**flags: object) -> None:
        try:
            command(**flags)
        except Interrupted as stop:
            warn(f"Stopped by {stop.signal.name} and saved. Run the same command to resume.")
            sys.stdout.flush()
            # A computation may still be running, and an orderly exit would wait for it.
            os._exit(128 + stop.signal)

    app.command(name)(stoppable)


_add("train", train.train)
_add("eval", evaluate.evaluate)
_add("pmc", pmc.pmc)
_add("memory", memory.memory)
_add("plot", plot.plot)
_add("sweep", sweep.sweep)
_add("status", status.status)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="tempdiv", standalone_mode=False))
    except InputError as error:
        _fail(2, str(error))
    except typer.TyperException as error:
        _fail(2, f"{error.format_message()} See --help.")
    except OSError as error:
        _fail(1, str(error))


def _fail(status: int, message: str) -> None:
    warn(f"Error: {message}")
    sys.exit(status)
