"""The `tempdiv` command, and its exit statuses."""

import contextlib
import gc
import inspect
import io
import os
import sys
from collections.abc import Collection
from typing import Annotated

import typer

import tempdiv
from tempdiv._common.text import warn
from tempdiv.errors import InputError

from . import (
    doctor,
    export,
    forecast,
    parts,
    plot,
    show,
    status,
    sweep,
    threshold,
    train,
    trajectory,
    usage,
)
from .assembly import Entry, Plugin, assemble
from .help import COMMAND_GROUPS, Command, Commands

_TRAIN, _MEASURE, _COMPARE, _LOOK_UP = COMMAND_GROUPS

_COMMANDS = {
    "train": Entry(train.train, _TRAIN, sizes="--batch-size, --task-diversity or the model's size"),
    "sweep": Entry(sweep.sweep, _TRAIN),
    "threshold": Entry(threshold.threshold, _TRAIN),
    "export": Entry(export.export, _MEASURE),
    "plot": Entry(plot.plot, _COMPARE, computes=False),
    "forecast": Entry(forecast.forecast, _COMPARE),
    "trajectory": Entry(trajectory.trajectory, _COMPARE, sizes="--sequences"),
    "status": Entry(status.status, _LOOK_UP, computes=False),
    "show": Entry(show.show, _LOOK_UP, computes=False),
    "parts": Entry(parts.parts, _LOOK_UP, computes=False),
    "doctor": Entry(doctor.doctor, _LOOK_UP),
}

# These leave the accelerator to others, even if a plugin makes an array as it is imported.
_KEEP_TO_CPU = ["sweep", "threshold", "plot", "status", "show", "parts"]
_NEED_NO_PLUGINS = {"-h", "--help", "--version"}


def make_app(only: Collection[str] | None = None) -> typer.Typer:
    """The commands, with flags for the parts that are known by now.

    Making flags takes time, so with `only`, the commands that it does not name get none.
    """
    app = typer.Typer(
        cls=Commands,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_root)
    for name, entry in _entries().items():
        needs_flags = only is None or name in only
        function = assemble(name, entry) if needs_flags else lambda: None
        options = {"help": inspect.getdoc(entry.function), "rich_help_panel": entry.group}
        app.command(name, cls=Command, **options)(function)
    return app


def _entries() -> dict[str, Entry]:
    """Every instrument is a command. A plugin's takes the place of one that was shipped later."""
    from tempdiv.config import registry

    from .instruments import command_of

    instruments = registry.TOOLS["instrument"]
    order = dict.fromkeys(["eval", "pmc", "memory", "llc", *instruments])
    entries = {
        name: Entry(command_of(instruments[name]), _MEASURE, "the size of the run", borrows=True)
        for name in order
    }
    return entries | {name: entry for name, entry in _COMMANDS.items() if name not in entries}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and little garbage.
    os.environ.pop("MPLBACKEND", None)  # Figures need none, and a notebook's may not import here.
    try:
        may_need_plugins = any(word not in _NEED_NO_PLUGINS for word in sys.argv[1:])
        if may_need_plugins or _is_completing():
            _load_plugins()
        app = make_app(None if _is_completing() else sys.argv[1:])
        try:
            sys.exit(app(prog_name="tempdiv", standalone_mode=False))
        except typer.TyperException as error:
            _fail(2, usage.explain(error))
    except InputError as error:
        _fail(2, str(error))
    except OSError as error:
        _fail(1, str(error))


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
    plugin: Plugin = None,
) -> None:
    """How the distribution of training tasks decides what a transformer learns in context.

    Start with: tempdiv train --nonstat resample --R 100

    `tempdiv COMMAND --help` explains a command, and gives an example.
    """
    if version:
        import importlib.metadata

        print("tempdiv", importlib.metadata.version("tempdiv"))
        raise typer.Exit()
    if context.invoked_subcommand is None:
        print(context.get_help())


def _is_completing() -> bool:
    return "_TEMPDIV_COMPLETE" in os.environ


def _load_plugins() -> None:
    """Before the flags are read, since plugins add to them."""
    from tempdiv.config import plugins
    from tempdiv.devices import hardware

    named = usage.scan("plugin").get("plugin", [])
    if named or plugins.installed():
        hardware.choose(usage.scan("device").get("device", ["auto"])[-1])
        if usage.command_name() in _KEEP_TO_CPU:
            hardware.keep_to_cpu()
        tempdiv.use_all_cores()  # A plugin may compute as it is imported, and then it is too late.
    with contextlib.redirect_stdout(sys.stderr):  # What they print is no result.
        plugins.load_plugins(*named)


def _fail(status: int, message: str) -> None:
    warn(f"Error: {message}")
    sys.exit(status)
