"""A flag for each setting, and what those flags and a file make of a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from tempdiv.errors import InputError

from . import authors
from .output import offering

if TYPE_CHECKING:
    from tempdiv.config import Config


class Asked(NamedTuple):
    """A run's settings and folder, and its count of seeds if it has a folder for each."""

    config: "Config"
    out: Path
    seeds: Any


def flags(hidden: bool = False) -> dict[str, Any]:
    """A flag for each setting. Values stay text, for the library to check."""
    from tempdiv.config import registry
    from tempdiv.config.precedence import PRESETS, read_toml

    found, shown = {}, read_toml(PRESETS["small"]) | {"pmc_length": "K"}
    for name, x in registry.settings().items():
        option = typer.Option(
            *x.flags,
            help=registry.describe(name),
            show_default=str(shown.get(name, x.default)).replace("None", "none"),
            metavar="VALUE",
            autocompletion=offering(registry.choices(name)),
            hidden=hidden,
        )
        found[name] = Annotated[str | None, option]
    return found


def train_flags() -> dict[str, Any]:
    from tempdiv.config.precedence import PRESETS

    option = typer.Option(
        "--preset",
        help=f"One of {', '.join(PRESETS)}.",
        show_default="small",
        metavar="NAME",
        autocompletion=offering(PRESETS),
    )
    return {"preset": Annotated[str | None, option]} | flags() | authors.flags()


def new_run(given: dict[str, Any], file: Path | None, out: Path | None, seeds: Any) -> Asked:
    """From a preset, a file and flags. A folder of seeds in --init-from brings all its seeds."""
    from tempdiv.config.naming import folder_name
    from tempdiv.config.precedence import parse_layer, preset_name
    from tempdiv.store import header
    from tempdiv.store.configuring import read_settings, resolve

    (ours, theirs), stored = authors.translate(given), read_settings(file) if file else {}
    stored_preset, stored_seeds = stored.pop("preset", None), stored.pop("seeds", None)
    preset, seeds = ours.pop("preset", stored_preset), stored_seeds if seeds is None else seeds
    layers = [parse_layer(stored, file, ["preset", "seeds"]), parse_layer(ours)]
    config = resolve(preset, *layers)
    layers[-1] |= parse_layer(authors.dense_window(theirs, config))
    sources = header.seeds_in(config.init_from) if config.init_from else {}
    if sources and not any("seed" in x for x in layers):
        layers[-1]["seed"], seeds = min(sources), len(sources) if seeds is None else seeds
    config = resolve(preset, *layers)
    name = folder_name(preset_name(preset), config) + f"_seed{config.seed}" * (seeds is None)
    return Asked(config, authors.folder(theirs, out, name), seeds)


def stored_run(given: dict[str, Any], folder: Path, **others: Any) -> Asked:
    """The run or the seeds in a folder, as --resume takes them."""
    from tempdiv.config.precedence import parse_layer
    from tempdiv.store import header
    from tempdiv.store.configuring import revised, stored

    ours, theirs = authors.translate(given)
    for name in (
        x for x, value in (others | {x: ours.get(x) for x in ("preset", "seed")}).items() if value
    ):
        raise InputError(
            f"--{name} does not apply with --resume, which has the run's: leave it out."
        )
    config, seeds = stored(folder)[0], list(header.seeds_in(folder))
    if seeds and seeds[-1] - seeds[0] >= len(seeds):
        raise InputError(f"The seeds in {folder} are not consecutive: resume each by its folder.")
    config = revised(config, parse_layer(ours | authors.dense_window(theirs, config)))
    return Asked(config, authors.folder(theirs, folder, ""), len(seeds) or None)
