"""Which past task sets a predictor still reflects (Effiezal Aswadi et al. 2026, §6.3 and §6.5).

A learner with a window of W steps is dMMSE under a prior that weights the set of ℓ steps ago by
exp(−ℓ/W). The predictor is fitted as a convex mixture of that learner and ridge.

The lag profile is on new tasks, which favour no lag. The fit is on the present tasks: on new ones
the likelihood outweighs exp(−ℓ/W), and the exact learner recalls any task that fits, however old.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv import problems
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.predictors import AbstractPredictor
from tempdiv.priors import AbstractPrior
from tempdiv.problems.base import knowing
from tempdiv.processes import AbstractProcess, Sequence

_WINDOWS_PER_OCTAVE = 4
_SHORTEST = 0.25
_RESAMPLES = 1000
# A profile is flat unless the remembered sets are this much nearer than their mirror images.
_LEAST_CONTRAST = 0.1


@dataclasses.dataclass(frozen=True)
class Memory:
    """A lag profile, and the time constant that best explains a predictor.

    Attributes:
        window: The time constant in steps, or None if it cannot be identified.
        low: The lower end of its 95% bootstrap interval over sequences.
        high: The upper end.
        reason: Why it cannot be identified, if so.
        ridge_weight: The weight of the generalising reference in the best mixture.
        residual: The Δ that this mixture leaves.
        lags: Numbers of steps before the present.
        delta: The Δ to the memoriser of the task set at each lag.
        delta_mirror: The same with every task mirrored, which is what a predictor that knows
            nothing of the set would score.
        windows: The time constants that were tried.
        residuals: The Δ that the best mixture leaves at each of those.
    """

    window: float | None
    low: float | None
    high: float | None
    reason: str | None
    ridge_weight: float
    residual: float
    lags: Int[np.ndarray, " frames"]
    delta: Float[np.ndarray, " frames"]
    delta_mirror: Float[np.ndarray, " frames"]
    windows: Float[np.ndarray, " windows"]
    residuals: Float[np.ndarray, " windows"]


def spaced_lags(num_steps: int, count: int = 512) -> Int[np.ndarray, " frames"]:
    """At most `count` ascending lags below `num_steps`: every recent one, and then ever fewer."""
    ratio = np.geomspace(count / 8, num_steps - 1 + count / 8, count)
    return np.unique(np.rint(ratio - count / 8).astype(int))


def fit_memory(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    prior: AbstractPrior,
    process: AbstractProcess,
    history: Float[Array, "frames M D"],
    lags: Int[np.ndarray, " frames"],
    count: int = 1024,
    problem: type[problems.Problem] | None = None,
    chances: Float[Array, " M"] | None = None,
) -> Memory:
    """Fit the time constant with which a predictor follows a task set that has moved.

    `history` has the set at each of the `lags`, which are ascending numbers of steps before the
    present. `chances` are those of the places in the set. The fit is on `count` sequences.
    """
    octaves = math.log2(max(lags[-1], 1) / _SHORTEST)
    windows = _SHORTEST * 2 ** np.linspace(0, octaves, 1 + round(_WINDOWS_PER_OCTAVE * octaves))
    # A frame stands for the steps around it.
    edges = np.concatenate([[lags[0] - 0.5], (lags[1:] + lags[:-1]) / 2, [lags[-1] + 0.5]])
    log_weights = np.log(np.diff(edges)) - lags / windows[:, None]

    posed = problems.pose(prior, process, problem)
    found = _measure(predictor, key, posed, history, chances, jnp.float32(log_weights), count)
    profiles, moments = np.split(np.asarray(found, float), [2 * len(lags)], axis=1)
    delta, delta_mirror = profiles.mean(axis=0).reshape(2, -1)
    shape = 3, len(windows)
    residuals, ridge_weights, gaps = _blend(*moments.mean(axis=0).reshape(shape))
    best = residuals.argmin()

    # The draws only weight the sequences, which the key has already chosen.
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES) / count
    again = [_least(windows, _blend(*x.reshape(shape))[0]) for x in draws @ moments]
    low, high = np.quantile(again, [0.025, 0.975]).tolist()

    weights = np.exp(log_weights[best])
    if np.all(np.asarray(history) == np.asarray(history)[:1]):
        reason = "the tasks have not changed, so every window gives the same predictions"
    elif not weights @ delta < (1 - _LEAST_CONTRAST) * (weights @ delta_mirror):
        reason = "the lag profile is flat: the model is no nearer its past tasks than others"
    elif residuals[best] > gaps[best]:
        reason = "the model is further from every mixture than memory is from ridge"
    elif low <= windows[0]:
        reason = "the present tasks alone explain the model as well as any window does"
    elif high >= windows[-1]:
        reason = "a window as long as the history explains the model as well as any shorter one"
    else:
        reason = None
    fit = (None, None, None) if reason else (_least(windows, residuals), low, high)
    blend = float(ridge_weights[best]), float(residuals[best])
    return Memory(*fit, reason, *blend, lags, delta, delta_mirror, windows, residuals)


@spreading.together
def _measure(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    problem: problems.Problem,
    history: Float[Array, "frames M D"],
    chances: Float[Array, " M"] | None,
    log_weights: Float[Array, "windows frames"],
    count: int,
) -> Float[Array, "count numbers"]:
    """For each sequence: both profiles, then each window's three products of errors."""
    prior, process = problem.prior, problem.process
    mirror = problem.mirrored(history)
    generalise = problem.references(history[0])[problem.roles.generalising]

    def consult(history: Float[Array, "frames M D"], drawn: Sequence) -> tuple[Array, Array]:
        """Each set's predictions and log evidence."""

        def one(tasks: Float[Array, "M D"]) -> tuple[Array, Array]:
            rule = knowing(chances, problem.memoriser)(tasks)
            return rule(drawn.xs, drawn.ys).mean(), rule.evidence(drawn.xs, drawn.ys)

        return jax.lax.map(one, history, batch_size=max(1, 4096 // history.shape[1]))

    def measure(index: Int[Array, ""]) -> Float[Array, " numbers"]:
        task_key, sequence_key = jax.random.split(jax.random.fold_in(key, index))
        new = process.sample(sequence_key, prior.sample(task_key))
        prediction = predictor(new.xs, new.ys)
        own, inner = prediction.mean(), prediction.inner
        profiles = [prediction.distance(consult(x, new)[0], own[None]) for x in (history, mirror)]

        known = process.sample(sequence_key, jax.random.choice(task_key, history[0], p=chances))
        own = predictor(known.xs, known.ys).mean()
        means, evidence = consult(history, known)

        def remember(log_weights: Float[Array, " frames"]) -> Float[Array, " K *label"]:
            beliefs = jax.nn.softmax(evidence + log_weights[:, None], axis=0)
            return jnp.sum(jnp.expand_dims(beliefs, range(2, means.ndim)) * means, axis=0) - own

        windowed = jax.lax.map(remember, log_weights)
        ridge = generalise(known.xs, known.ys) - own
        ridge = jnp.broadcast_to(ridge, windowed.shape)
        products = [
            *profiles,
            inner(windowed, windowed),
            inner(windowed, ridge),
            inner(ridge, ridge),
        ]
        return jnp.concatenate([x.mean(axis=1) for x in products]) / max(process.dim, 1)

    return spreading.gather(jax.vmap(measure), count, tuning().memory_sequences)


def _blend(
    memory: np.ndarray, cross: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each window: the best mixture's residual and ridge weight, and the Δ between its ends."""
    gap = np.maximum(memory - 2 * cross + ridge, np.finfo(float).tiny)
    weight = np.clip((memory - cross) / gap, 0, 1)
    return np.maximum(memory - 2 * weight * (memory - cross) + weight**2 * gap, 0), weight, gap


def _least(windows: np.ndarray, residuals: np.ndarray) -> float:
    """The window of the least residual, by a parabola in log W through its neighbours."""
    i = int(residuals.argmin())
    if i in (0, len(windows) - 1):
        return float(windows[i])
    before, here, after = residuals[i - 1 : i + 2]
    offset = (before - after) / (2 * (before - 2 * here + after))
    return float(windows[i] * (windows[1] / windows[0]) ** offset)
