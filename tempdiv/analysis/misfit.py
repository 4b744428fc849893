"""Whether a task set could have come from a prior, of which only samples are needed.

Each coordinate of a task is ranked among those of the prior's draws, and gets two normal scores:
one for its side of the median, and one for its distance from it. For M independent tasks from the
prior, M times the squared length of the mean scores is a sum of χ² variables, whose tail Laurent
and Massart (2000) bound. The same test on the products of two coordinates' ranks finds tasks whose
coordinates depend on each other, as when they all lie on one line.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from jaxtyping import Array, Float

NUM_DRAWS = 512
"""The draws from the prior that `misfit` should be given."""

LIMIT = 1
"""Tasks with a greater `misfit` are plainly not from the prior."""

# The bound is passed by chance with a probability of about e to the minus this, which is 10⁻⁶.
_SURPRISE = 14
# A larger set counts as this many tasks, so that only a plain difference is found.
_MOST_EVIDENCE, _MOST_EVIDENCE_OF_PAIRS = 32, 128
# The mean of fewer products is too far from normal for the bound to hold.
_FEWEST_FOR_PAIRS = 16
# Of larger sets and tasks, only this many rows and coordinates are looked at.
_MOST_ROWS, _MOST_COORDINATES = 512, 16


def misfit(tasks: Float[Array, " M *task"], draws: Float[Array, " N *task"]) -> Float[Array, ""]:
    """How unlike the prior's `draws` the `tasks` are, as a multiple of what chance explains."""
    count = len(tasks)
    tasks, draws = (_thinned(x.reshape(len(x), -1).T, _MOST_COORDINATES).T for x in (tasks, draws))
    own, usual = _sides(_thinned(tasks, _MOST_ROWS), draws), _sides(draws, draws)
    own_scores, usual_scores = (_normal_scores(x, len(draws)) for x in (own, usual))
    of_coordinates = _excess(own_scores, usual_scores, min(count, _MOST_EVIDENCE))
    if count < _FEWEST_FOR_PAIRS or draws.shape[1] < 2:
        return of_coordinates

    first, second = np.triu_indices(draws.shape[1], 1)
    own_pairs, usual_pairs = (
        3 * x[:, first] * x[:, second] / len(draws) ** 2 for x in (own, usual)
    )
    of_pairs = _excess(own_pairs, usual_pairs, min(count, _MOST_EVIDENCE_OF_PAIRS))
    return jnp.maximum(of_coordinates, of_pairs)


def _excess(
    own: Float[Array, "n scores"], usual: Float[Array, "N scores"], evidence: int
) -> Float[Array, ""]:
    """The squared distance between the two mean scores, over its bound for `evidence` tasks."""
    centre = usual.mean(axis=0, keepdims=True)
    covariance = jnp.dot((usual - centre).T, usual - centre, precision="highest") / len(usual)
    largest_eigenvalue = jnp.abs(covariance).sum(axis=1).max()  # At most, by Gershgorin.
    bound = jnp.trace(covariance) + 2 * jnp.sqrt(_SURPRISE * jnp.sum(covariance**2))
    bound += 2 * _SURPRISE * largest_eigenvalue
    variance = 1 / evidence + 1 / len(usual)
    return jnp.sum((own - centre).mean(axis=0) ** 2) / variance / jnp.maximum(bound, 1)


def _sides(values: Float[Array, "n dim"], draws: Float[Array, "N dim"]) -> Float[Array, "n dim"]:
    """The number of draws below each value, less the number above it."""
    return jnp.sign(values[:, None] - draws[None]).sum(axis=1)


def _normal_scores(sides: Float[Array, "n dim"], num_draws: int) -> Float[Array, "n 2*dim"]:
    levels = jnp.concatenate([(sides + num_draws) / 2, jnp.abs(sides)], axis=1)
    return special.ndtri((levels + 0.5) / (num_draws + 1))


def _thinned(rows: Float[Array, "n m"], most: int) -> Float[Array, "fewer m"]:
    """The choice is random but fixed, since a stride could fall in step with a user's grid."""
    if len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
