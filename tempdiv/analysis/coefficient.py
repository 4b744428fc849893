"""The local learning coefficient (Lau et al. 2023), by stochastic gradient Langevin dynamics."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from tempdiv.analysis import sampler
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError

Loss = Callable[[PyTree, PRNGKeyArray], Float[Array, ""]]

_STRETCH = 50

_DIVERGED = "A chain diverged: lower --step-size or --n-beta."
_NO_MINIMUM = (
    "The traces dip below zero, so these weights are not at a minimum: train for longer, or lower "
    "--n-beta."
)
_NOT_LEVEL = "The traces have not levelled off: raise --burn-in or --localisation."


class Coefficient(eqx.Module):
    """An estimate of the local learning coefficient, as `mean` ± `sem`.

    Attributes:
        traces: nβ(L(w) − L(w*)) at each step of each chain, the burn-in included.
        burn_in: The first steps, which do not count.
        n_beta: nβ, the weight of the loss.
        step_size: ε, the sampler's step.
        localisation: The strength of the pull back to the trained weights.
    """

    traces: Float[Array, "chains steps"]
    burn_in: int = eqx.field(static=True)
    n_beta: float
    step_size: float
    localisation: float

    @property
    def mean(self) -> Float[Array, ""]:
        """The estimate. It is NaN if there are `warnings`."""
        return self._if_trusted(self.traces[:, self.burn_in :].mean())

    @property
    def sem(self) -> Float[Array, ""]:
        """The standard error over chains. It is NaN for one chain, and if there are `warnings`."""
        means = self.traces[:, self.burn_in :].mean(axis=1)
        return self._if_trusted(means.std(ddof=1) / math.sqrt(len(means)))

    @property
    def settings(self) -> dict[str, float]:
        """Estimates compare only where all of these are equal."""
        chains, steps = self.traces.shape
        own: dict[str, float] = {
            x: getattr(self, x) for x in ("n_beta", "step_size", "localisation")
        }
        return own | {"chains": chains, "draws": steps - self.burn_in, "burn_in": self.burn_in}

    @property
    def warnings(self) -> list[str]:
        """Reasons not to trust the estimate, each with its remedy."""
        found = [words for words, applies in self._faults().items() if applies]
        return [_DIVERGED] if _DIVERGED in found else found

    def _faults(self) -> dict[str, Bool[Array, ""]]:
        """Whether each warning applies. These are arrays, so that `mean` works under `jit`."""
        traces = jnp.asarray(self.traces)
        draws = traces[:, self.burn_in :]
        pieces = jnp.array_split(traces, min(10, traces.shape[1]), axis=1)
        dips = jnp.stack([_is_beyond(-piece.mean(axis=1), 0) for piece in pieces])
        early, late = (half.mean(axis=1) for half in jnp.array_split(draws, 2, axis=1))
        tolerance = abs(draws.mean()) / 10
        return {
            _DIVERGED: ~(jnp.abs(traces) < 1e6).all(),
            _NO_MINIMUM: dips.any() | (draws.mean() < 0),
            _NOT_LEVEL: _is_beyond(late - early, tolerance) | _is_beyond(early - late, tolerance),
        }

    def _if_trusted(self, value: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.where(jnp.stack(list(self._faults().values())).any(), jnp.nan, value)


def learning_coefficient(
    key: PRNGKeyArray,
    loss: Loss,
    params: PyTree,
    *,
    n_beta: float = sampler.N_BETA,
    step_size: float = sampler.STEP_SIZE,
    localisation: float = sampler.LOCALISATION,
    chains: int = sampler.CHAINS,
    draws: int = sampler.DRAWS,
    burn_in: int = sampler.BURN_IN,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Coefficient:
    """Estimate the local learning coefficient of any loss, λ̂ = nβ(mean L(w) − L(w*)).

    Each chain follows w ← w − (ε/2)(nβ∇L(w) + γ(w − w*)) + √ε·ξ, with a new batch at each step.
    L(w*) is taken on the same batches, since nβ would multiply the noise of any others.

    Args:
        key: Decides the random draws.
        loss: `loss(params, key)` is the mean loss of one batch.
        params: w*, the trained weights.
        n_beta: nβ, the weight of the loss.
        step_size: ε, the sampler's step.
        localisation: γ, the strength of the pull back to w*.
        chains: The number of independent chains.
        draws: The steps of a chain that count.
        burn_in: The steps before those.
        on_progress: Is called with the steps that are done, and the steps in all.

    Returns:
        The estimate, with its traces.
    """
    if min(chains, draws) < 1 or min(burn_in, localisation) < 0 or not min(n_beta, step_size) > 0:
        raise InputError(
            "Give chains, draws, n_beta and step_size above 0, and no negative burn_in or "
            "localisation."
        )
    centre, _ = ravel_pytree(eqx.filter(params, eqx.is_inexact_array))
    places, total = jnp.tile(centre, (chains, 1)), burn_in + draws
    settings, traces = jnp.array([n_beta, step_size, localisation], centre.dtype), []
    for done in range(0, total, _STRETCH):
        on_progress(done, total)
        places, trace = _advance(key, loss, params, settings, places, np.int32(done))
        traces.append(trace)
        if not isinstance(places, Tracer):  # Left on the devices, they would need a second program.
            places = jnp.asarray(np.asarray(places))
    joined = jnp.concatenate(traces, axis=1)[:, :total]
    return Coefficient(joined, burn_in, n_beta, step_size, localisation)


@spreading.together
def _advance(
    key: PRNGKeyArray,
    loss: Loss,
    params: PyTree,
    settings: Float[Array, " 3"],
    places: Float[ArrayLike, "chains P"],
    first: Int[ArrayLike, ""],
) -> tuple[Float[Array, "chains P"], Float[Array, "chains steps"]]:
    weights, rest = eqx.partition(params, eqx.is_inexact_array)
    (centre, unravel), (n_beta, step_size, localisation) = ravel_pytree(weights), settings

    def flat_loss(w: Float[Array, " P"], key: PRNGKeyArray) -> Float[Array, ""]:
        return loss(eqx.combine(unravel(w), rest), key)

    def chain(index: Int[Array, ""]) -> Float[Array, " numbers"]:
        def move(w: Float[Array, " P"], t: Int[Array, ""]) -> tuple[Array, Array]:
            batch_key, noise_key = jax.random.split(jax.random.fold_in(own_key, t))
            value, gradient = jax.value_and_grad(flat_loss)(w, batch_key)
            pull = n_beta * gradient + localisation * (w - centre)
            noise = jnp.sqrt(step_size) * jax.random.normal(noise_key, w.shape, w.dtype)
            return w - step_size / 2 * pull + noise, n_beta * (value - flat_loss(centre, batch_key))

        own_key, steps = jax.random.fold_in(key, index), jnp.arange(_STRETCH) + first
        return jnp.concatenate(jax.lax.scan(move, jnp.asarray(places)[index], steps))

    def chunk(indices: Int[Array, " n"]) -> Array:
        return chain(indices[0])[None] if len(indices) == 1 else jax.vmap(chain)(indices)

    count = np.shape(places)[0]
    ends = spreading.gather(chunk, count, count if tuning().packs else 1)
    return ends[:, :-_STRETCH], ends[:, -_STRETCH:]


def _is_beyond(values: Float[Array, " chains"], limit: ArrayLike) -> Bool[Array, ""]:
    """Whether the mean over chains is above `limit`, and three standard errors above 0."""
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0
    return values.mean() > jnp.maximum(limit, 3 * error)
