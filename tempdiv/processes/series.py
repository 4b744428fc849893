"""What the stochastic processes have in common."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempdiv.processes.base import AbstractTokeniser, Sequence


class States(AbstractTokeniser):
    """A token for each state. Its label is the next state, which the next token shows."""

    tokens_per_example: ClassVar[int] = 1
    token_size: int = eqx.field(static=True)
    label_shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, dim: int):
        self.token_size = dim
        self.label_shape = (dim,)

    def __call__(self, xs: Float[Array, "K D"], ys: Float[Array, "K D"]) -> Float[Array, "K D"]:
        return xs


def path(start: Float[Array, " D"], later: Float[Array, "K D"]) -> Sequence:
    """The examples (X₀, X₁), (X₁, X₂), … of a path."""
    return Sequence(jnp.concatenate([start[None], later[:-1]]), later)
