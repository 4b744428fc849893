"""In-context linear regression (Effiezal Aswadi et al. 2026, §3 and Appendix A)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv.processes.base import AbstractProcess, Sequence, Targets


class Regression(AbstractProcess):
    """Linear regression: x ~ N(0, I) and y = task·x + ε, with ε ~ N(0, noise_var).

    Args:
        dim: D, the dimension of an input.
        num_examples: K, the examples in a sequence.
        noise_var: σ², the variance of the labels' noise.
    """

    dim: int = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)
    noise_var: Float[Array, ""]

    def __init__(self, dim: int, num_examples: int, noise_var: float | Float[ArrayLike, ""]):
        self.dim = dim
        self.num_examples = num_examples
        self.noise_var = jnp.asarray(noise_var, jnp.float32)

    def sample(self, key: PRNGKeyArray, task: Float[Array, " D"]) -> Sequence:
        normals = jax.random.normal(key, (self.num_examples, self.dim + 1), jnp.float32)
        xs, noise = normals[:, 1:], normals[:, 0]
        return Sequence(xs, jnp.dot(xs, task, precision="highest") + self.noise_var**0.5 * noise)

    def sample_with_targets(
        self, key: PRNGKeyArray, task: Float[Array, " D"]
    ) -> tuple[Sequence, Targets]:
        drawn = self.sample(key, task)
        return drawn, Targets.exact(jnp.dot(drawn.xs, task, precision="highest"))
