"""An experiment from a preset and settings, for pure training."""

import dataclasses
import os
from typing import Any

from jax.core import Tracer

from tempdiv.arrays import checked_tasks
from tempdiv.config import registry
from tempdiv.config.build import build
from tempdiv.config.precedence import parse_layer
from tempdiv.errors import InputError
from tempdiv.runs.origin import started
from tempdiv.schedules import Start
from tempdiv.store import header
from tempdiv.store.configuring import resolve
from tempdiv.training import Experiment


def experiment(preset: str | None = None, **settings: Any) -> Experiment:
    """Make the parts of a run, for `train`, which touches no file.

    Args:
        preset: The name of the settings to start from. By default it is "small".
        **settings: Changes to those, as for `configure`, but for the seed. γ, R, a cycle's period
            and every real-valued setting may be traced, as under `vmap`. `tasks` may be an array as
            well as a file.

    Returns:
        An `Experiment`.

    Example:
        >>> experiment = tempdiv.experiment("small", R=100)
        >>> type(experiment.schedule).__name__
        'Resample'
    """
    if "seed" in settings:
        raise InputError("An experiment has no seed: give `train` the key jax.random.key(seed).")
    tasks = None
    if not isinstance(settings.get("tasks"), str | os.PathLike | None):
        tasks = checked_tasks(settings.pop("tasks"), "`tasks`")
    traced = {key: value for key, value in settings.items() if isinstance(value, Tracer)}
    parse_layer(dict.fromkeys(traced))  # Unknown names are refused first.
    arrays = {}
    stand_ins = {}  # A tracer cannot be checked, so a valid number takes its place meanwhile.
    for key, tracer in traced.items():
        name = registry.aliases().get(key, key)
        setting = registry.settings()[name]
        if not setting.is_traced:
            raise InputError(
                f"{registry.flag(name)} sets a shape, so it cannot be traced: loop over it."
            )
        arrays[name] = tracer
        stand_ins[key] = setting.default or 1
    shape = None if tasks is None else tasks.shape
    config = resolve(preset, parse_layer(settings | stand_ins), tasks_shape=shape)

    built = build(config.model_copy(update=arrays))
    if tasks is not None:
        built = dataclasses.replace(built, start=Start(built.posed.held(tasks)))
    if config.init_from:
        header.locate(config.init_from)  # With no seed, a folder of seeds names no model.
    return started(built, config)
