"""Distributions over tasks."""

import abc
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy import special, stats
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tempdiv.devices.tunings import tuning_for
from tempdiv.errors import InputError

__all__ = [
    "AbstractPrior",
    "AbstractProductPrior",
    "Dirichlet",
    "Gaussian",
    "GeneralisedNormal",
    "Moved",
    "StudentT",
    "draw",
]

# A proposal for a gamma draw fails with a chance under 0.05, and this many under 3·10⁻¹⁶.
_PROPOSALS = 12


class AbstractPrior(eqx.Module):
    """Where tasks come from.

    Only `sample` is required, and only MALA and reweighting need `log_prob`.

    Attributes:
        dim: The size of a task.
        std: The standard deviation of a coordinate. Ridge takes it as the scale of its own prior.
    """

    dim: eqx.AbstractVar[int]
    std: eqx.AbstractVar[Float[Array, ""]]

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        """Draw one task."""

    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        """The log density of one task. MALA differentiates it."""
        raise InputError(
            f"MALA and reweighting need a density: give {type(self).__name__} a log_prob."
        )


class AbstractProductPrior(AbstractPrior):
    """A prior whose coordinates are independent and alike, with mean 0."""

    @abc.abstractmethod
    def log_marginal(self, values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The log density of one coordinate, at each of `values`."""

    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        return self.log_marginal(task).sum()


class Gaussian(AbstractProductPrior):
    """Tasks from N(0, std² I).

    Args:
        dim: The size of a task.
        std: The standard deviation of a task's coordinates.
    """

    dim: int = eqx.field(static=True)
    std: Float[Array, ""]

    def __init__(self, dim: int, std: float | Float[ArrayLike, ""] = 1.0):
        self.dim = dim
        self.std = jnp.asarray(std, jnp.float32)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        return self.std * jax.random.normal(key, (self.dim,), jnp.float32)

    def log_marginal(self, values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return stats.norm.logpdf(values, scale=self.std)


class StudentT(AbstractProductPrior):
    """Student's t with ν > 2 degrees of freedom, scaled to `std`. A lower ν has heavier tails.

    Args:
        dim: The size of a task.
        nu: ν.
        std: The standard deviation of a task's coordinates.
    """

    dim: int = eqx.field(static=True)
    nu: Float[Array, ""]
    std: Float[Array, ""]

    def __init__(
        self, dim: int, nu: float | Float[ArrayLike, ""], std: float | Float[ArrayLike, ""] = 1.0
    ):
        if isinstance(nu, int | float) and not 2 < nu < float("inf"):
            raise InputError(f"nu is {nu}: give a number above 2, or use Gaussian for ν = ∞.")
        self.dim = dim
        self.nu = jnp.asarray(nu, jnp.float32)
        self.std = jnp.asarray(std, jnp.float32)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        """By Bailey's (1994) polar method, which unlike `jax.random.t` has no rejection loop."""
        radius, angle = jax.random.uniform(key, (2, self.dim), jnp.float32)
        squared = (self.nu - 2) * jnp.expm1(-2 * jnp.log1p(-radius) / self.nu)
        return self.std * jnp.sqrt(squared) * jnp.cos(2 * jnp.pi * angle)

    def log_marginal(self, values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        spread = (self.nu - 2) * self.std**2
        constant = special.betaln(self.nu / 2, 0.5) + jnp.log(spread) / 2
        return -(self.nu + 1) / 2 * jnp.log1p(values**2 / spread) - constant


class GeneralisedNormal(AbstractProductPrior):
    """Density ∝ exp(−|θ/a|^β) for β ≥ 1, scaled to `std`. 1 is Laplace's, and 2 the Gaussian.

    Args:
        dim: The size of a task.
        beta: β.
        std: The standard deviation of a task's coordinates.
    """

    dim: int = eqx.field(static=True)
    beta: Float[Array, ""]
    std: Float[Array, ""]

    def __init__(
        self, dim: int, beta: float | Float[ArrayLike, ""], std: float | Float[ArrayLike, ""] = 1.0
    ):
        if isinstance(beta, int | float) and not 1 <= beta < float("inf"):
            raise InputError(f"beta is {beta}: give a number of at least 1.")
        self.dim = dim
        self.beta = jnp.asarray(beta, jnp.float32)
        self.std = jnp.asarray(std, jnp.float32)

    @property
    def scale(self) -> Float[Array, ""]:
        """The a in the density."""
        ratio = special.gammaln(1 / self.beta) - special.gammaln(3 / self.beta)
        return self.std * jnp.exp(ratio / 2)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        """Uniform within ±a·G^(1/β), for G ~ Gamma(1 + 1/β)."""
        reach_key, place_key = jax.random.split(key)
        reach = gamma(reach_key, 1 + 1 / self.beta, (self.dim,)) ** (1 / self.beta)
        return self.scale * reach * jax.random.uniform(place_key, (self.dim,), jnp.float32, -1, 1)

    def log_marginal(self, values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        constant = jnp.log(2 * self.scale) + special.gammaln(1 + 1 / self.beta)
        return -(jnp.abs(values / self.scale) ** self.beta) - constant


class Dirichlet(AbstractPrior):
    """The logarithms of independent Gamma(a) variables. The softmax of any V is Dirichlet(a).

    These coordinates are free of constraints, so every schedule can move them.

    Args:
        dim: The size of a task, which is V for an urn and V² for a chain.
        concentration: a, the concentration of the Dirichlet prior on each row.
    """

    dim: int = eqx.field(static=True)
    concentration: Float[Array, ""]

    def __init__(self, dim: int, concentration: float | Float[ArrayLike, ""] = 1.0):
        if isinstance(concentration, int | float) and not 0 < concentration < float("inf"):
            raise InputError(f"concentration is {concentration}: give a number above 0.")
        self.dim = dim
        self.concentration = jnp.asarray(concentration, jnp.float32)

    @property
    def std(self) -> Float[Array, ""]:
        return jnp.sqrt(special.polygamma(1, self.concentration))

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        return log_gamma(key, jnp.full(self.dim, self.concentration))

    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        a = self.concentration
        return jnp.sum(a * task - jnp.exp(task) - special.gammaln(a))


class Moved(AbstractPrior):
    """Another prior, with `offset` added to every task. The shipped references follow it.

    Args:
        prior: The other.
        offset: A number for each coordinate, or one for all.
    """

    prior: AbstractPrior
    offset: Float[Array, " dim"]

    def __init__(self, prior: AbstractPrior, offset: float | Float[ArrayLike, "..."]):
        if jnp.shape(offset) not in ((), (prior.dim,)):
            raise InputError(
                f"offset has shape {jnp.shape(offset)}: give one number, or {prior.dim} of them."
            )
        self.prior = prior
        self.offset = jnp.full(prior.dim, offset, jnp.float32)

    @property
    def dim(self) -> int:
        return self.prior.dim

    @property
    def std(self) -> Float[Array, ""]:
        return self.prior.std

    def sample(self, key: PRNGKeyArray) -> Float[Array, " dim"]:
        return self.prior.sample(key) + self.offset

    def log_prob(self, task: Float[Array, " dim"]) -> Float[Array, ""]:
        return self.prior.log_prob(task - self.offset)


def centred(prior: AbstractPrior) -> tuple[AbstractPrior, Float[Array, " dim"]]:
    """The prior as it was before it was `Moved`, and how far it has moved."""
    if not isinstance(prior, Moved):
        return prior, jnp.zeros(prior.dim, jnp.float32)
    first, offset = centred(prior.prior)
    return first, offset + prior.offset


def draw(prior: AbstractPrior, key: PRNGKeyArray, count: int) -> Float[Array, "count dim"]:
    """Draw independent tasks.

    Args:
        prior: Where tasks come from.
        key: With one key, a smaller draw is the start of a larger one.
        count: The number of tasks.

    Returns:
        A task in each row.
    """
    return jax.vmap(prior.sample)(jax.random.split(key, count))


def log_gamma(key: PRNGKeyArray, order: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Logarithms of Gamma(a) variables, which stay finite even where those underflow.

    Each is log Gamma(a + 1) + log(U)/a, for a uniform U and the `order` a.
    """
    gamma_key, power_key = jax.random.split(key)
    decay = jax.random.exponential(power_key, order.shape, jnp.float32)
    return jnp.log(gamma(gamma_key, order + 1, order.shape)) - decay / order


def gamma(
    key: PRNGKeyArray, order: Float[Array, "..."], shape: tuple[int, ...]
) -> Float[Array, "..."]:
    """Gamma variables of an `order` of at least 1, by Marsaglia and Tsang's (2000) rejection.

    On a CPU `jax.random.gamma` draws them one at a time, and this draws all at once. Where the
    tuning avoids branches, a fixed number of the same proposals is made side by side.
    """
    d = order - 1 / 3

    def next_keys(key: PRNGKeyArray, _: None = None) -> tuple[Array, tuple[Array, Array]]:
        key, normal_key, test_key = jax.random.split(key, 3)
        return key, (normal_key, test_key)

    def propose(normal_key: PRNGKeyArray, test_key: PRNGKeyArray) -> Float[Array, "..."]:
        """Zero where rejected."""
        x = jax.random.normal(normal_key, shape, jnp.float32)
        v = (1 + x / jnp.sqrt(9 * d)) ** 3
        bound = x**2 / 2 + d * (1 - v + jnp.log(v))
        return jnp.where(-jax.random.exponential(test_key, shape, jnp.float32) < bound, d * v, 0)

    def first(earlier: Array, later: Array) -> Float[Array, "..."]:
        return jnp.where(earlier == 0, later, earlier)

    if not tuning_for(jax.default_backend()).branches:
        _, keys = jax.lax.scan(next_keys, key, length=_PROPOSALS, unroll=True)
        return functools.reduce(first, [*jax.vmap(propose)(*keys), d])

    def retry(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        key, keys = next_keys(carry[0])
        return key, first(carry[1], propose(*keys))

    unset = jnp.zeros(shape, jnp.float32)
    return jax.lax.while_loop(lambda x: ((x[1] == 0) & (d > 0)).any(), retry, (key, unset))[1]
