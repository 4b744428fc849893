"""The exact rules for classification.

Each takes the K inputs and labels of a sequence, and returns (K, V) probabilities. Row k is for
label k, given input k and the examples before it.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tempdiv.bayes.finite import sum_before, weighted_by
from tempdiv.bayes.regressor import Scalar
from tempdiv.devices.tunings import tuning
from tempdiv.processes import Classes


def generalising(
    xs: Float[Array, "K D"],
    ys: Int[Array, " K"],
    process: Classes,
    std: Scalar,
    mean: Float[Array, " D"],
) -> Float[Array, "K V"]:
    """The rule that knows only that the classes' means are N(mean, std² I)."""
    centred, num_labels = xs - mean[None], process.vocab_size
    counts = _sum_earlier(jnp.ones((len(ys), num_labels, 1), xs.dtype), ys)[..., 0]
    sums = _sum_earlier(jnp.repeat(centred[:, None], num_labels, axis=1), ys)
    variances = 1 / (1 / std**2 + counts / process.noise_var)
    guesses = (variances / process.noise_var)[..., None] * sums
    spreads = variances + process.noise_var
    misses = jnp.sum((centred[:, None] - guesses) ** 2, axis=2)
    return _posterior(process, ys, -(misses / spreads + process.dim * jnp.log(spreads)) / 2)


def memorising(
    xs: Float[Array, "K D"],
    ys: Int[Array, " K"],
    process: Classes,
    tasks: Float[Array, "M D"],
    chances: Float[Array, " M"] | None = None,
) -> Float[Array, "K V"]:
    """The rule that knows the set of classes. It takes them in chunks, to spare memory."""
    num_labels = process.vocab_size
    log_chances = weighted_by(jnp.zeros(len(tasks), xs.dtype), chances)
    size = num_labels * max(1, min(len(tasks), tuning().dmmse_tasks) // num_labels)

    def absorb(index: Int[Array, ""], sums: Float[Array, "2 K V"]) -> Float[Array, "2 K V"]:
        """Add to each label's log evidence, with the present input and without it."""
        rows = index * size + jnp.arange(size).reshape(-1, num_labels).T
        means = jnp.take(tasks, rows, axis=0, mode="clip")
        fits = -jnp.sum((xs[:, None, None] - means[None]) ** 2, axis=3) / (2 * process.noise_var)
        logits = _sum_earlier(fits, ys)
        logits += jnp.take(log_chances, rows, mode="fill", fill_value=-jnp.inf)[None]
        return jnp.logaddexp(sums, jax.nn.logsumexp(jnp.stack([logits + fits, logits]), axis=3))

    nothing = jnp.full((2, len(ys), num_labels), -jnp.inf, xs.dtype)
    after, before = jax.lax.fori_loop(0, math.ceil(len(tasks) / size), absorb, nothing)
    return _posterior(process, ys, after - before)


def _sum_earlier(terms: Float[Array, "K V n"], ys: Int[Array, " K"]) -> Float[Array, "K V n"]:
    """At each position and for each label, the sum over the earlier examples with that label."""
    own = jnp.where(ys[:, None, None] == jnp.arange(terms.shape[1])[None, :, None], terms, 0)
    return sum_before(own)


def _posterior(
    process: Classes, ys: Int[Array, " K"], log_likelihoods: Float[Array, "K V"]
) -> Float[Array, "K V"]:
    return jax.nn.softmax(log_likelihoods + jnp.log(process.label_chances(ys)))
