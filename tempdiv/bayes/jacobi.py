"""Least squares by a one-sided Jacobi SVD, with a fixed number of rotations.

It is all elementwise work and sums, so `vmap` takes any number of problems at once, and nothing
waits to see whether one has converged.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def lstsq(xs: Float[Array, "K D"], ys: Float[Array, " K"]) -> Float[Array, " D"]:
    """The fit of least norm. Small singular values are dropped as by `jnp.linalg.lstsq`."""
    (length, dim), dtype = xs.shape, jnp.result_type(xs, float)
    half = math.ceil(dim / 2)
    # A round robin: column i meets column half + i, and then all but the first move on one seat.
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    seats = np.arange(2 * half)
    seats[ring] = np.roll(ring, 1)

    def rotate(
        _: Int[Array, ""], columns: Float[Array, "even length"]
    ) -> Float[Array, "even length"]:
        """Make each pair orthogonal, by the smaller of the two angles that do."""
        left, right = columns[:half], columns[half:]
        gap = jnp.sum((left**2 - right**2)[:, :length], axis=1, keepdims=True)
        overlap = 2 * jnp.sum((left * right)[:, :length], axis=1, keepdims=True)
        reach = gap + jnp.copysign(jnp.hypot(gap, overlap), gap)
        tangent = overlap / jnp.where(reach == 0, 1, reach)
        cosine = jax.lax.rsqrt(1 + tangent**2)
        turned = [cosine * (left + tangent * right), cosine * (right - tangent * left)]
        return jnp.concatenate(turned)[seats]

    # The rotations turn X into US, and the identity beneath it into V.
    columns = jnp.concatenate([xs.T, jnp.eye(dim, dtype=dtype)], axis=1)
    columns = jnp.pad(columns, [(0, dim % 2), (0, 0)])
    sweeps = 4 + 2 * math.ceil(math.log2(2 * half))
    columns = jax.lax.fori_loop(0, sweeps * len(ring), rotate, columns)

    scaled, axes = columns[:, :length], columns[:, length:]
    squares = jnp.sum(scaled**2, axis=1)
    dropped = squares <= (jnp.finfo(dtype).eps * max(length, dim)) ** 2 * squares.max()
    parts = jnp.sum(scaled * ys[None], axis=1) / jnp.where(dropped, jnp.inf, squares)
    return jnp.sum(axes * parts[:, None], axis=0)
