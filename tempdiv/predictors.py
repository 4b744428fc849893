"""The contract that models and Bayes predictors share."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from tempdiv.distributions import AbstractDistribution, AbstractPrediction
from tempdiv.errors import InputError

__all__ = ["AbstractPredictor"]

Reference = Callable[[Array, Array], Array]
"""The inputs and labels of one sequence in, a point prediction of each label out."""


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
        prediction = jax.vmap(self)(xs, ys)
        if not isinstance(prediction, AbstractPrediction):
            raise InputError(
                f"{type(self).__name__} returns no prediction: return one of "
                "`tempdiv.distributions`, such as `Point(means)`."
            )
        return prediction

    def rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K D"], prompt: Real[Array, " P"]
    ) -> Real[Array, " K"]:
        """Continue the labels `prompt`, drawing each new one given all before it."""
        return plain_rollout(self, key, xs, prompt)


class Recorded(eqx.Module):
    """What a model outside JAX predicted for a measurement's sequences, in their order.

    Attributes:
        predictions: Their first axis is the sequences.
    """

    predictions: AbstractPrediction


def predict_drawn(
    predictor: AbstractPredictor | Recorded,
    xs: Float[Array, "B K D"],
    ys: Real[Array, "B K *label"],
    indices: Int[Array, " B"],
) -> AbstractPrediction:
    """Predict those of a measurement's sequences with these `indices`, or look them up."""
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
    """Continue the labels `prompt` by one whole call for each. It is slow, but always works."""

    def extend(k: Int[Array, ""], ys: Real[Array, " K"]) -> Real[Array, " K"]:
        prediction = jax.tree.map(lambda x: x[k], predictor(xs, ys))
        return ys.at[k].set(draw_label(key, prediction, k))

    return jax.lax.fori_loop(
        len(prompt), len(xs), extend, jnp.pad(prompt, (0, len(xs) - len(prompt)))
    )


def draw_label(
    key: PRNGKeyArray, prediction: AbstractPrediction, k: Int[ArrayLike, ""]
) -> Real[Array, ""]:
    """Draw the label at position `k` of the rollout that has this `key`."""
    if not isinstance(prediction, AbstractDistribution):
        raise InputError(
            "A point head has no predictive distribution to draw rollouts from. "
            "Train with --head-type mog or --head-type gaussian."
        )
    return prediction.sample(jax.random.fold_in(key, k))
