"""Matrix products whose gradients a CPU computes quickly."""

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

from tempdiv.devices.tunings import tuning


def product(
    left: Float[Array, "*batch rows inner"], right: Float[Array, "*batch inner columns"]
) -> Float[Array, "*batch rows columns"]:
    """`left @ right`, with the same derivatives in forward and reverse mode.

    The gradient of `right` is leftᵀ times the result's gradient. On a CPU, XLA's fast kernels do
    not take a transposed first factor. Transposing the narrower factor in memory lets them in, and
    repays its cost if the other factor is wide.
    """
    least = tuning().reordered_width
    if least is None or max(right.shape[-2:]) < least:
        return left @ right
    return _reordered(left, right)


@jax.custom_jvp
def _reordered(left: Array, right: Array) -> Array:
    return left @ right


@_reordered.defjvp
def _reordered_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Reverse mode is this rule transposed. The barriers keep XLA from undoing each `mT`."""
    (left, right), (d_left, d_right) = primals, tangents
    inner, columns = right.shape[-2:]
    if inner <= columns:
        from_right = jnp.einsum("...ir,...ic->...rc", optimization_barrier(left.mT), d_right)
    else:
        transposed = jnp.einsum("...ci,...ri->...cr", optimization_barrier(d_right.mT), left)
        from_right = optimization_barrier(transposed).mT
    return _reordered(left, right), d_left @ right + from_right
