"""Energy distance, 2E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖ (Székely and Rizzo 2013)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError

_FUSED_COORDINATES = 32


@spreading.together
def energy_distance(a: Float[ArrayLike, "N D"], b: Float[ArrayLike, "M D2"]) -> Float[Array, ""]:
    """Estimate the energy distance 2E‖a − b‖ − E‖a − a′‖ − E‖b − b′‖ between two distributions.

    Args:
        a: A sample of one, with a point in each row.
        b: A sample of the other.

    Returns:
        The unbiased estimate, which can be slightly negative.
    """
    a, b = jnp.asarray(a), jnp.asarray(b)
    if a.ndim != 2 or a.shape[1:] != b.shape[1:] or min(len(a), len(b)) < 2:
        raise InputError(
            f"Samples of shapes {a.shape} and {b.shape} have no energy distance: "
            "give two or more rows each, of the same length."
        )
    return 2 * _mean_distance(a, _uniform(a), b, _uniform(b)) - _spread(a) - _spread(b)


@spreading.together
def energy_to_set(
    sample: Float[Array, "N D"], points: Float[Array, "M D"], weights: Float[Array, " M"]
) -> Float[Array, ""]:
    """An unbiased estimate of the energy distance from a sample to some weighted `points`."""
    if len(sample) < 2:
        raise InputError("One sample has no energy distance: give two or more rows.")
    between = _mean_distance(sample, _uniform(sample), points, weights)
    return 2 * between - _spread(sample) - _mean_distance(points, weights, points, weights)


def _spread(sample: Float[Array, "N D"]) -> Float[Array, ""]:
    """The mean distance over pairs of different rows."""
    weights = _uniform(sample)
    return _mean_distance(sample, weights, sample, weights) * len(sample) / (len(sample) - 1)


def _uniform(sample: Float[Array, "N D"]) -> Float[Array, " N"]:
    return jnp.full(len(sample), 1 / len(sample))


def _mean_distance(
    a: Float[Array, "N D"], p: Float[Array, " N"], b: Float[Array, "M D"], q: Float[Array, " M"]
) -> Float[Array, ""]:
    """Σᵢⱼ pᵢ qⱼ ‖aᵢ − bⱼ‖, a few rows at a time."""

    def rows(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> Float[Array, ""]:
        # Coordinate by coordinate: ‖a‖² + ‖b‖² − 2a·b would cancel for points that are close.
        def add(squares: Float[Array, "n M"], pair: tuple[Array, Array]) -> tuple[Array, None]:
            return squares + (pair[0][:, None] - pair[1][None]) ** 2, None

        zeros = jnp.zeros((len(indices), len(b)), jnp.result_type(a, b))
        squares, _ = jax.lax.scan(add, zeros, (a[indices].T, b.T), unroll=_FUSED_COORDINATES)
        # Fused with its sum, this is a kernel that a GPU's autotuner takes minutes to compile.
        distances = jax.lax.optimization_barrier(jnp.sqrt(squares))
        return jnp.sum(weights * p[indices] * jnp.sum(distances * q[None], axis=1))

    return spreading.total(rows, len(a), tuning().energy_pairs // len(b))
