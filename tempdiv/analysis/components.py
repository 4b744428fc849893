"""The plane that holds most of the movement of some predictors (Carroll et al. 2025)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Components(NamedTuple):
    """The first principal axes of some rows, and the fraction of their variance along each.

    Attributes:
        centre: The rows' mean.
        axes: A unit vector in each row.
        explained_variance: The fraction along each axis.
    """

    centre: Float[np.ndarray, " F"]
    axes: Float[np.ndarray, "n F"]
    explained_variance: Float[np.ndarray, " n"]

    def project(self, rows: Float[np.ndarray, "*batch F"]) -> Float[np.ndarray, "*batch n"]:
        """Scaled so that a squared distance is a mean squared difference of predictions."""
        return (rows - self.centre) @ self.axes.T / np.sqrt(len(self.centre))


def principal_components(rows: Float[np.ndarray, "N F"], count: int = 2) -> Components:
    """The first `count` principal axes of the points in `rows`.

    Each axis points from the first row towards the mean, so that time tends to run forwards.
    """
    centre = rows.mean(axis=0, dtype=float)
    scores, sizes, axes = np.linalg.svd(rows - centre, full_matrices=False)
    axes = axes[:count] * np.where(scores[0, :count] > 0, -1, 1)[:, None]
    return Components(centre, axes, sizes[:count] ** 2 / np.sum(sizes**2))
