"""A stochastic Volterra equation (the priors paper, §4.3, D.1 and F.1)."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.devices.batching import batch_last
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError
from tempdiv.processes.base import AbstractProcess, Sequence, Targets
from tempdiv.processes.tokens import States

_HIDDEN = 16
_INNER_STEPS = 10
_STEP = 2.0 / _INNER_STEPS
_CONTINUATIONS = 32


class Volterra(AbstractProcess):
    """X_n = X₀ + Σ_{i<n} (n − i)^(−α)·(h·b(X_i) + σ√h·ξ_i), with h = 0.2, seen at every tenth n.

    A task is the weights of the network b. A lower α remembers for longer. This is the discrete
    kernel of eq. D.1: the continuous one of eq. F.1 has no integral for α ≥ 1.

    Args:
        dim: D, the dimension of a state.
        num_examples: K, the examples in a sequence.
        alpha: α, which is above 0.
        noise_var: σ².
    """

    task_std: ClassVar[float] = 0.2
    dim: int = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)
    alpha: Float[Array, ""]
    noise_var: Float[Array, ""]

    def __init__(
        self,
        dim: int,
        num_examples: int,
        alpha: float | Float[ArrayLike, ""],
        noise_var: float | Float[ArrayLike, ""] = 0.36,
    ):
        if isinstance(alpha, int | float) and not alpha > 0:
            raise InputError(f"alpha is {alpha}: give a number above 0.")
        self.dim = dim
        self.num_examples = num_examples
        self.alpha = jnp.asarray(alpha, jnp.float32)
        self.noise_var = jnp.asarray(noise_var, jnp.float32)

    @property
    def tokeniser(self) -> States:
        return States(self.dim)

    @property
    def task_dim(self) -> int:
        return _HIDDEN * (2 * self.dim + 1) + self.dim

    def drift(
        self, task: Float[Array, " task *batch"], x: Float[Array, " D *batch"]
    ) -> Float[Array, " D *batch"]:
        """b(x) = clip(10·(W₂ tanh(W₁x + b₁) + b₂), ±2) − x/10, for the task (W₁ᵀ, b₁, W₂, b₂)."""
        layers = task[: -self.dim].reshape(2 * self.dim + 1, _HIDDEN, *task.shape[1:])
        w1, b1, w2, b2 = (
            layers[: self.dim],
            layers[self.dim],
            layers[-self.dim :],
            task[-self.dim :],
        )
        hidden = jnp.tanh(jnp.sum(w1 * x[:, None], axis=0) + b1)
        return jnp.clip(10 * (jnp.sum(w2 * hidden[None], axis=1) + b2), -2, 2) - x / 10

    def sample(self, key: PRNGKeyArray, task: Float[Array, " task"]) -> Sequence:
        return self._simulate(key, task)[0]

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " task"]
    ) -> tuple[Sequence, Targets]:
        """The targets have no closed form: they are the means of continuations of the history."""
        drawn, echoes = self._simulate(key, task)
        shape = (self.num_examples, _CONTINUATIONS, _INNER_STEPS, self.dim)
        noises = jax.random.normal(jax.random.fold_in(key, 1), shape, jnp.float32)

        def continuations(state: Array, echo: Array, noises: Array) -> Float[Array, "R D"]:
            return jax.vmap(lambda noise: self._interval(task, state, echo, noise)[0])(noises)

        if tuning().unrolls:
            ends = jax.vmap(continuations)(drawn.xs, echoes, noises)
        else:
            ends = jax.lax.map(lambda x: continuations(*x), (drawn.xs, echoes, noises))
        return drawn, Targets(ends.mean(axis=1), ends.var(axis=1, ddof=1) / _CONTINUATIONS)

    def _simulate(
        self, key: PRNGKeyArray, task: Float[Array, " task"]
    ) -> tuple[Sequence, Float[Array, "K inner D"]]:
        """A sequence and, for each of its intervals, what the earlier ones add to each state."""
        length = self.num_examples * _INNER_STEPS
        normals = jax.random.normal(jax.random.fold_in(key, 0), (length + 1, self.dim), jnp.float32)
        states, echoes = batch_last(Volterra._integrate)(self, task, normals)
        return Sequence.of_path(normals[0], states), echoes

    def _integrate(
        self, task: Float[Array, " task *batch"], normals: Float[Array, "times D *batch"]
    ) -> tuple[Float[Array, "K D *batch"], Float[Array, "K inner D *batch"]]:
        """The observed states and the echoes, from X₀ and then each step's noise."""
        start, length = normals[0], len(normals) - 1
        noises = normals[1:].reshape(-1, _INNER_STEPS, *start.shape)
        weights = self._kernel(jnp.arange(1 - length, length + 1))

        def observe(carry: tuple[Array, Array], k: Int[Array, ""]) -> tuple[tuple, tuple]:
            state, history = carry
            first = k * _INNER_STEPS
            lags = first + jnp.arange(_INNER_STEPS)[:, None] - jnp.arange(length)[None]
            past = jnp.tensordot(weights[lags + length], history, 1, precision="highest")
            echo = start[None] + past
            state, increments = self._interval(task, state, echo, noises[k])
            history = jax.lax.dynamic_update_slice_in_dim(history, increments, first, 0)
            return (state, history), (state, echo)

        blank = jnp.zeros_like(normals[1:])
        return jax.lax.scan(observe, (start, blank), jnp.arange(self.num_examples))[1]

    def _interval(
        self,
        task: Float[Array, " task *batch"],
        state: Float[Array, " D *batch"],
        echo: Float[Array, "inner D *batch"],
        noises: Float[Array, "inner D *batch"],
    ) -> tuple[Float[Array, " D *batch"], Float[Array, "inner D *batch"]]:
        """The next observed state, and the increments on the way to it."""
        steps = jnp.arange(_INNER_STEPS)

        def step(carry: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], Array]:
            (state, coming), (i, weights, noise) = carry, inputs
            increment = _STEP * self.drift(task, state) + (self.noise_var * _STEP) ** 0.5 * noise
            coming += jax.vmap(lambda weight: weight * increment)(weights)
            return (coming[i], coming), increment

        weights = self._kernel(steps[None] + 1 - steps[:, None])
        (state, _), increments = jax.lax.scan(
            step, (state, echo), (steps, weights, noises), unroll=tuning().unrolls
        )
        return state, increments

    def _kernel(self, lags: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.where(lags > 0, jnp.maximum(lags, 1) ** -self.alpha, 0)
