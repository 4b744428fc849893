"""The experiments of several seeds. Those that share one share its compiled programs."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from tempdiv import training
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.config.configuration import for_file
from tempdiv.training import Experiment


def build_seeds(configs: Iterable[Config]) -> list[Experiment]:
    """An experiment for each of these, which differ only in the seed.

    It is the same object for all, unless a plugin's part reads `config.seed`. Sharing matters,
    since two of Optax's optimisers never share a program, however alike they are.
    """
    first, *others = configs
    if others and _reads_seed(first):
        return [build(config) for config in (first, *others)]
    return [build(first)] * (1 + len(others))


def trace(experiment: Experiment) -> None:
    """Go through a start, and an update and an evaluation of each phase, computing nothing."""
    key = jax.random.key(0)
    step = np.int32(0)
    state = eqx.filter_eval_shape(training.init, experiment, key)
    for t in [0, *experiment.boundaries]:
        in_phase = experiment.during(t)
        state = eqx.filter_eval_shape(training.enter, experiment, key, state, t)
        eqx.filter_eval_shape(training.step, in_phase, key, state, step)
        now, tasks = eqx.filter_eval_shape(Experiment.at, in_phase, state.task_state, step)
        eqx.filter_eval_shape(training.evaluate, now, key, state.model, tasks, step)


def _reads_seed(config: Config) -> bool:
    """Whether a plugin's part reads `config.seed`, as it is built or only once it computes."""
    if all(spec.is_shipped() for spec in config.specs()):
        return False
    names_read = set()

    class Watched(Config):
        def __getattribute__(self, name: str) -> Any:
            names_read.add(name)
            return super().__getattribute__(name)

    trace(build(Watched.stored(for_file(config))))
    return "seed" in names_read
