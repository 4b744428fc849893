"""Regression prompts from outside the training distribution (Garg et al. 2022)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from tempdiv.devices.batching import one_at_a_time
from tempdiv.devices.tunings import tuning
from tempdiv.processes.base import AbstractProcess, Sequence, Targets
from tempdiv.processes.regression import Regression


class Distorted(AbstractProcess):
    """Regression with x ~ N(0, Σ), where each sequence has its own random axes for Σ.

    Axis i = 1, …, `input_rank` has a variance ∝ `i ** -input_skew`, and the others have none. The
    variances sum to `D * input_scale**2`, so that only the scale changes the size of the labels.
    """

    dim: int = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)
    plain: Regression
    spreads: Float[Array, " D"]

    def __init__(
        self,
        process: Regression,
        *,
        input_scale: Real[ArrayLike, ""] = 1.0,
        input_skew: Real[ArrayLike, ""] = 0.0,
        input_rank: Real[ArrayLike, ""] | None = None,
        noise_var: Real[ArrayLike, ""] | None = None,
    ):
        self.dim, self.num_examples = process.dim, process.num_examples
        noise = process.noise_var if noise_var is None else jnp.asarray(noise_var, jnp.float32)
        self.plain = Regression(self.dim, self.num_examples, noise)
        axes = jnp.arange(1, self.dim + 1, dtype=jnp.float32)
        rank = self.dim if input_rank is None else input_rank
        variances = jnp.where(axes <= rank, 1 / axes**input_skew, 0)
        self.spreads = jnp.sqrt(variances / variances.mean()) * input_scale

    def sample(self, key: PRNGKeyArray, task: Float[Array, " D"]) -> Sequence:
        return self.sample_with_targets(key, task)[0]

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " D"]
    ) -> tuple[Sequence, Targets]:
        """The plain sequence of this key, with its inputs stretched."""
        # QR's signs keep these axes from being uniform, but Σ does not depend on them.
        normals = jax.random.normal(jax.random.split(key)[1], (self.dim, self.dim), jnp.float32)
        axes = _orthonormalise(normals)
        with jax.default_matmul_precision("highest"):
            root = (axes * self.spreads[None]) @ axes.T
            drawn, targets = self.plain.sample_with_targets(key, root @ task)
            return Sequence(drawn.xs @ root, drawn.ys), targets


def _orthonormalise(matrix: Float[Array, "D D"]) -> Float[Array, "D D"]:
    """The Q of QR, up to its columns' signs. Gram-Schmidt takes a whole batch at once."""
    if tuning().lapack:
        return one_at_a_time(lambda x: jnp.linalg.qr(x)[0])(matrix)

    def add_axis(i: Int[Array, ""], axes: Float[Array, "D D"]) -> Float[Array, "D D"]:
        column = matrix[:, i]
        for _ in range(2):  # The second pass removes what rounding left of the earlier axes.
            column -= axes @ (column @ axes)
        return axes.at[:, i].set(column / jnp.linalg.norm(column))

    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, len(matrix), add_axis, jnp.zeros_like(matrix))
