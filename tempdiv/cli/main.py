"""The `tempdiv` command, and its exit statuses."""

import contextlib
import functools
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import tempdiv
from tempdiv.errors import InputError, within_memory
from tempdiv.runs.signals import Interrupted

from . import (
    doctor,
    evaluate,
    forecast,
    llc,
    memory,
    parts,
    plot,
    pmc,
    settings,
    show,
    status,
    sweep,
    train,
    trajectory,
    usage,
)
from .output import Device, warn

_COMMANDS = {
    "train": train.train,
    "eval": evaluate.evaluate,
    "pmc": pmc.pmc,
    "memory": memory.memory,
    "trajectory": trajectory.trajectory,
    "llc": llc.llc,
    "plot": plot.plot,
    "forecast": forecast.forecast,
    "sweep": sweep.sweep,
    "status": status.status,
    "show": show.show,
    "parts": parts.parts,
    "doctor": doctor.doctor,
}

_SIZES = {
    train.train: "--batch-size, --task-diversity or the model's size",
    evaluate.evaluate: "--eval-batch-size",
    pmc.pmc: "--rollouts or --length",
    llc.llc: "--chains, --draws or --burn-in",
    trajectory.trajectory: "--sequences",
    memory.memory: "--sequences",
}

_ONLY_READ = [plot.plot, status.status, show.show, parts.parts]
# These leave the accelerator to others, even if a plugin makes an array as it is imported.
_NEVER_COMPUTE = ["sweep", "status", "show", "parts"]

# A setting's parameter starts with this, so that a plugin's can have the name of a command's own.
_SETTING = "setting_"

Plugin = Annotated[
    list[str] | None,
    typer.Option(
        help="Load the parts that this defines. May be repeated.",
        show_default="TEMPDIV_PLUGINS",
        metavar="FILE_OR_MODULE",
    ),
]


def make_app(with_settings: bool = True) -> typer.Typer:
    """The commands, with flags for the parts that are known by now."""
    app = typer.Typer(
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Plain help appears in half the time.
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    for name, command in _COMMANDS.items():
        app.command(name)(_completed(command, with_settings))
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and little garbage.
    os.environ.pop("MPLBACKEND", None)  # Figures need none, and a notebook's may not import here.
    # The list of commands needs no settings, and reading those takes half of its time.
    has_command = bool(_COMMANDS.keys() & sys.argv[1:] or "_TEMPDIV_COMPLETE" in os.environ)
    try:
        if has_command:
            _load_plugins()
        try:
            sys.exit(make_app(has_command)(prog_name="tempdiv", standalone_mode=False))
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
    """
    if version:
        import importlib.metadata

        print("tempdiv", importlib.metadata.version("tempdiv"))
        raise typer.Exit()
    if context.invoked_subcommand is None:
        print(context.get_help())


def _completed(command: Callable[..., None], with_settings: bool) -> Callable[..., None]:
    """`command` with --plugin, --device, a clean stop and, for `settings`, a flag for each."""

    @functools.wraps(command)
    def stoppable(plugin: object, **flags: Any) -> None:
        given = {name: flags.pop(_SETTING + name) for name in setting_flags}
        if command not in _ONLY_READ:
            _prepare(command, flags)
        if takes_settings:
            flags["settings"] = given
        try:
            with within_memory(_SIZES.get(command, "the number of runs")):
                command(**flags)
        except Interrupted as stop:
            warn(f"Stopped by {stop.signal.name} and saved. Run the same command to resume.")
            sys.stdout.flush()
            # A computation may still be running, and an orderly exit would wait for it.
            os._exit(128 + stop.signal)

    own, kind = dict(inspect.signature(command).parameters), inspect.Parameter.KEYWORD_ONLY
    if command not in _ONLY_READ and "device" not in own:
        own["device"] = inspect.Parameter("device", kind, default="auto", annotation=Device)
    takes_settings, setting_flags = own.pop("settings", None) is not None, {}
    if takes_settings and with_settings:
        is_train = command is train.train
        setting_flags = settings.train_flags() if is_train else settings.flags(hidden=True)
    if "tensorboard" in setting_flags:  # A plugin could have this flag before `train` did.
        own.pop("tensorboard", None)
    more = {"plugin": Plugin} | {_SETTING + name: x for name, x in setting_flags.items()}
    added = [inspect.Parameter(name, kind, default=None, annotation=x) for name, x in more.items()]
    stoppable.__signature__ = inspect.Signature([*own.values(), *added])  # pyright: ignore[reportAttributeAccessIssue]
    return stoppable


def _prepare(command: Callable[..., None], flags: dict[str, Any]) -> None:
    """Settle the device. A sweep checks it for itself, since its workers must find it unclaimed."""
    from tempdiv import hardware, tuning

    tuning.tuning_for("cpu")  # Refuses a bad TEMPDIV_TUNING before any work.
    device = hardware.choose(flags.pop("device"))
    if device == "auto" and not flags.get("slurm"):
        hardware.warn_of_idle_gpu()
    if command is sweep.sweep:
        flags["device"] = device
    elif device in ("gpu", "tpu"):
        tempdiv.use_all_cores()
        hardware.require(device, hardware.Hardware.here().platform)


def _load_plugins() -> None:
    """Before the flags are read, since plugins add to them."""
    from tempdiv import hardware
    from tempdiv.config import plugins

    named = usage.scan("plugin").get("plugin", [])
    if named or plugins.installed():
        hardware.choose(usage.scan("device").get("device", ["auto"])[-1])
        if next((x for x in sys.argv[1:] if x in _COMMANDS), None) in _NEVER_COMPUTE:
            hardware.keep_to_cpu()
        tempdiv.use_all_cores()  # A plugin may compute as it is imported, and then it is too late.
    with contextlib.redirect_stdout(sys.stderr):  # What they print is no result.
        plugins.load_plugins(*named)


def _fail(status: int, message: str) -> None:
    warn(f"Error: {message}")
    sys.exit(status)
