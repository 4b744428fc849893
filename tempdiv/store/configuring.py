"""A configuration from a preset, a file or a stored run. Nothing here starts JAX."""

import bisect
import itertools
import os
from pathlib import Path
from typing import Any

import tomli_w

from tempdiv.config import Config
from tempdiv.config.precedence import Layer, parse_layer, preset_layer, read_toml
from tempdiv.errors import InputError
from tempdiv.store import files, header
from tempdiv.store.folder import RunFolder, read_config


def configure(preset: str | None = None, **settings: Any) -> Config:
    """Make the settings of a run, for `run`, `batches` or `wrap`.

    Args:
        preset: The name of the settings to start from. By default it is "small".
        **settings: Changes to those, named as the flags of `tempdiv train` are, with _ for -.

    Returns:
        A complete, checked `Config`.

    Example:
        >>> config = tempdiv.configure("paper", M=64, gamma=0.01)
        >>> config.task_diversity, config.nonstat
        (64, 'mala')
    """
    return resolve(preset, parse_layer(settings))


def resolve(
    preset: str | None, *layers: Layer, tasks_shape: tuple[int, ...] | None = None
) -> Config:
    """Lay `layers` over a preset or, with none, over the settings of the run in `init_from`.

    `tasks_shape` is that of first tasks that come as an array, not as a file.
    """
    first = preset_layer(preset, *layers)
    sources = [layer["init_from"] for layer in layers if "init_from" in layer]
    if preset is None and sources:
        seed = min(header.seeds_in(sources[-1]), default=None)
        head, _ = header.read(header.locate(sources[-1], seed))
        if head.config is not None:
            head.config.specs()  # Names every part whose plugin is missing.
            first = parse_layer(_inherited(head.config, head.step))
    return Config.of(first, *layers, tasks_shape=tasks_shape)


def _inherited(source: Config, step: int) -> Layer:
    """The settings in force at a run's `step`, for as long as their R was spread over."""
    ends = list(itertools.accumulate(phase["num_steps"] for phase in source.phase or ()))
    last = source.stages()[bisect.bisect_left(ends[:-1], step)]
    not_inherited = {"init_from", "init_scale", "tasks", "train", "extended_from"}
    if last.nonstat == "none" or (last.moving_tasks or 0) > last.num_tasks:
        not_inherited.add("moving_tasks")
    if last.num_steps != source.num_steps:  # These name steps of the whole run.
        not_inherited |= {"keep_checkpoints", "pmc_window"}
        if not last.pmc_period:
            not_inherited |= {"pmc_rollouts", "pmc_length"}
    return last.model_dump(exclude=not_inherited) | {"num_examples": source.num_examples}


def with_changes(config: Config, changes: Layer) -> Config:
    """A stored run's settings with `changes`, in which more steps extend it."""
    changes = dict(changes)
    config = config.extended(changes.pop("num_steps", config.num_steps))
    if not changes:
        return config
    config.specs()
    # The run holds its tasks, and their file may have gone.
    kept = Config.of(config.model_copy(update={"tasks": None}).given(), changes)
    return kept.model_copy(update={"tasks": changes.get("tasks", config.tasks)})


def stored_config(path: str | os.PathLike) -> tuple[Config, list[RunFolder]]:
    """The settings of a run or of a folder's first seed, and the folders that share them."""
    folders = [RunFolder(run) for run in header.seeds_in(path).values()] or [RunFolder(path)]
    records = [record for folder in folders if (record := folder.config())]
    if not records:
        if any(Path(path).glob("sweeps/*.json")):
            raise InputError(
                f"{path} is a sweep's folder: name a run in it, or run the sweep again."
            )
        problem = "holds no run" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}: give the --out of `tempdiv train`.")
    configs = [record.config for record in records if record.config]
    if len(configs) < len(records):
        raise InputError(f"{path} was made from parts, and has no settings: use it from Python.")
    longest = max(configs, key=lambda config: config.num_steps)
    seed = min(header.seeds_in(path), default=longest.seed)
    for other in configs:
        if names := other.towards(longest).differences(longest).keys() - {"seed"}:
            raise InputError(f"The seeds in {path} differ in {min(names)}: name one of them.")
    return longest.model_copy(update={"seed": seed}), folders


def read_settings(path: Path) -> dict[str, Any]:
    """What --config reads: settings in TOML or JSON, a run's config.json, or `show --json`."""
    if path.suffix.lower() != ".json":
        settings = read_toml(path)
    elif not path.is_file():
        raise InputError(f"{path} does not exist: give a file of settings, or a run's config.json.")
    elif "format" not in (fields := files.read_json(path)):
        settings = fields["settings"] if isinstance(fields.get("settings"), dict) else fields
    elif config := read_config(path).config:
        settings = as_file(config)
    else:
        raise InputError(f"{path} is of a run that was made from parts, and has no settings.")
    if not settings:
        raise InputError(f"{path} is empty: give it at least one setting, such as M = 8.")
    return settings


def as_file(config: Config) -> dict[str, Any]:
    """Settings that give `config` again. With a preset, none come from the run in `init_from`."""
    preset = {"preset": "small"} if config.init_from else {}
    unclipped = {} if config.clip_norm else {"clip_norm": "none"}  # A preset might clip.
    return preset | config.given() | unclipped


def as_toml(settings: dict[str, Any], comments: list[str]) -> str:
    notes = ""
    for comment in comments:
        for line in comment.splitlines() or [""]:
            notes += f"# {line}".rstrip() + "\n"
    return notes + tomli_w.dumps(settings)
