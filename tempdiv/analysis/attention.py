"""Where a transformer's heads look, as means over sequences."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError
from tempdiv.models import Transformer
from tempdiv.processes import Sequence

Draw = Callable[[Int[Array, ""]], Sequence]


def mean_attention(model: Transformer, draw: Draw, count: int) -> Float[Array, "blocks heads T T"]:
    """What each token pays to each other, as a mean over `draw(0)` to `draw(count - 1)`."""
    return _mean(lambda drawn: _attention(model, drawn), draw, count)


def head_scores(
    model: Transformer,
    targets: Callable[[Sequence], Mapping[str, Bool[Array, "T T"]]],
    draw: Draw,
    count: int,
) -> dict[str, Float[Array, "blocks heads"]]:
    """For each kind of `targets`, how much each head attends to those, over `count` sequences.

    A score is 0 for even attention, and 1 for attention to the targets alone. Tokens with no target
    behind them do not count. Where attention can be negative, it goes by absolute values.
    """

    def sums(drawn: Sequence) -> dict[str, tuple[Array, Array]]:
        sizes, found = jnp.abs(_attention(model, drawn)), {}
        attention = sizes / sizes.sum(axis=3, keepdims=True)
        for name, wanted in targets(drawn).items():
            chance = jnp.sum(wanted.sum(axis=1) / jnp.arange(1, len(wanted) + 1))
            paid = jnp.sum(attention * wanted[None, None], axis=(2, 3))
            found[name] = paid - chance, wanted.any(axis=1).sum() - chance
        return found

    return {name: gain / room for name, (gain, room) in _mean(sums, draw, count).items()}


def _attention(model: Transformer, drawn: Sequence) -> Float[Array, "blocks heads T T"]:
    if (attention := model.trace(drawn.xs, drawn.ys).attention) is None:
        raise InputError("This model has no matrix of attention: its mixer is an LSTM.")
    return attention


def _mean(measure: Callable[[Sequence], PyTree], draw: Draw, count: int) -> PyTree:
    def chunk(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> PyTree:
        values = jax.vmap(lambda i: measure(draw(i)))(indices)
        return jax.tree.map(
            lambda x: jnp.tensordot(weights, x, 1, precision="highest") / count, values
        )

    length = jax.eval_shape(draw, jnp.int32(0)).xs.shape[0]
    return spreading.total(chunk, count, tuning().evaluation_examples // length)
