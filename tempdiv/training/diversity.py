"""A run's effective task diversity: the tasks that it met in its last so many updates."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import priors
from tempdiv.devices.precision import full_precision
from tempdiv.training import phases
from tempdiv.training.experiment import Experiment, Measuring

_MOST_FRAMES, _MOST_NUMBERS = 2**14, 2**24


@full_precision()
def effective_diversity(
    experiment: Experiment, windows: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """Count the distinct tasks that a run sees in its last steps, by formula or by replay.

    Args:
        experiment: The run's parts.
        windows: Numbers of last steps.

    Returns:
        The mean count over seeds, for each window.
    """
    windows = np.minimum(windows, experiment.num_steps)
    if not phases.renewals(experiment):
        known = np.asarray(jax.vmap(experiment.schedule.effective_diversity)(windows), float)
        if not np.isnan(known).any():
            return known
    return replayed_diversity(experiment, windows)


def replayed_diversity(
    experiment: Experiment, windows: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """Each distinct task counts once, however often it returns and wherever it sits in the set.

    One that lasts a single update is a step of a walk. It counts as its squared length over the
    prior's variance, and at most once, as in `Mala.effective_diversity`. A long run is looked at
    every so many steps, and tasks that come and go between two looks are missed.
    """
    bare, prior = dataclasses.replace(experiment, measuring=Measuring()), experiment.schedule.prior
    size = max(1, *(bare.during(t).schedule.num_tasks for t in [0, *bare.boundaries]))
    count = min(bare.num_steps, _MOST_FRAMES, max(16, _MOST_NUMBERS // size // prior.dim))
    steps = np.linspace(0, bare.num_steps, count + 1)[1:].round().astype(int)
    curves, lags = [], bare.num_steps - steps[::-1]
    for seed in range(int(np.clip(128 // size, 1, 16))):
        stages, variance = jax.device_get(
            _replay(bare, jax.random.key(seed), tuple(steps.tolist()))
        )
        met = np.cumsum(_arrivals([x[::-1] for x in stages[::-1] if len(x)], float(variance)))
        curves.append(np.where(np.isinf(met), 1e30, met))
    found = np.interp(windows, lags, np.mean(curves, axis=0))
    return np.where(found > 1e20, np.inf, found)


@eqx.filter_jit
@full_precision()
def _replay(
    experiment: Experiment, key: PRNGKeyArray, steps: tuple[int, ...]
) -> tuple[list[Array], Float[Array, ""]]:
    variance = priors.draw(experiment.schedule.prior, key, 1024).var(axis=0).sum()
    return phases.replay(experiment, key, np.array(steps)), variance


def _arrivals(
    stages: list[Float[np.ndarray, "frames M dim"]], variance: float
) -> Float[np.ndarray, " all"]:
    """What each frame adds to those before it. With M = ∞ that is without end."""
    sizes = np.concatenate([np.full(len(x), x.shape[1]) for x in stages])
    rows = np.concatenate([x.reshape(-1, x.shape[2]) for x in stages])
    moves = [np.sum(np.diff(x, axis=0, prepend=np.inf) ** 2, axis=2).ravel() for x in stages]
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, counts = np.unique(whole, return_index=True, return_counts=True)
    worth = np.where(counts > 1, 1, np.minimum(np.concatenate(moves)[first] / variance, 1))
    frames = np.repeat(np.arange(len(sizes)), sizes)[first]
    return np.where(sizes > 0, np.bincount(frames, worth, len(sizes)), np.inf)
