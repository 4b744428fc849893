"""Softmax attention, and the keys and values that it keeps."""

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.models.layers import Linear, Style
from tempdiv.models.mixers import AbstractMixer, Mixed, join_heads, rotate, split_heads
from tempdiv.models.products import product


class Cache(eqx.Module):
    """The keys and values of the tokens that one attention layer has seen, a row per head.

    Each is laid out as the right-hand factor of its product, so that no step transposes the cache.
    """

    keys: Float[Array, "rows size capacity"]
    values: Float[Array, "rows capacity size"]

    def write(self, new: "Cache", position: Int[ArrayLike, ""]) -> "Cache":
        return Cache(
            jax.lax.dynamic_update_slice_in_dim(self.keys, new.keys, position, 2),
            jax.lax.dynamic_update_slice_in_dim(self.values, new.values, position, 1),
        )

    def grow(self, capacity: int) -> "Cache":
        same, more = (0, 0), (0, capacity - self.values.shape[1])
        return Cache(
            jnp.pad(self.keys, [same, same, more]), jnp.pad(self.values, [same, more, same])
        )


class AbstractAttention(AbstractMixer):
    """A mixer that has only the layers for its queries, keys and values, and for its output."""

    qkv: Linear
    out: Linear
    num_heads: int = eqx.field(static=True)
    rotary: bool = eqx.field(static=True)

    def __init__(self, size: int, num_heads: int, style: Style, rotary: bool, *, key: PRNGKeyArray):
        qkv_key, out_key = jax.random.split(key)
        self.qkv = Linear(size, 3 * size, style.weights, bias=style.all_biases, key=qkv_key)
        self.out = Linear(size, size, style.residual, bias=style.all_biases, key=out_key)
        self.num_heads = num_heads
        self.rotary = rotary


class Attention(AbstractAttention):
    """Causal multi-head self-attention. If `rotary`, it turns queries and keys by position."""

    is_recurrent: ClassVar[bool] = False

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        memory: Cache | None,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        *batch, length, width = x.shape
        size = width // self.num_heads
        queries, keys, values = (
            split_heads(part, self.num_heads) for part in jnp.split(self.qkv(x), 3, axis=-1)
        )
        places = jnp.arange(length) + position
        if self.rotary:
            queries, keys = rotate(queries, places), rotate(keys, places)
        new = Cache(keys.mT, values)
        cache = new if memory is None else memory.write(new, position)

        places = places[wanted]
        visible = jnp.arange(cache.values.shape[1])[None] <= places[:, None]
        scores = product(queries[:, wanted] / math.sqrt(size), cache.keys)
        scores = scores.astype(jnp.float32) + jnp.where(visible, 0, -jnp.inf)[None]
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=2, keepdims=True)))
        # The softmax's division comes last, where there are fewer numbers to divide.
        mixed = product(weights.astype(x.dtype), cache.values)
        mixed /= (totals := weights.sum(axis=2, keepdims=True))
        pattern = (weights / totals).reshape(*batch, self.num_heads, *weights.shape[1:])
        return self.out(join_heads(mixed, batch, self.num_heads).astype(x.dtype)), cache, pattern
