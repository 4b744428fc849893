"""A sweep file as a list of runs."""

import itertools
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tempdiv.config import Config, registry
from tempdiv.config.naming import folder_name
from tempdiv.config.neutral import simpler
from tempdiv.config.precedence import Layer, parse_layer, preset_name, read_toml
from tempdiv.errors import InputError
from tempdiv.store.configuring import resolve
from tempdiv.store.seeds import with_seeds
from tempdiv.store.sweeps import Sweep

MOST_RUNS = 100_000

_OWN_KEYS = ["preset", "seeds", "grid", "figures", "best_of"]
_LISTS = ["shift", "metrics"]
_VALIDATION_SIZE = 4096


def read_grid(path: Path, known_figures: Collection[str]) -> Sweep:
    """The runs of a sweep file, which may ask for any of `known_figures`."""
    if not (raw := read_toml(path)):
        raise InputError(f"{path} is empty: give it a [grid], with a list on each line.")
    preset = raw.pop("preset", None)
    seeds = raw.pop("seeds", 1)
    grids = raw.pop("grid", {})
    figures = raw.pop("figures", None)
    best_of = raw.pop("best_of", None)
    if best_of not in (None, "learning_rate"):
        raise InputError(f'{path}: best_of is {best_of}: give "learning_rate", or leave it out.')
    grids: Any = grids if isinstance(grids, list) and grids else [grids]
    if not all(isinstance(grid, dict) for grid in grids):
        raise InputError(f"{path}: grid is not a table. Write [grid], with a list on each line.")
    are_known = isinstance(figures, list) and all(name in list(known_figures) for name in figures)
    if figures is not None and not are_known:
        remedy = f"give a list from {', '.join(known_figures)}" if known_figures else "leave it out"
        raise InputError(f"{path}: figures is {figures}: {remedy}.")
    for grid in grids:  # Parts first: where a plugin is missing, so are its settings.
        parts = {key: value for key, value in grid.items() if key in registry.PARTS}
        list(_cells(parts, path))
    base = parse_layer(raw, path, _OWN_KEYS)

    runs: dict[str, Config] = {}
    for grid in grids:
        num_seeds = grid.pop("seeds", seeds)
        own_preset = grid.pop("preset", preset)
        for cell in _cells(grid, path):
            try:
                config = _configure_cell(own_preset, base, cell, must_validate=bool(best_of))
                name = folder_name(preset_name(own_preset), config)
                for own in with_seeds(config, num_seeds):
                    place = f"{name}/seed-{own.seed}"
                    runs[place] = _merged(runs[place], own) if place in runs else own
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            _check_size(len(runs), path)
    runs = dict(sorted(runs.items(), key=lambda run: run[1].seed))
    return Sweep(
        name=path.stem,
        preset=preset_name(preset),
        figures=None if figures is None else tuple(figures),
        best_of=best_of,
        runs=runs,
    )


def simplified(config: Config) -> Config:
    """A part at its neutral value gives way to the default one, so equal runs share a folder."""
    return Config.holding(dict(config) | simpler(dict(config)))


def _configure_cell(preset: str | None, base: Layer, cell: Layer, must_validate: bool) -> Config:
    config = simplified(resolve(preset, base, cell))
    if must_validate and not config.validation_size:
        config = config.model_copy(update={"validation_size": _VALIDATION_SIZE})
    return config


def _cells(grid: dict[str, Any], path: Path) -> Iterator[Layer]:
    """A grid's `shift` and `metrics` are lists already, and every cell has all of each."""
    axes = {}
    for key, value in grid.items():
        is_axis = isinstance(value, list) and key not in _LISTS
        axes[key] = value if is_axis else [value]
    if any(isinstance(item, dict) for item in axes.get("phase", [])):
        axes["phase"] = [grid["phase"]]  # One run's phases, not an axis.
    for key, values in axes.items():
        if not values:
            raise InputError(f"{path}: the grid's {key} is empty: give it one value or more.")
    _check_size(math.prod(map(len, axes.values())), path)
    for values in itertools.product(*axes.values()):
        cell = parse_layer(dict(zip(axes, values, strict=True)), path)
        if cell.get("task_diversity") == "inf":  # With no task set, every drift is the same run.
            drift = [*registry.of_drift(), "moving_tasks"]
            cell = {name: value for name, value in cell.items() if name not in drift}
        yield cell


def _merged(one: Config, other: Config) -> Config:
    """Two cells that share a folder, as one run that measures all that either asks for."""
    values, theirs = dict(one), dict(other)
    for name in values | theirs:
        first, second = values.get(name), theirs.get(name)
        if first == second:
            continue
        if name in _LISTS:
            values[name] = tuple(sorted({*(first or ()), *(second or ())}))
        elif name not in one.differences(other) and not (first and second):
            values[name] = first or second
        else:
            raise InputError(
                f"two cells are the same run but for {name}, {first} and {second}, and a run has "
                "only one folder: keep one value, or give each a sweep of its own."
            )
    return Config.holding(values)


def _check_size(num_runs: int, path: Path) -> None:
    if num_runs > MOST_RUNS:
        raise InputError(f"{path} has over {MOST_RUNS:,} runs: split it into several sweeps.")
