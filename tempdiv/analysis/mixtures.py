"""A predictor as a convex mixture of references."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from tempdiv.errors import InputError

_MOVES_EACH = 200


class Blend(eqx.Module):
    """The mixture of references that is nearest to some predictions.

    Attributes:
        weights: Each reference's, by name. They are not negative, and sum to 1.
        residual: The mean squared difference that they leave.
    """

    weights: dict[str, Float[Array, ""]]
    residual: Float[Array, ""]


def fit_mixture(
    predictions: Float[ArrayLike, "*shape"], references: Mapping[str, Float[ArrayLike, "*shape"]]
) -> Blend:
    """Find the convex mixture of some references that is nearest to a model's predictions.

    Where one reference is itself a mixture of others, the weights are not unique.

    Args:
        predictions: The model's.
        references: Each reference's predictions of the same labels, by name.

    Returns:
        The weights, and the mean squared difference that they leave.
    """
    shapes = {name: jnp.shape(x) for name, x in references.items()}
    if set(shapes.values()) != {jnp.shape(predictions)}:
        raise InputError(
            f"The predictions have shape {jnp.shape(predictions)}, and the references {shapes}: "
            "give one or more references, each of that shape."
        )
    errors = jnp.stack([jnp.ravel(jnp.subtract(x, predictions)) for x in references.values()])
    products = jnp.dot(errors, errors.T, precision="highest") / errors.shape[1]
    weights, residual = nearest_mixture(products)
    return Blend(dict(zip(references, weights, strict=True)), residual)


def nearest_mixture(products: Float[Array, "n n"]) -> tuple[Float[Array, " n"], Float[Array, ""]]:
    """The w on the simplex with the least w·`products`·w, and that least value.

    Each move shifts the best amount of weight from the worst reference to the best one (Mitchell,
    Demyanov and Malozemov 1974).
    """

    def slopes(weights: Float[Array, " n"]) -> Float[Array, " n"]:
        return jnp.dot(products, weights, precision="highest")

    def move(_: Array, weights: Float[Array, " n"]) -> Float[Array, " n"]:
        slope = slopes(weights)
        to, away = slope.argmin(), jnp.where(weights > 0, slope, -jnp.inf).argmax()
        apart = products[to, to] + products[away, away] - 2 * products[to, away]
        best = (slope[away] - slope[to]) / jnp.maximum(apart, jnp.finfo(products.dtype).tiny)
        amount = jnp.minimum(best, weights[away])
        return weights.at[away].add(-amount).at[to].add(amount)

    count = len(products)
    even = jnp.full(count, 1 / count, products.dtype)
    weights = jax.lax.fori_loop(0, _MOVES_EACH * count, move, even)
    return weights, jnp.maximum(jnp.sum(weights * slopes(weights)), 0)
