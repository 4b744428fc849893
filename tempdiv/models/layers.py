"""The layers that act on each token by itself."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv.models.products import product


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
            return cls(_relu, False, uniform, uniform)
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
        y = product(x.reshape(-1, x.shape[-1]), self.weight.astype(x.dtype))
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


def _relu(x: Array) -> Array:
    """A model that held `jax.nn.relu` itself could not be pickled."""
    return jax.nn.relu(x)
