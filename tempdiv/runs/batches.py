"""A run's own training batches as NumPy arrays, for any framework to train on."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from tempdiv import schedules
from tempdiv.config import Config, values
from tempdiv.config.build import build
from tempdiv.devices import hardware
from tempdiv.devices.precision import full_precision
from tempdiv.errors import InputError
from tempdiv.runs.origin import started
from tempdiv.schedules import Start
from tempdiv.schedules.base import stream_step
from tempdiv.training import Experiment, phases
from tempdiv.training import batches as drawing
from tempdiv.training.parts import check_draws, data_calls

# Batches are drawn many at a time, since a call to JAX costs more than a small batch.
_NUMBERS_AT_ONCE = 2**19
_MOST_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Batch:
    """What one update trains on: B sequences of K examples.

    Attributes:
        step: The number of the update, from 0.
        xs: The inputs, of shape (B, K, D). On tokens, D is 0.
        ys: The labels, of shape (B, K). A stochastic process has (B, K, D). Tokens and classes are
            int64.
        tasks: The task set in force, with a task in each row. With M = ∞ it has no rows.
        weights: Each sequence's weight in the loss. They are all 1 unless the run reweights.
    """

    step: int
    xs: Float[np.ndarray, "B K D"]
    ys: Real[np.ndarray, "B K *label"]
    tasks: Float[np.ndarray, " M *task"]
    weights: Float[np.ndarray, " B"]


def batches(config: Config | Experiment, seed: int | None = None) -> Iterator[Batch]:
    """Yield the batches that a run trains on, with its drift and its phases, without training.

    They are one stream, to be drawn in one process. Several workers of a `DataLoader` are refused.

    Args:
        config: The run's settings, from `configure`, or an `Experiment`.
        seed: Decides the tasks and the sequences. By default it is the configuration's, or else 0.

    Returns:
        An iterator with one `Batch` for each update.

    Example:
        >>> batch = next(tempdiv.batches(tempdiv.configure("small", R=100, batch_size=8)))
        >>> batch.xs.shape, batch.ys.shape, batch.tasks.shape
        ((8, 16, 4), (8, 16), (8, 4))
    """
    if not isinstance(config, Config | Experiment):
        raise InputError(f"{config!r:.60} is no configuration: give `tempdiv.configure(...)`.")
    if seed is None:
        seed = config.seed if isinstance(config, Config) else 0
    seed = values.count("The seed", seed, 0, 2**31 - 1)
    _check_process()
    hardware.share_gpu()
    if isinstance(config, Config):
        config = config.model_copy(update={"seed": seed})
        config = started(build(config), config)
    check_draws(config, data_calls)
    return _checked(_each_batch(config, jax.random.key(seed)))


def _check_process() -> None:
    loading = sys.modules.get("torch.utils.data")
    worker = loading and loading.get_worker_info()
    if worker and worker.num_workers > 1:
        raise InputError(
            f"Each of this DataLoader's {worker.num_workers} workers would yield every batch: "
            "give it num_workers=0, or loop over `tempdiv.batches` itself."
        )
    hardware.refuse_if_forked()


def _checked(stream: Iterator[Batch]) -> Iterator[Batch]:
    """An iterator may be carried into a worker at any point, so each draw is checked."""
    _check_process()
    for batch in stream:
        yield batch
        _check_process()


def _each_batch(experiment: Experiment, key: PRNGKeyArray) -> Iterator[Batch]:
    start = experiment.start
    state = jax.tree.map(jnp.asarray, schedules.begin(experiment.schedule, key, start))
    edges = [0, *experiment.boundaries, experiment.num_steps]
    for first, last in itertools.pairwise(edges):
        if first in phases.renewals(experiment):
            state, start = phases.renew(experiment, key, state, start, first)
        in_phase = experiment.during(first)
        count = _count_at_once(in_phase)
        for begin in range(first, last, count):
            steps = np.arange(begin, begin + count, dtype=np.int32)
            state, drawn = _draw(
                in_phase, key, state, phases.offsets_only(start), steps, np.int32(last)
            )
            xs, ys, tasks, weights = map(np.array, drawn)
            labels = ys.astype(np.int64) if ys.dtype.kind == "i" else ys
            for i, step in enumerate(range(begin, min(begin + count, last))):
                yield Batch(step, xs[i], labels[i], tasks[i], weights[i])


def _count_at_once(experiment: Experiment) -> int:
    process, schedule = experiment.process, experiment.schedule
    numbers = experiment.batch_size * process.num_examples * (process.dim + 1)
    numbers += schedule.num_tasks * schedule.prior.dim
    return max(1, min(_MOST_AT_ONCE, _NUMBERS_AT_ONCE // numbers))


@eqx.filter_jit
@full_precision()
def _draw(
    experiment: Experiment,
    key: PRNGKeyArray,
    state: Any,
    start: Start,
    steps: Int[np.ndarray, " n"],
    stop: np.int32,
) -> tuple[Any, tuple[Array, Array, Array, Array]]:
    """The batches of these updates, and the schedule's state after those that are before `stop`."""

    def one(state: Any, t: Int[Array, ""]) -> tuple[Any, tuple[Array, Array, Array, Array]]:
        state = jax.lax.cond(
            t < stop,
            lambda: schedules.advance(experiment.schedule, key, state, t, start),
            lambda: state,
        )
        place = stream_step(t, start)
        now, tasks = experiment.at(state, t, start)
        batch = drawing.whole(now, key, tasks, place)
        weights = drawing.importance(now, key, tasks, place)
        return state, (batch.xs, batch.ys, experiment.posed.shown(state.tasks), weights)

    return jax.lax.scan(one, state, jnp.asarray(steps))
