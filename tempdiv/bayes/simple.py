"""Predictors that know no prior. Prediction k reads `xs[:k + 1]` and `ys[:k]`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Real

from tempdiv.bayes import jacobi
from tempdiv.devices.batching import one_at_a_time
from tempdiv.devices.tunings import tuning
from tempdiv.processes.base import joined

# The fits of one sequence that are made side by side. Each holds a copy of the sequence.
_FITS_AT_ONCE = 64


def least_squares(xs: Float[Array, "K D"], ys: Float[Array, " K"]) -> Float[Array, " K"]:
    """Predict by least squares, which knows no prior.

    Args:
        xs: The inputs of one sequence.
        ys: Its labels.

    Returns:
        For each label, the prediction of the fit of least norm to the examples before it.
    """
    lapack = tuning().lapack
    fit = one_at_a_time(lambda a, b: jnp.linalg.lstsq(a, b)[0]) if lapack else jacobi.lstsq

    def predict(k: Int[Array, ""]) -> Float[Array, ""]:
        earlier = jnp.arange(len(xs)) < k
        return xs[k] @ fit(xs * earlier[:, None], ys * earlier)

    with jax.default_matmul_precision("highest"):
        at_once = None if lapack else min(len(xs), _FITS_AT_ONCE)
        return jax.lax.map(predict, jnp.arange(len(xs)), batch_size=at_once)


def last_value(xs: Float[Array, "K D"], ys: Float[Array, "K D"]) -> Float[Array, "K D"]:
    """Predict that a path stays where it is.

    Args:
        xs: The states X₀, X₁, ….
        ys: The state after each, which is not read.

    Returns:
        The prediction of each next state.
    """
    return xs


def running_mean(xs: Float[Array, "K D"], ys: Float[Array, "K D"]) -> Float[Array, "K D"]:
    """Predict that a path goes to the mean of its states so far.

    Args:
        xs: The states X₀, X₁, ….
        ys: The state after each, which is not read.

    Returns:
        The prediction of each next state.
    """
    return jnp.cumsum(xs, axis=0) / jnp.arange(1, len(xs) + 1)[:, None]


def autoregression(
    xs: Float[Array, "K D"], ys: Float[Array, "K D"], order: int = 5
) -> Float[Array, "K D"]:
    """Predict each coordinate of a path by least squares on a constant and its own last values.

    Args:
        xs: The states X₀, X₁, ….
        ys: The state after each.
        order: The number of last values.

    Returns:
        The prediction of each next state. Until there are enough equations, it is the last value.
    """
    first = warm_up(order)
    if len(xs) <= first:
        return xs

    def predict(states: Float[Array, " K"], labels: Float[Array, " later"]) -> Float[Array, " K"]:
        windows = jnp.stack([states[i : len(xs) - order + 1 + i] for i in range(order)], axis=1)
        fitted = least_squares(jnp.pad(windows, [(0, 0), (1, 0)], constant_values=1), labels)
        return jnp.concatenate([states[:first], fitted[first - order + 1 :]])

    return jax.vmap(predict, 1, 1)(xs, ys[order - 1 :])


def warm_up(order: int) -> int:
    """The examples after which AR(p) has twice as many equations as unknowns."""
    return order - 1 + 2 * (order + 1)


def restarted(
    rule: Callable[[Array, Array], Array], count: Int[ArrayLike, ""], lookback: int = 0
) -> Callable[[Array, Array], Array]:
    """`rule`, made to forget the first `count` examples once they are over.

    It keeps the last `lookback` of them, on which the next example depends.
    """

    def predict(xs: Float[Array, "K D"], ys: Real[Array, " K *label"]) -> Array:
        # The forgotten examples move to the end, where a causal rule never reads them.
        first = count - lookback
        later = rule(jnp.roll(xs, -first, axis=0), jnp.roll(ys, -first, axis=0))
        return joined(rule(xs, ys), jnp.roll(later, first, axis=0), count)

    return predict
