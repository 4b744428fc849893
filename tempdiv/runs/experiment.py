"""An experiment from a preset and settings, for pure training."""

import dataclasses
import os
from typing import Any

from jax.core import Tracer

from tempdiv.errors import InputError
from tempdiv.runs.arrays import checked_tasks
from tempdiv.runs.build import build
from tempdiv.runs.config import SYMBOLS, flag
from tempdiv.runs.layers import Layer, resolve
from tempdiv.runs.origin import started
from tempdiv.schedules import Start
from tempdiv.training import Experiment

# The settings that an experiment holds as arrays.
_TRACEABLE = {
    *["mala_step_size", "num_resamples", "cycle_period", "nu", "beta", "prior_std", "reweight"],
    *["noise_var", "alpha", "learning_rate", "warmup_fraction", "weight_decay"],
}


def experiment(preset: str | None = None, **settings: Any) -> Experiment:
    """A preset, by default small, with some settings changed: `experiment("small", R=100)`.

    γ, R, a cycle's period and every real-valued setting may be traced, as under `vmap`. `tasks`
    may be an array as well as a file.
    """
    if "seed" in settings:
        raise InputError("An experiment has no seed: give `train` the key jax.random.key(seed).")
    tasks = None
    if not isinstance(settings.get("tasks"), str | os.PathLike | None):
        tasks = checked_tasks(settings.pop("tasks"), "`tasks`")
    traced = {key: x for key, x in settings.items() if isinstance(x, Tracer)}
    arrays = {SYMBOLS.get(key, key): x for key, x in traced.items()}
    for name in arrays.keys() - _TRACEABLE:
        raise InputError(f"{flag(name)} sets a shape, so it cannot be traced: loop over it.")
    valid = {key: 3 if key == "nu" else 1 for key in traced}
    shape = None if tasks is None else tasks.shape
    config = resolve(preset, Layer.parse(settings | valid), tasks_shape=shape)

    built = build(config.model_copy(update=arrays))
    if tasks is not None:
        built = dataclasses.replace(built, start=Start(tasks))
    return started(built, config)
