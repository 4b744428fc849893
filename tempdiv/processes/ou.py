"""The Ornstein-Uhlenbeck process (the priors paper, §4.2 and F.1)."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv.processes.base import AbstractProcess, Sequence, Targets
from tempdiv.processes.tokens import States


class OrnsteinUhlenbeck(AbstractProcess):
    """X₀ ~ N(0, I) and X_{k+1} = X_k + τΔ(μ − X_k) + σ√Δ·ξ, with σ² = `noise_var` and Δ = 0.8.

    A task is (μ, u) in R^(D+1), with τ = 0.3 + 0.2·sigmoid(−0.4u).

    Args:
        dim: D, the dimension of a state.
        num_examples: K, the examples in a sequence.
        noise_var: σ².
    """

    interval: ClassVar[float] = 0.8
    dim: int = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)
    noise_var: Float[Array, ""]

    def __init__(self, dim: int, num_examples: int, noise_var: float | Float[ArrayLike, ""] = 0.25):
        self.dim = dim
        self.num_examples = num_examples
        self.noise_var = jnp.asarray(noise_var, jnp.float32)

    @property
    def tokeniser(self) -> States:
        return States(self.dim)

    @property
    def task_dim(self) -> int:
        return self.dim + 1

    @property
    def step_variance(self) -> Float[Array, ""]:
        """σ²Δ."""
        return self.noise_var * self.interval

    def pull(self, u: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """τΔ, the part of the way to μ that a step goes."""
        return self.interval * (0.3 + 0.2 * jax.nn.sigmoid(-0.4 * u))

    def expect(self, task: Float[Array, " task"], state: Float[Array, " D"]) -> Float[Array, " D"]:
        """The mean of the state after `state`."""
        return state + self.pull(task[-1]) * (task[:-1] - state)

    def sample(self, key: PRNGKeyArray, task: Float[Array, " task"]) -> Sequence:
        def step(state: Array, noise: Array) -> tuple[Array, Array]:
            state = self.expect(task, state) + self.step_variance**0.5 * noise
            return state, state

        normals = jax.random.normal(key, (self.num_examples + 1, self.dim), jnp.float32)
        return Sequence.of_path(normals[0], jax.lax.scan(step, normals[0], normals[1:])[1])

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " task"]
    ) -> tuple[Sequence, Targets]:
        drawn = self.sample(key, task)
        return drawn, Targets.exact(jax.vmap(lambda x: self.expect(task, x))(drawn.xs))

    def sample_switching(
        self,
        key: PRNGKeyArray,
        task: Float[Array, " task"],
        later_task: Float[Array, " task"],
        count: Int[ArrayLike, ""],
    ) -> tuple[Sequence, Targets]:
        """The path goes on from where it stands, towards the later task's μ."""

        def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            k, noise = inputs
            mean = self.expect(jnp.where(k < count, task, later_task), state)
            state = mean + self.step_variance**0.5 * noise
            return state, (state, mean)

        normals = jax.random.normal(key, (self.num_examples + 1, self.dim), jnp.float32)
        inputs = jnp.arange(self.num_examples), normals[1:]
        _, (states, means) = jax.lax.scan(step, normals[0], inputs)
        return Sequence.of_path(normals[0], states), Targets.exact(means)
