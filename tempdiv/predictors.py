"""The contract that models and Bayes predictors share."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from tempdiv.distributions import AbstractDistribution, AbstractPrediction
from tempdiv.errors import InputError


class AbstractPredictor(eqx.Module):
    """An in-context learner: a sequence in, a prediction for each of its labels out.

    Only `__call__` is required. A predictor that knows a faster way to the same result may replace
    `predict` or `rollout`. One with `trace(xs, ys)`, which returns a `models.Trace`, offers its
    attention too, unless its `has_attention` is false.
    """

    @abc.abstractmethod
    def __call__(self, xs: Float[Array, "K D"], ys: Real[Array, " K *label"]) -> AbstractPrediction:
        """Predict every label. Prediction k may read `xs[:k + 1]` and `ys[:k]`, and no more."""

    def predict(
        self, xs: Float[Array, "B K D"], ys: Real[Array, "B K *label"]
    ) -> AbstractPrediction:
        """Predict a batch of sequences."""
        return jax.vmap(self)(xs, ys)

    def rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K D"], prompt: Real[Array, " P"]
    ) -> Real[Array, " K"]:
        """Continue the labels `prompt`, drawing each new one given all before it."""
        return plain_rollout(self, key, xs, prompt)


class Recorded(eqx.Module):
    """What a model outside JAX predicted for a measurement's sequences, in their order."""

    predictions: AbstractPrediction


def predict_drawn(
    predictor: AbstractPredictor | Recorded,
    xs: Float[Array, "B K D"],
    ys: Real[Array, "B K *label"],
    indices: Int[Array, " B"],
) -> AbstractPrediction:
    """Predict those of a measurement's sequences that have these numbers."""
    if isinstance(predictor, Recorded):
        return jax.tree.map(lambda x: x[indices], predictor.predictions)
    return predictor.predict(xs, ys)


def offers_attention(model: object) -> bool:
    """Whether `model.trace` gives a matrix of attention for each head."""
    return hasattr(model, "trace") and getattr(model, "has_attention", True)


def plain_rollout(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    xs: Float[Array, "K D"],
    prompt: Real[Array, " P"],
) -> Real[Array, " K"]:
    """A rollout by one whole call of the predictor per label: slow, but it works for any."""

    def extend(k: Int[Array, ""], ys: Real[Array, " K"]) -> Real[Array, " K"]:
        prediction = jax.tree.map(lambda x: x[k], predictor(xs, ys))
        return ys.at[k].set(draw_label(key, prediction, k))

    return jax.lax.fori_loop(
        len(prompt), len(xs), extend, jnp.pad(prompt, (0, len(xs) - len(prompt)))
    )


def draw_label(
    key: PRNGKeyArray, prediction: AbstractPrediction, k: Int[ArrayLike, ""]
) -> Real[Array, ""]:
    """Label `k` of the rollout with this key."""
    if not isinstance(prediction, AbstractDistribution):
        raise InputError(
            "A point head has no predictive distribution to draw rollouts from. "
            "Train with --head-type mog or --head-type gaussian."
        )
    return prediction.sample(jax.random.fold_in(key, k))
