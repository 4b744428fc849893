"""Which of a model's weights are matrices, and not biases or the scales of norms."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import PyTree


def ranks(model: PyTree) -> dict[tuple, int]:
    """For each weight, by its path, the number of its axes, not counting one that stacks layers.

    Layers that are stacked for a `scan`, as `eqx.filter_vmap` makes them, are one module whose
    weights all have one more axis, of the same size, in front.
    """
    found = {}
    for path, part in jax.tree.leaves_with_path(model, is_leaf=_is_stacked):
        for inner, weight in jax.tree.leaves_with_path(part):
            if eqx.is_inexact_array(weight):
                found[(*path, *inner)] = weight.ndim - _is_stacked(part)
    return found


def _is_stacked(part: Any) -> bool:
    if not isinstance(part, eqx.Module):
        return False
    shapes = [x.shape for x in jax.tree.leaves(part) if eqx.is_inexact_array(x)]
    axes = [len(shape) for shape in shapes]
    has_spare_axis = bool(shapes) and min(axes) >= 2 and max(axes) >= 3
    return has_spare_axis and len({shape[0] for shape in shapes}) == 1
