"""A flag for each setting, and what those flags and a file make of a run."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from tempdiv.errors import InputError, either

from . import paper_flags
from .output import offering

if TYPE_CHECKING:
    from tempdiv.config import Config
    from tempdiv.config.fields import Setting
    from tempdiv.store.folder import RunFolder


class Asked(NamedTuple):
    """A run's settings and folder, and its count of seeds if it has a folder for each.

    For a stored run, `known` are the folders that its settings were read from. A new one has
    the `preset` that it was given.
    """

    config: "Config"
    out: Path
    seeds: Any
    known: Sequence["RunFolder"] = ()
    preset: str | None = None


def option_for(
    setting: "Setting",
    *,
    flags: list[str] | None = None,
    group: str | None = None,
    hidden: bool = False,
    as_switch: bool = False,
    default: Any = None,
    words: str | None = None,
    choices: list[str] | None = None,
) -> Any:
    """The annotation of a setting's flag. Values stay text, for the library to check.

    `default`, `words` and `choices` replace what the help would show of the setting's own. With
    `as_switch`, a setting that is false by default takes no value.
    """
    shared: dict[str, Any] = {"help": words or setting.description, "hidden": hidden}
    shared["rich_help_panel"] = group
    flags = flags or setting.flags
    if as_switch and setting.default is False:
        return Annotated[bool | None, typer.Option(*flags, show_default=False, **shared)]
    choices = list(map(str, setting.choices)) if choices is None else choices
    default = setting.default if default is None else default
    option = typer.Option(
        *flags,
        show_default=setting.traits.shown or (default is not None and str(default)),
        metavar=_placeholder(setting, choices),
        autocompletion=offering(choices),
        **shared,
    )
    return Annotated[str | None, option]


def run_flags(hidden: bool = False) -> dict[str, tuple[list[str], Callable[..., Any]]]:
    """For each setting of a run, its flags, and `option_for` with all but those filled in.

    A word that several settings have is an option by itself, since the run decides its meaning.
    """
    from tempdiv.config import registry
    from tempdiv.config.general import GROUPS
    from tempdiv.config.precedence import PRESETS, read_toml

    small = read_toml(PRESETS["small"])
    options = {}
    group = ""
    for name, first in registry.settings().items():
        group = GROUPS.get(name, group)  # The settings are declared in the order of their groups.
        is_plain = len(registry.meanings(name)) == 1
        make_option = functools.partial(
            option_for,
            first,
            group=group,
            hidden=hidden,
            default=small.get(name),
            words=registry.describe(name),
            choices=registry.choices(name) if is_plain else [],
        )
        for setting in (x for x in registry.meanings(name) if x.name == name):
            for word, flag in zip(setting.words, setting.flags, strict=True):
                key = name if is_plain and len(registry.meanings(word)) == 1 else word
                flags, _ = options.setdefault(key, ([], make_option))
                if flag not in flags:
                    flags.append(flag)
    return options


def preset_flag(hidden: bool = False) -> Any:
    from tempdiv.config.precedence import PRESETS

    option = typer.Option(
        "--preset",
        help=f"The settings to start from: {either(PRESETS)}.",
        show_default="small",
        metavar="NAME",
        autocompletion=offering(PRESETS),
        hidden=hidden,
    )
    return Annotated[str | None, option]


def _placeholder(setting: "Setting", choices: list[str]) -> str:
    if setting.traits.placeholder:
        return setting.traits.placeholder
    if choices:
        return "|".join(choices) if len("".join(choices)) <= 24 else "NAME"
    kinds = {bool: "true|false", int: "INTEGER", float: "NUMBER"}
    return next((word for kind, word in kinds.items() if kind in setting.types), "TEXT")


def new_run(given: dict[str, Any], file: Path | None, out: Path | None, seeds: Any) -> Asked:
    """From a preset, a file and flags. A folder of seeds in --init-from brings all its seeds."""
    from tempdiv.config.naming import folder_name, name_in
    from tempdiv.config.precedence import parse_layer, preset_name
    from tempdiv.store import header
    from tempdiv.store.configuring import read_settings, resolve

    settings, of_paper = paper_flags.translate(given)
    from_file = read_settings(file) if file else {}
    preset = settings.pop("preset", from_file.pop("preset", None))
    stored_seeds = from_file.pop("seeds", None)
    seeds = stored_seeds if seeds is None else seeds
    layers = [parse_layer(from_file, file, ["preset", "seeds"]), parse_layer(settings)]
    config = resolve(preset, *layers)
    layers[-1] |= parse_layer(paper_flags.dense_window(of_paper, config))
    sources = header.seeds_in(config.init_from) if config.init_from else {}
    if sources and not any("seed" in layer for layer in layers):
        layers[-1]["seed"] = min(sources)
        seeds = len(sources) if seeds is None else seeds
    config = resolve(preset, *layers)
    name = folder_name(preset_name(preset), config)
    if seeds is None:
        name += f"_seed{config.seed}"
    root = paper_flags.folder(of_paper, out, name).parent
    folder = paper_flags.folder(of_paper, out, name_in(root, name, config))
    return Asked(config, folder, seeds, preset=preset)


def stored_run(given: dict[str, Any], folder: Path, **others: Any) -> Asked:
    """The run or the seeds in a folder, as --resume takes them."""
    from tempdiv.config.precedence import parse_layer
    from tempdiv.store import header
    from tempdiv.store.configuring import stored_config, with_changes

    settings, of_paper = paper_flags.translate(given)
    unwanted = others | {name: settings.get(name) for name in ("preset", "seed")}
    for name, value in unwanted.items():
        if value:
            raise InputError(
                f"--{name} does not apply with --resume, which has the run's: leave it out."
            )
    config, known = stored_config(folder)
    seeds = list(header.seeds_in(folder))
    has_gaps = bool(seeds) and seeds[-1] - seeds[0] >= len(seeds)
    if has_gaps:
        raise InputError(f"The seeds in {folder} are not consecutive: resume each by its folder.")
    config = with_changes(
        config, parse_layer(settings | paper_flags.dense_window(of_paper, config))
    )
    return Asked(config, paper_flags.folder(of_paper, folder, ""), len(seeds) or None, known)
