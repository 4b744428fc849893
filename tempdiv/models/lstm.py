"""A long short-term memory as a mixer. It has no parallel form, and no matrix of attention."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.models.layers import Linear, Style
from tempdiv.models.mixers import AbstractMixer, Mixed

State = tuple[Float[Array, "rows E"], Float[Array, "rows E"]]
"""The hidden vector h and the cell c."""


class Lstm(AbstractMixer):
    """cₜ = σ(f + 1) cₜ₋₁ + σ(i) tanh(g) and hₜ = σ(o) tanh(cₜ), with a linear layer after hₜ.

    (i, f, g, o) = xₜW + hₜ₋₁U + b. It is one cell as wide as the model, so `num_heads` does not
    shape it, and it has no queries or keys for `rotary` to turn.
    """

    has_attention: ClassVar[bool] = False
    gates: Linear
    recurrent: Linear
    out: Linear
    num_heads: int = eqx.field(static=True)

    def __init__(self, size: int, num_heads: int, style: Style, rotary: bool, *, key: PRNGKeyArray):
        gates_key, recurrent_key, out_key = jax.random.split(key, 3)
        self.gates = Linear(size, 4 * size, style.weights, bias=True, key=gates_key)
        self.recurrent = Linear(size, 4 * size, style.weights, bias=False, key=recurrent_key)
        self.out = Linear(size, size, style.residual, bias=style.all_biases, key=out_key)
        self.num_heads = num_heads

    def __call__(
        self,
        x: Float[Array, "*batch T E"],
        wanted: slice,
        memory: State | None,
        position: Int[ArrayLike, ""],
    ) -> Mixed:
        *batch, length, width = x.shape
        by_time = x.reshape(-1, length, width).swapaxes(0, 1)
        blank = jnp.zeros(by_time.shape[1:], jnp.float32)

        def step(state: State, drive: Float[Array, "rows gates"]) -> tuple[State, Array]:
            hidden, cell = state
            gates = (drive + self.recurrent(hidden.astype(x.dtype))).astype(jnp.float32)
            entry, forget, content, output = jnp.split(gates, 4, axis=1)
            cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(entry) * jnp.tanh(content)
            hidden = jax.nn.sigmoid(output) * jnp.tanh(cell)
            return (hidden, cell), hidden

        state, hiddens = jax.lax.scan(step, memory or (blank, blank), self.gates(by_time))
        outputs = hiddens[wanted].swapaxes(0, 1).reshape(*batch, -1, width)
        return self.out(outputs.astype(x.dtype)), state, None
