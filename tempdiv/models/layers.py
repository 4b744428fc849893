"""The transformer's layers. Each takes a sequence of tokens, or a batch of sequences."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray


def uniform(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Float[Array, "fan_in fan_out"]:
    """Weights uniform in ±1/√fan-in."""
    bound = fan_in**-0.5
    return jax.random.uniform(key, (fan_in, fan_out), jnp.float32, -bound, bound)


def normal(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Float[Array, "fan_in fan_out"]:
    """GPT-2's weights: N(0, 0.02²)."""
    return 0.02 * jax.random.normal(key, (fan_in, fan_out), jnp.float32)


Initialiser = Callable[[PRNGKeyArray, int, int], Array]


class Style(NamedTuple):
    """How blocks are built. `residual` makes the weights that write to the residual stream."""

    activation: Callable[[Array], Array]
    all_biases: bool
    weights: Initialiser
    residual: Initialiser

    @classmethod
    def named(cls, name: str, num_blocks: int) -> "Style":
        if name == "plain":
            return cls(jax.nn.relu, False, uniform, uniform)
        return cls(jax.nn.gelu, True, normal, lambda *x: normal(*x) / math.sqrt(2 * num_blocks))


class Linear(eqx.Module):
    """x ↦ xW + b, computed at the precision of x."""

    weight: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"] | None

    def __init__(
        self, fan_in: int, fan_out: int, make: Initialiser, *, bias: bool, key: PRNGKeyArray
    ):
        self.weight = make(key, fan_in, fan_out)
        self.bias = jnp.zeros(fan_out, jnp.float32) if bias else None

    def __call__(self, x: Float[Array, "*batch fan_in"]) -> Float[Array, "*batch fan_out"]:
        # With more than two axes, as under `vmap`, XLA copies and transposes both factors of the
        # weight's gradient, which on a CPU adds half to the time of a step.
        y = x.reshape(-1, x.shape[-1]) @ self.weight.astype(x.dtype)
        if self.bias is not None:
            y += self.bias[None].astype(x.dtype)
        return y.reshape(*x.shape[:-1], -1)


class LayerNorm(eqx.Module):
    """Layer normalisation with ε = 10⁻⁵."""

    scale: Float[Array, " E"]
    shift: Float[Array, " E"]

    def __init__(self, size: int):
        self.scale = jnp.ones(size, jnp.float32)
        self.shift = jnp.zeros(size, jnp.float32)

    def __call__(self, x: Float[Array, "*batch E"]) -> Float[Array, "*batch E"]:
        standard = _standardise(x.reshape(-1, x.shape[-1]))
        return (standard * self.scale[None] + self.shift[None]).reshape(x.shape)


@jax.custom_jvp
def _standardise(x: Float[Array, "N E"]) -> Float[Array, "N E"]:
    return _centre(x) * _inverse_std(x)


@_standardise.defjvp
def _standardise_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """In closed form, which takes fewer passes over memory than the automatic derivative."""
    (x,), (dx,) = primals, tangents
    y = _standardise(x)
    return y, (_centre(dx) - y * jnp.mean(y * dx, axis=1, keepdims=True)) * _inverse_std(x)


def _centre(x: Float[Array, "N E"]) -> Float[Array, "N E"]:
    return x - x.mean(axis=1, keepdims=True)


def _inverse_std(x: Float[Array, "N E"]) -> Float[Array, "N 1"]:
    return jax.lax.rsqrt(jnp.mean(_centre(x) ** 2, axis=1, keepdims=True) + 1e-5)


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


class Attention(eqx.Module):
    """Causal multi-head self-attention. If `rotary`, it turns queries and keys by position."""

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

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        cache: Cache | None,
        position: Int[ArrayLike, ""],
    ) -> tuple[Float[Array, "*batch wanted E"], Cache, Float[Array, "*batch heads wanted seen"]]:
        """Outputs at the `wanted` tokens of `x`, which follow `position` tokens in `cache`.

        The pattern of attention comes last. Under `jit` it is computed only for those who use it.
        """
        *batch, length, width = x.shape
        size = width // self.num_heads
        queries, keys, values = (
            part.reshape(-1, length, self.num_heads, size).swapaxes(1, 2).reshape(-1, length, size)
            for part in jnp.split(self.qkv(x), 3, axis=-1)
        )
        places = jnp.arange(length) + position
        if self.rotary:
            queries, keys = _rotate(queries, places), _rotate(keys, places)
        new = Cache(keys.mT, values)
        cache = new if cache is None else cache.write(new, position)

        places = places[wanted]
        visible = jnp.arange(cache.values.shape[1])[None] <= places[:, None]
        scores = (queries[:, wanted] / math.sqrt(size)) @ cache.keys
        scores = scores.astype(jnp.float32) + jnp.where(visible, 0, -jnp.inf)[None]
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=2, keepdims=True)))
        # The softmax's division comes last, where there are fewer numbers to divide.
        mixed = weights.astype(x.dtype) @ cache.values
        mixed /= (totals := weights.sum(axis=2, keepdims=True))
        pattern = (weights / totals).reshape(*batch, self.num_heads, *weights.shape[1:])
        mixed = mixed.reshape(-1, self.num_heads, len(places), size).swapaxes(1, 2)
        return self.out(mixed.reshape(*batch, len(places), width).astype(x.dtype)), cache, pattern


def _rotate(
    x: Float[Array, "rows T size"], places: Int[Array, " T"]
) -> Float[Array, "rows T size"]:
    """Turn coordinates i and i + size/2 by place·10,000^(−2i/size) (Su et al. 2021)."""
    half = x.shape[-1] // 2
    angles = (
        places[None, :, None] * (1e4 ** -(np.arange(half) / half)).astype(np.float32)[None, None]
    )
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    first, second = x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


class Block(eqx.Module):
    """A pre-norm residual block: attention, then a perceptron unless its size is 0."""

    attention_norm: LayerNorm
    attention: Attention
    mlp_norm: LayerNorm | None
    mlp_in: Linear | None
    mlp_out: Linear | None
    activation: Callable[[Array], Array] = eqx.field(static=True)
    dtype: str = eqx.field(static=True)

    def __init__(
        self,
        size: int,
        num_heads: int,
        mlp_size: int,
        style: Style,
        dtype: str,
        rotary: bool = False,
        *,
        key: PRNGKeyArray,
    ):
        attention_key, in_key, out_key = jax.random.split(key, 3)
        self.attention_norm = LayerNorm(size)
        self.attention = Attention(size, num_heads, style, rotary, key=attention_key)
        self.mlp_norm = self.mlp_in = self.mlp_out = None
        if mlp_size:
            self.mlp_norm = LayerNorm(size)
            self.mlp_in = Linear(size, mlp_size, style.weights, bias=True, key=in_key)
            self.mlp_out = Linear(mlp_size, size, style.residual, bias=True, key=out_key)
        self.activation = style.activation
        self.dtype = dtype

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        cache: Cache | None,
        position: Int[ArrayLike, ""],
    ) -> tuple[Float[Array, "*batch wanted E"], Cache, Float[Array, "*batch heads wanted seen"]]:
        """As `Attention`. The residual stream, the norms and the softmax stay in float32."""
        update, cache, pattern = self.attention(
            self.attention_norm(x).astype(self.dtype), wanted, cache, position
        )
        x = x[..., wanted, :] + update
        if self.mlp_norm is None or self.mlp_in is None or self.mlp_out is None:
            return x, cache, pattern
        hidden = self.activation(self.mlp_in(self.mlp_norm(x).astype(self.dtype)))
        return x + self.mlp_out(hidden), cache, pattern
