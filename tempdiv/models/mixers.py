"""The contract of a mixer, which is the part of a block that lets tokens read earlier ones."""

import abc
from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from tempdiv.models.layers import Linear

Mixed = tuple[
    Float[Array, "*batch wanted E"], PyTree, Float[Array, "*batch heads wanted seen"] | None
]
"""A mixer's outputs, its memory of the tokens so far, and its matrix of attention if it has one."""


class AbstractMixer(eqx.Module):
    """A causal map from tokens to tokens, made by `Mixer(size, num_heads, style, rotary, key=key)`.

    Training gives it a whole sequence at once. A rollout gives it a token or two at a time, with
    the memory that it returned the time before. If it `is_recurrent`, that memory has a fixed size.
    """

    is_recurrent: ClassVar[bool] = True
    has_attention: ClassVar[bool] = True
    out: eqx.AbstractVar[Linear]
    num_heads: eqx.AbstractVar[int]

    @abc.abstractmethod
    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        memory: PyTree,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        """Mix the `wanted` tokens of `x`, which follow the `position` tokens in `memory`.

        `memory` is None at the start. Under `jit`, only the results that are used are computed.
        """


def split_heads(x: Float[Array, "*batch T E"], num_heads: int) -> Float[Array, "rows T size"]:
    """A row for each head of each sequence."""
    length, size = x.shape[-2], x.shape[-1] // num_heads
    return x.reshape(-1, length, num_heads, size).swapaxes(1, 2).reshape(-1, length, size)


def join_heads(
    x: Float[Array, "rows T size"], batch: Sequence[int], num_heads: int
) -> Float[Array, "..."]:
    """The way back from `split_heads`, to sequences with these `batch` axes."""
    _, length, size = x.shape
    heads_last = x.reshape(-1, num_heads, length, size).swapaxes(1, 2)
    return heads_last.reshape(*batch, length, num_heads * size)


def rotate(x: Float[Array, "rows T size"], places: Int[Array, " T"]) -> Float[Array, "rows T size"]:
    """Turn coordinates i and i + size/2 by place·10,000^(−2i/size) (Su et al. 2021)."""
    half = x.shape[-1] // 2
    angles = (
        places[None, :, None] * (1e4 ** -(np.arange(half) / half)).astype(np.float32)[None, None]
    )
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    first, second = x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)
