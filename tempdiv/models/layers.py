"""The transformer's layers. Each takes a whole sequence of tokens."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray


def uniform(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Float[Array, "fan_in fan_out"]:
    """Weights uniform in ±1/√fan-in."""
    bound = fan_in**-0.5
    return jax.random.uniform(key, (fan_in, fan_out), jnp.float32, -bound, bound)


class Linear(eqx.Module):
    """x ↦ xW + b, computed at the precision of x."""

    weight: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"] | None

    def __init__(self, fan_in: int, fan_out: int, *, bias: bool, key: PRNGKeyArray):
        self.weight = uniform(key, fan_in, fan_out)
        self.bias = jnp.zeros(fan_out, jnp.float32) if bias else None

    def __call__(self, x: Float[Array, "T fan_in"]) -> Float[Array, "T fan_out"]:
        y = x @ self.weight.astype(x.dtype)
        return y if self.bias is None else y + self.bias[None].astype(x.dtype)


class LayerNorm(eqx.Module):
    """Layer normalisation with ε = 10⁻⁵."""

    scale: Float[Array, " E"]
    shift: Float[Array, " E"]

    def __init__(self, size: int):
        self.scale = jnp.ones(size, jnp.float32)
        self.shift = jnp.zeros(size, jnp.float32)

    def __call__(self, x: Float[Array, "T E"]) -> Float[Array, "T E"]:
        centred = x - x.mean(axis=-1, keepdims=True)
        normal = centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-5)
        return normal * self.scale[None] + self.shift[None]


class Cache(eqx.Module):
    """The keys and values of the tokens that one attention layer has seen."""

    keys: Float[Array, "heads capacity size"]
    values: Float[Array, "heads capacity size"]

    def write(self, new: "Cache", position: Int[ArrayLike, ""]) -> "Cache":
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, position, 1), self, new
        )

    def grow(self, capacity: int) -> "Cache":
        return jax.tree.map(
            lambda x: jnp.pad(x, [(0, 0), (0, capacity - x.shape[1]), (0, 0)]), self
        )


class Attention(eqx.Module):
    """Causal multi-head self-attention."""

    qkv: Linear
    out: Linear
    num_heads: int = eqx.field(static=True)

    def __init__(self, size: int, num_heads: int, *, key: PRNGKeyArray):
        qkv_key, out_key = jax.random.split(key)
        self.qkv = Linear(size, 3 * size, bias=False, key=qkv_key)
        self.out = Linear(size, size, bias=False, key=out_key)
        self.num_heads = num_heads

    def __call__(
        self,
        x: Float[Array, "T E"],
        wanted: slice,
        cache: Cache | None,
        position: Int[ArrayLike, ""],
    ) -> tuple[Float[Array, "wanted E"], Cache]:
        """Outputs at the `wanted` tokens of `x`, which follow `position` tokens in `cache`."""
        queries, keys, values = (
            self.qkv(x).reshape(len(x), 3, self.num_heads, -1).transpose(1, 2, 0, 3)
        )
        new = Cache(keys, values)
        cache = new if cache is None else cache.write(new, position)

        scores = jnp.einsum("hqd,hkd->hqk", queries[:, wanted], cache.keys).astype(jnp.float32)
        visible = (
            jnp.arange(scores.shape[-1])[None] <= (position + jnp.arange(len(x)))[wanted, None]
        )
        weights = jax.nn.softmax(
            jnp.where(visible[None], scores / math.sqrt(keys.shape[-1]), -jnp.inf)
        )
        mixed = jnp.einsum("hqk,hkd->qhd", weights.astype(x.dtype), cache.values)
        return self.out(mixed.reshape(len(mixed), -1)), cache


class Block(eqx.Module):
    """A pre-norm residual block: attention, then a ReLU perceptron."""

    attention_norm: LayerNorm
    attention: Attention
    mlp_norm: LayerNorm
    mlp_in: Linear
    mlp_out: Linear
    dtype: str = eqx.field(static=True)

    def __init__(self, size: int, num_heads: int, mlp_size: int, dtype: str, *, key: PRNGKeyArray):
        attention_key, in_key, out_key = jax.random.split(key, 3)
        self.attention_norm = LayerNorm(size)
        self.attention = Attention(size, num_heads, key=attention_key)
        self.mlp_norm = LayerNorm(size)
        self.mlp_in = Linear(size, mlp_size, bias=True, key=in_key)
        self.mlp_out = Linear(mlp_size, size, bias=True, key=out_key)
        self.dtype = dtype

    def __call__(
        self,
        x: Float[Array, "T E"],
        wanted: slice,
        cache: Cache | None,
        position: Int[ArrayLike, ""],
    ) -> tuple[Float[Array, "wanted E"], Cache]:
        """As `Attention`. The residual stream, the norms and the softmax stay in float32."""
        update, cache = self.attention(
            self.attention_norm(x).astype(self.dtype), wanted, cache, position
        )
        x = x[wanted] + update
        return x + self.mlp_out(
            jax.nn.relu(self.mlp_in(self.mlp_norm(x).astype(self.dtype)))
        ), cache
