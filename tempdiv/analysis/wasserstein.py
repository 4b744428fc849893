"""The sliced Wasserstein distance (Rabin et al. 2011), on the host."""

import numpy as np
from jaxtyping import ArrayLike, Float

from tempdiv.errors import InputError


def sliced_wasserstein(
    a: Float[ArrayLike, " N *task"],
    b: Float[ArrayLike, " M *task"],
    weights: Float[ArrayLike, " M"] | None = None,
    directions: int = 100,
) -> float:
    """Find the sliced 1-Wasserstein distance between two samples.

    Unlike the energy distance it is biased: two samples of one distribution are apart by about
    1/√N.

    Args:
        a: One sample, with a task in each row.
        b: The other.
        weights: The probabilities of the rows of `b`. By default they are equal.
        directions: The number of random directions, which are the same in every call.

    Returns:
        The mean over those directions of the distance along each.
    """
    a, b = np.asarray(a, float), np.asarray(b, float)
    if a.ndim < 2 or a.shape[1:] != b.shape[1:] or not min(len(a), len(b)):
        raise InputError(
            f"Samples of shapes {a.shape} and {b.shape} have no sliced Wasserstein distance: "
            "give one or more rows each, of the same shape."
        )
    points = np.concatenate([a, b]).reshape(len(a) + len(b), -1)
    theirs = np.ones(len(b)) if weights is None else np.asarray(weights, float)
    if not np.isfinite(points).all():
        raise InputError("Samples with NaN or ∞ have no sliced Wasserstein distance.")
    if theirs.shape != (len(b),) or not (theirs.min() >= 0 and 0 < theirs.sum() < np.inf):
        raise InputError(f"`weights` are no probabilities: give {len(b)} from 0 up, not all 0.")
    masses = np.concatenate([np.full(len(a), 1 / len(a)), -theirs / theirs.sum()])

    def along(direction: Float[np.ndarray, " dim"]) -> float:
        """The area between the two distribution functions."""
        places = points @ direction / np.linalg.norm(direction)
        order = np.argsort(places)
        return np.sum(np.abs(np.cumsum(masses[order])[:-1]) * np.diff(places[order]))

    drawn = np.random.default_rng(0).normal(size=(directions, points.shape[1]))
    return float(np.mean([along(x) for x in drawn]))
