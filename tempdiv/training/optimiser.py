"""The papers' optimiser."""

import functools
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree


class Adam(eqx.Module):
    """Adam with a linear warm-up from 0, and then a constant rate or a cosine decay to 0.

    It has Optax's interface. Its rate is an array, so changing that does not recompile and `vmap`
    can range over it. With a `weight_decay` it is AdamW, which decays the matrices in a model's
    `blocks` and nothing else.
    """

    learning_rate: Float[Array, ""]
    warmup_steps: Float[Array, ""]
    weight_decay: Float[Array, ""] | None
    num_steps: int = eqx.field(static=True)
    schedule: Literal["constant", "cosine"] = eqx.field(static=True)

    def __init__(
        self,
        learning_rate: float | Float[ArrayLike, ""],
        num_steps: int,
        warmup_fraction: float | Float[ArrayLike, ""] = 0.1,
        schedule: Literal["constant", "cosine"] = "constant",
        weight_decay: float | Float[ArrayLike, ""] | None = None,
    ):
        self.learning_rate = jnp.asarray(learning_rate, jnp.float32)
        self.warmup_steps = jnp.asarray(warmup_fraction, jnp.float32) * num_steps
        self.weight_decay = None if weight_decay is None else jnp.asarray(weight_decay, jnp.float32)
        self.num_steps = num_steps
        self.schedule = schedule

    def rate(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        """The learning rate of update t = 0, 1, …"""
        factor = 1.0
        if self.schedule == "cosine":
            progress = (t - self.warmup_steps) / jnp.maximum(self.num_steps - self.warmup_steps, 1)
            factor = (1 + jnp.cos(jnp.pi * progress)) / 2
        warming = t / jnp.maximum(self.warmup_steps, 1)
        return self.learning_rate * jnp.where(t < self.warmup_steps, warming, factor)

    def init(self, params: PyTree) -> PyTree:
        return optax.scale_by_adam().init(params)

    def update(self, grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        rate = self.rate(state.count)
        directions, state = optax.scale_by_adam().update(grads, state)
        if self.weight_decay is not None:
            directions = jax.tree.map_with_path(
                functools.partial(_decay, self.weight_decay), directions, params
            )
        return jax.tree.map(lambda x: -rate * x, directions), state


def _decay(strength: Array, path: tuple, direction: Array, weight: Array) -> Array:
    if weight.ndim == 2 and jax.tree_util.GetAttrKey("blocks") in path:
        return direction + strength * weight
    return direction
