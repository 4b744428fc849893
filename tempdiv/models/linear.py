"""Mixers whose memory is one matrix for each head: linear attention, plain and gated.

Each has one formula for any number of new tokens: a masked product among those, plus what they
read from the memory. On a whole sequence that is the parallel form, and on one token the recurrent.
"""

import functools
import math
import operator

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.models.attention import AbstractAttention
from tempdiv.models.layers import Linear, Style, uniform
from tempdiv.models.mixers import AbstractMixer, Mixed, join_heads, rotate, split_heads

_EPSILON = 1e-6
_CONVOLUTION_WIDTH = 4


class Sums(eqx.Module):
    """Σ k vᵀ and Σ k, over the tokens so far."""

    products: Float[Array, "rows size size"]
    keys: Float[Array, "rows size"]


class LinearAttention(AbstractAttention):
    """oᵢ = Σⱼ φ(qᵢ)·φ(kⱼ) vⱼ / Σⱼ φ(qᵢ)·φ(kⱼ), over j ≤ i, with φ = elu + 1.

    That is Katharopoulos et al.'s (2020). If `rotary`, the features are turned in the numerator
    alone, as Su et al. (2021) do, so that the denominator stays positive.
    """

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        memory: Sums | None,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        *batch, length, _ = x.shape
        queries, keys, values = (
            split_heads(part, self.num_heads) for part in jnp.split(self.qkv(x), 3, axis=-1)
        )
        queries, keys = _features(queries[:, wanted]), _features(keys)
        places = jnp.arange(length)
        visible = (places[None] <= places[wanted, None])[None]

        turned_queries, turned_keys = queries, keys
        scores = jnp.where(visible, _product(queries, keys.mT), 0)
        totals = scores.sum(axis=2, keepdims=True) + _EPSILON
        if self.rotary:
            turned_queries = rotate(queries, places[wanted] + position)
            turned_keys = rotate(keys, places + position)
            scores = jnp.where(visible, _product(turned_queries, turned_keys.mT), 0)
        mixed = _product(scores.astype(x.dtype), values)

        sums = Sums(_product(turned_keys.mT, values), keys.astype(jnp.float32).sum(axis=1))
        if memory is not None:
            mixed += _read(turned_queries, memory.products)
            totals += _read(queries, memory.keys[..., None])
            sums = jax.tree.map(jnp.add, memory, sums)

        pattern = (scores / totals).reshape(*batch, self.num_heads, *scores.shape[1:])
        joined = join_heads(mixed / totals, batch, self.num_heads)
        return self.out(joined.astype(x.dtype)), sums, pattern


class FadingSums(eqx.Module):
    """The faded Σ k vᵀ, and the last inputs, which the convolution has yet to read."""

    products: Float[Array, "rows size size"]
    recent: Float[Array, "*batch before E"]


class GatedRecurrence(AbstractMixer):
    """Sᵢ = aᵢ Sᵢ₋₁ + kᵢ vᵢᵀ and oᵢ = qᵢᵀ Sᵢ / √size, scaled to a mean square of 1 in each head.

    q, k and v are linear in a causal convolution of the last four inputs, channel by channel. The
    forget gate aᵢ = sigmoid(w·xᵢ + b) is one number for each head. If `rotary`, queries and keys
    are turned by position.
    """

    convolution: Float[Array, "width E"]
    qkv: Linear
    forget: Linear
    out: Linear
    num_heads: int = eqx.field(static=True)
    rotary: bool = eqx.field(static=True)

    def __init__(self, size: int, num_heads: int, style: Style, rotary: bool, *, key: PRNGKeyArray):
        convolution_key, qkv_key, forget_key, out_key = jax.random.split(key, 4)
        # The last row weighs the present token, which at first outweighs those before it.
        self.convolution = uniform(convolution_key, _CONVOLUTION_WIDTH, size).at[-1].add(1)
        self.qkv = Linear(size, 3 * size, style.weights, bias=style.all_biases, key=qkv_key)
        forget = Linear(size, num_heads, style.weights, bias=True, key=forget_key)
        # The heads start with memories from about 400 tokens down to about 20.
        self.forget = eqx.tree_at(
            lambda x: x.bias, forget, jnp.linspace(6, 3, num_heads, dtype="f")
        )
        self.out = Linear(size, size, style.residual, bias=style.all_biases, key=out_key)
        self.num_heads = num_heads
        self.rotary = rotary

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        memory: FadingSums | None,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        *batch, length, width = x.shape
        blank = jnp.zeros((*batch, _CONVOLUTION_WIDTH - 1, width), x.dtype)
        inputs = jnp.concatenate([blank if memory is None else memory.recent, x], axis=-2)
        queries, keys, values = (
            split_heads(part, self.num_heads)
            for part in jnp.split(self.qkv(self._convolve(inputs)), 3, axis=-1)
        )
        places = jnp.arange(length)
        queries = queries[:, wanted] / math.sqrt(width // self.num_heads)
        if self.rotary:
            queries = rotate(queries, places[wanted] + position)
            keys = rotate(keys, places + position)

        # The logarithm of what is left at each token of the memory from before the first.
        gates = split_heads(self.forget(x).astype(jnp.float32), self.num_heads)
        left = _running_sums(jax.nn.log_sigmoid(gates[..., 0]))[..., None]
        visible = (places[None] <= places[wanted, None])[None]
        fading = jnp.exp(jnp.where(visible, left[:, wanted] - left.mT, -jnp.inf))
        scores = _product(queries, keys.mT) * fading
        mixed = _product(scores.astype(x.dtype), values)

        faded_keys = (keys * jnp.exp(left[:, -1:] - left)).astype(x.dtype)
        products = _product(faded_keys.mT, values)
        if memory is not None:
            mixed += jnp.exp(left[:, wanted]) * _read(queries, memory.products)
            products += jnp.exp(left[:, -1:]) * memory.products

        scale = jax.lax.rsqrt(jnp.mean(mixed**2, axis=2, keepdims=True) + _EPSILON)
        pattern = (scores * scale).reshape(*batch, self.num_heads, *scores.shape[1:])
        joined = join_heads(mixed * scale, batch, self.num_heads)
        sums = FadingSums(products, inputs[..., length:, :])
        return self.out(joined.astype(x.dtype)), sums, pattern

    def _convolve(self, inputs: Float[Array, "*batch longer E"]) -> Float[Array, "*batch T E"]:
        length = inputs.shape[-2] - _CONVOLUTION_WIDTH + 1
        taps = jnp.expand_dims(self.convolution.astype(inputs.dtype), tuple(range(1, inputs.ndim)))
        terms = [tap * inputs[..., i : i + length, :] for i, tap in enumerate(taps)]
        return functools.reduce(operator.add, terms)


def _features(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """elu(x) + 1, written so that rounding never makes it 0."""
    return jnp.exp(jnp.minimum(x, 0)) + jnp.maximum(x, 0)


def _running_sums(x: Float[Array, "rows T"]) -> Float[Array, "rows T"]:
    """As a product, since on a CPU `cumsum` and its gradient add a quarter to a step."""
    return jnp.dot(x, jnp.tri(x.shape[1], dtype=x.dtype).T, precision="highest")


def _product(left: Float[Array, "rows n k"], right: Float[Array, "rows k m"]) -> Array:
    """At the factors' precision, as float32. Sums over tokens are kept in float32."""
    return (left @ right).astype(jnp.float32)


def _read(queries: Float[Array, "rows T size"], sums: Float[Array, "rows size m"]) -> Array:
    return queries.astype(jnp.float32) @ sums
