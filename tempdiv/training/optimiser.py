"""The papers' optimiser, and stochastic gradient descent at the same learning rates."""

import abc
from typing import Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from tempdiv.errors import InputError
from tempdiv.training.matrices import BLOCKS, ranks

_EPSILON = 1e-8

Decay = Literal["constant", "cosine", "linear"]


class AbstractOptimiser(eqx.Module):
    """An optimiser whose rate rises linearly from 0, and then stays, or decays to 0.

    It has Optax's interface. Its numbers are arrays, so changing one does not recompile and `vmap`
    can range over it.
    """

    learning_rate: Float[Array, ""]
    warmup_steps: Float[Array, ""]
    num_steps: int = eqx.field(static=True)
    schedule: Decay = eqx.field(static=True)

    def __init__(
        self,
        learning_rate: float | Float[ArrayLike, ""],
        num_steps: int,
        warmup_fraction: float | Float[ArrayLike, ""],
        schedule: Decay,
    ):
        self.learning_rate = jnp.asarray(learning_rate, jnp.float32)
        self.warmup_steps = jnp.asarray(warmup_fraction, jnp.float32) * num_steps
        self.num_steps = num_steps
        self.schedule = schedule

    def __check_init__(self):
        if self.schedule not in get_args(Decay):
            raise InputError(f"schedule is {self.schedule}: give constant, cosine or linear.")

    def rate(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        """The learning rate of update t = 0, 1, …"""
        factor = 1.0
        if self.schedule != "constant":
            progress = (t - self.warmup_steps) / jnp.maximum(self.num_steps - self.warmup_steps, 1)
            is_linear = self.schedule == "linear"
            factor = 1 - progress if is_linear else (1 + jnp.cos(jnp.pi * progress)) / 2
        warming = t / jnp.maximum(self.warmup_steps, 1)
        return self.learning_rate * jnp.where(t < self.warmup_steps, warming, factor)

    @abc.abstractmethod
    def init(self, params: PyTree) -> PyTree:
        """The state before the first update."""

    @abc.abstractmethod
    def update(self, grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        """What to add to the weights, and the next state."""


class Adam(AbstractOptimiser):
    """Adam with a linear warm-up from 0, and then a constant rate or a decay to 0.

    With a `weight_decay` it is AdamW, which decays the matrices in a model's `blocks` and nothing
    else or, where there are none such, all of its matrices.

    Args:
        learning_rate: The peak rate.
        num_steps: The length of the run, at whose end a decay reaches 0.
        warmup_fraction: The part of the run in which the rate rises.
        schedule: "constant", "cosine" or "linear".
        weight_decay: λ, or None for plain Adam.
        beta1: β₁, the decay of the gradient's running mean.
        beta2: β₂, the decay of the running mean of its square.
    """

    weight_decay: Float[Array, ""] | None
    # Subtracting in float32 would lose three digits of 1 − β₂. Optax does so if β₂ is an array.
    one_minus_beta1: Float[Array, ""]
    one_minus_beta2: Float[Array, ""]

    def __init__(
        self,
        learning_rate: float | Float[ArrayLike, ""],
        num_steps: int,
        warmup_fraction: float | Float[ArrayLike, ""] = 0.1,
        schedule: Decay = "constant",
        weight_decay: float | Float[ArrayLike, ""] | None = None,
        beta1: float | Float[ArrayLike, ""] = 0.9,
        beta2: float | Float[ArrayLike, ""] = 0.999,
    ):
        super().__init__(learning_rate, num_steps, warmup_fraction, schedule)
        self.weight_decay = None if weight_decay is None else jnp.asarray(weight_decay, jnp.float32)
        self.one_minus_beta1 = jnp.asarray(1 - beta1, jnp.float32)
        self.one_minus_beta2 = jnp.asarray(1 - beta2, jnp.float32)

    def init(self, params: PyTree) -> PyTree:
        return optax.scale_by_adam().init(params)

    def update(self, grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        rate, count = self.rate(state.count), optax.safe_increment(state.count)
        squares = jax.tree.map(lambda x: (x.conj() * x).real, grads)
        mu, mean = _running_mean(grads, state.mu, self.one_minus_beta1, count)
        nu, mean_square = _running_mean(squares, state.nu, self.one_minus_beta2, count)
        directions = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + _EPSILON), mean, mean_square)
        if (strength := self.weight_decay) is not None:
            decayed = _decayed(params)
            directions = jax.tree.map_with_path(
                lambda path, x, weight: x + strength * weight if path in decayed else x,
                directions,
                params,
            )
        return jax.tree.map(lambda x: -rate * x, directions), optax.ScaleByAdamState(count, mu, nu)


class Sgd(AbstractOptimiser):
    """Stochastic gradient descent, with the same warm-up and decay as `Adam`.

    From the gradient g it keeps v ← g + μv, and steps by −ηv. So momentum lengthens a steady step
    by 1/(1 − μ).

    Args:
        learning_rate: The peak of the rate η.
        num_steps: The length of the run, at whose end a decay reaches 0.
        warmup_fraction: The part of the run in which the rate rises.
        schedule: "constant", "cosine" or "linear".
        momentum: μ, or 0 for plain descent.
    """

    momentum: Float[Array, ""]

    def __init__(
        self,
        learning_rate: float | Float[ArrayLike, ""],
        num_steps: int,
        warmup_fraction: float | Float[ArrayLike, ""] = 0.1,
        schedule: Decay = "constant",
        momentum: float | Float[ArrayLike, ""] = 0.0,
    ):
        super().__init__(learning_rate, num_steps, warmup_fraction, schedule)
        self.momentum = jnp.asarray(momentum, jnp.float32)

    def init(self, params: PyTree) -> PyTree:
        return optax.sgd(self.rate, self.momentum).init(params)

    def update(self, grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        return optax.sgd(self.rate, self.momentum).update(grads, state)


def _running_mean(
    new: PyTree, old: PyTree, weight: Float[Array, ""], count: Int[Array, ""]
) -> tuple[PyTree, PyTree]:
    """The next mean, in which `new` has this weight, and that mean corrected for its start at 0."""
    decay = 1 - weight
    mean = jax.tree.map(lambda x, before: weight * x + decay * before, new, old)
    return mean, optax.tree.bias_correction(mean, decay, count)


def _decayed(params: PyTree) -> set[tuple]:
    matrices = {path: rank for path, rank in ranks(params).items() if rank >= 2}
    if not matrices:
        raise InputError("Weight decay acts on matrices, and this model has none: leave it out.")
    in_blocks = {path for path, rank in matrices.items() if rank == 2 and BLOCKS in path}
    return in_blocks or set(matrices)
