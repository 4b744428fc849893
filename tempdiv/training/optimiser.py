"""The papers' optimiser."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from tempdiv.errors import InputError
from tempdiv.training.matrices import BLOCKS, ranks


class Adam(eqx.Module):
    """Adam with a linear warm-up from 0, and then a constant rate or a cosine decay to 0.

    It has Optax's interface. Its rate is an array, so changing that does not recompile and `vmap`
    can range over it. With a `weight_decay` it is AdamW, which decays the matrices in a model's
    `blocks` and nothing else or, where there are none such, all of its matrices.

    Args:
        learning_rate: The peak rate.
        num_steps: The length of the run, at whose end a decay reaches 0.
        warmup_fraction: The part of the run in which the rate rises.
        schedule: "constant" or "cosine".
        weight_decay: λ, or None for plain Adam.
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
        if schedule not in ("constant", "cosine"):
            raise InputError(f"schedule is {schedule}: give constant or cosine.")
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
        if (strength := self.weight_decay) is not None:
            decayed = _decayed(params)
            directions = jax.tree.map_with_path(
                lambda path, x, weight: x + strength * weight if path in decayed else x,
                directions,
                params,
            )
        return jax.tree.map(lambda x: -rate * x, directions), state


def _decayed(params: PyTree) -> set[tuple]:
    matrices = {path: rank for path, rank in ranks(params).items() if rank >= 2}
    if not matrices:
        raise InputError("Weight decay acts on matrices, and this model has none: leave it out.")
    in_blocks = {path for path, rank in matrices.items() if rank == 2 and BLOCKS in path}
    return in_blocks or set(matrices)
