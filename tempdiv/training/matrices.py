"""Which of a model's weights are matrices, and not biases or the scales of norms."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import PyTree

from tempdiv.models.layers import Linear

BLOCKS = jax.tree_util.GetAttrKey("blocks")


def ranks(model: PyTree) -> dict[tuple, int]:
    """For each weight, by its path, the number of its axes, not counting one that stacks layers.

    Layers that are stacked for a `scan`, as `eqx.filter_vmap` makes them, are one module whose
    weights all have one more axis, of the same size, in front. Shapes alone could be a coincidence,
    so the module must also be called `blocks`, or hold a linear layer that has such an axis.
    """
    found = {}
    for path, part in jax.tree.leaves_with_path(model, _is_stacked, is_leaf_takes_path=True):
        for inner, weight in jax.tree.leaves_with_path(part):
            if eqx.is_inexact_array(weight):
                found[(*path, *inner)] = weight.ndim - _is_stacked(path, part)
    return found


def _is_stacked(path: tuple, part: Any) -> bool:
    if not isinstance(part, eqx.Module):
        return False
    shapes = [x.shape for x in jax.tree.leaves(part) if eqx.is_inexact_array(x)]
    axes = [len(shape) for shape in shapes]
    if not axes or min(axes) < 2 or max(axes) < 3 or len({shape[0] for shape in shapes}) > 1:
        return False
    layers = filter(_is_linear, jax.tree.leaves(part, _is_linear))
    return path[-1:] == (BLOCKS,) or any(layer.weight.ndim == 3 for layer in layers)


def _is_linear(part: Any) -> bool:
    return isinstance(part, eqx.nn.Linear | Linear)
