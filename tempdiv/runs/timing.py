"""Timing a run on this machine, for the estimates of dry runs. Nothing here writes."""

import time

import jax

from tempdiv import training
from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.errors import TooLarge, within_memory
from tempdiv.runs import stretches
from tempdiv.runs.capacity import check_memory, size_flags
from tempdiv.runs.recorder import evaluation
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.training import Experiment


def seconds_per_step(experiment: Experiment) -> float:
    """The time of one update of a single run."""
    layout = stretches.Layout.of(1, experiment.batch_size)
    return stretches.seconds_per_step(_first_state(experiment), layout)


def time_pack(config: Config, count: int) -> tuple[float, float, float]:
    """The seconds to compile a pack of `count` such runs, and of one's update and its evaluation.

    If the pack does not fit in memory, the part of it that fits is timed.
    """
    try:
        with within_memory(f"--eval-batch-size, {size_flags(config)}"):
            return _time(config, count)
    except TooLarge:
        if count == 1:
            raise
    return time_pack(config, count // 2)


def _time(config: Config, count: int) -> tuple[float, float, float]:
    is_pack = count > 1
    check_memory(config, count, is_pack)
    layout = stretches.Layout.of(count, config.batch_size, is_pack)
    began = time.monotonic()
    start = _first_state(build(config))
    layout.advance([start], [0])
    jax.block_until_ready(evaluation(start)())
    compiled = time.monotonic()
    jax.block_until_ready(evaluation(start)())
    evaluating = time.monotonic() - compiled
    compiling = max(0.0, compiled - began - evaluating)
    return compiling, stretches.seconds_per_step(start, layout) / count, evaluating


def _first_state(experiment: Experiment) -> Checkpoint:
    first_phase = experiment.during(0)
    state = jax.device_get(training.init(first_phase, jax.random.key(0)))
    return Checkpoint(first_phase, state, step=0, seed=0)
