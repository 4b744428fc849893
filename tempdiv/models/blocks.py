"""A block of the model, with any mixer."""

from collections.abc import Callable

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from tempdiv.models.attention import Attention
from tempdiv.models.layers import LayerNorm, Linear, Style
from tempdiv.models.linear import GatedRecurrence, LinearAttention
from tempdiv.models.lstm import Lstm
from tempdiv.models.mixers import AbstractMixer, Mixed

MIXERS = {"softmax": Attention, "linear": LinearAttention, "gated": GatedRecurrence, "lstm": Lstm}


class Block(eqx.Module):
    """A pre-norm residual block: a mixer, then a perceptron unless its size is 0.

    Any mixer goes by the name `attention`, as the first did in stored runs.
    """

    attention_norm: LayerNorm
    attention: AbstractMixer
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
        mixer: str = "softmax",
        *,
        key: PRNGKeyArray,
    ):
        attention_key, in_key, out_key = jax.random.split(key, 3)
        self.attention_norm = LayerNorm(size)
        self.attention = MIXERS[mixer](size, num_heads, style, rotary, key=attention_key)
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
        memory: PyTree,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        """As a mixer. The residual stream, the norms and the softmax stay in float32."""
        update, memory, pattern = self.attention(
            self.attention_norm(x).astype(self.dtype), wanted, memory, position
        )
        x = x[..., wanted, :] + update
        if self.mlp_norm is None or self.mlp_in is None or self.mlp_out is None:
            return x, memory, pattern
        hidden = self.activation(self.mlp_in(self.mlp_norm(x).astype(self.dtype)))
        return x + self.mlp_out(hidden), memory, pattern
