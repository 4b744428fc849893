"""What every command gets beside its own flags: the shared ones, and a clean stop."""

import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.models import OptionInfo

import tempdiv
from tempdiv._common.given import as_path
from tempdiv._common.text import as_flag, warn
from tempdiv.errors import InputError, within_memory
from tempdiv.runs.signals import Interrupted

from . import paper_flags, settings
from .output import Device

# A setting's parameter starts with this, so that it can have the name of a command's own.
_SETTING = "setting_"

Plugin = Annotated[
    list[str] | None,
    typer.Option(
        help="Load the parts that this defines. May be repeated.",
        show_default="TEMPDIV_PLUGINS",
        metavar="FILE_OR_MODULE",
    ),
]


class Entry(NamedTuple):
    """A command. If its `function` takes `settings`, each setting of a run is one of its flags.

    `group` is its title in the list of commands, and `sizes` are the flags to lower if it runs out
    of memory. One that `computes` has --device. One that `borrows` the settings uses them only to
    describe a --predictor, and those that it has too start with --train-.
    """

    function: Callable[..., None]
    group: str
    sizes: str = "the number of runs"
    computes: bool = True
    borrows: bool = False


def assemble(name: str, entry: Entry) -> Callable[..., None]:
    """The function that Typer reads the flags of, and calls."""
    own = dict(inspect.signature(entry.function).parameters)
    takes_settings = own.pop("settings", None) is not None
    setting_flags = _setting_flags(name, entry, own) if takes_settings else {}
    if entry.computes and "device" not in own:
        own["device"] = keyword("device", Device, "auto")
    added = [keyword("plugin", Plugin)]
    added += [keyword(_SETTING + setting, option) for setting, option in setting_flags.items()]

    def command(plugin: object, **flags: Any) -> None:
        flags = {flag: _at_home(value) for flag, value in flags.items()}
        if takes_settings:
            flags["settings"] = {key: flags.pop(_SETTING + key) for key in setting_flags}
        if entry.computes:
            _settle_device(flags)
        try:
            with within_memory(entry.sizes):
                entry.function(**flags)
        except Interrupted as stop:
            warn(f"Stopped by {stop.signal.name} and saved. Run the same command to resume.")
            sys.stdout.flush()
            # A computation may still be running, and an orderly exit would wait for it.
            os._exit(128 + stop.signal)

    return with_parameters(command, [*own.values(), *added])


def _at_home(value: Any) -> Any:
    """A shell leaves the ~ in --out=~/runs as it is."""
    if isinstance(value, list):
        return list(map(_at_home, value))
    return as_path(value) if isinstance(value, Path) else value


def _setting_flags(name: str, entry: Entry, own: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """The options of a run's settings. A flag that is the command's `own` too gets a prefix."""
    is_train = name == "train"
    own_flags = set(map(_flag_of, own.values()))
    prefix = "--train-" if entry.borrows else "--plugin-"
    options = {}
    if name != "forecast":
        options["preset"] = settings.preset_flag(hidden=not is_train)
    for key, (flags, make_option) in settings.run_flags(hidden=not is_train).items():
        options[key] = make_option(flags=[prefix + x[2:] if x in own_flags else x for x in flags])
    if is_train:
        for key in options.keys() & paper_flags.flags().keys():
            raise InputError(f"{key} is a flag of the first paper's scripts: rename the setting.")
        options |= paper_flags.flags()
    return options


def _flag_of(parameter: inspect.Parameter) -> str | None:
    """None for an argument. Within `Annotated`, an option's `default` is the flag that it names."""
    (info,) = parameter.annotation.__metadata__
    if not isinstance(info, OptionInfo):
        return None
    return info.default if isinstance(info.default, str) else as_flag(parameter.name)


def with_parameters(
    function: Callable[..., None], parameters: list[inspect.Parameter]
) -> Callable[..., None]:
    """`function`, which takes any keywords, declared to have just these."""
    function.__signature__ = inspect.Signature(parameters)  # pyright: ignore[reportFunctionMemberAccess]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def keyword(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def _settle_device(flags: dict[str, Any]) -> None:
    """A launcher checks the device for itself, since its workers must find it unclaimed."""
    from tempdiv.devices import hardware, tunings

    tunings.tuning_for("cpu")  # Refuses a bad TEMPDIV_TUNING before any work.
    device = hardware.choose(flags.pop("device"))
    if flags.get("predictor"):
        hardware.share_gpu()
    if device == "auto" and not flags.get("slurm"):
        hardware.warn_of_idle_gpu()
    if "slurm" in flags:
        flags["device"] = device
    elif device in ("gpu", "tpu"):
        tempdiv.use_all_cores()
        hardware.Hardware.here(device)
