"""Whether a task set could have come from a prior, of which only samples are needed.

Each coordinate of a task is ranked among those of the prior's draws, and gets two normal scores:
one for its side of the median, and one for its distance from it. For M independent tasks from the
prior, M times the squared length of the mean scores is a sum of χ² variables, whose tail Laurent
and Massart (2000) bound.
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
_MOST_EVIDENCE = 32
# Of larger sets and tasks, only this many rows and coordinates are looked at.
_MOST_ROWS, _MOST_COORDINATES = 512, 16


def misfit(tasks: Float[Array, " M *task"], draws: Float[Array, " N *task"]) -> Float[Array, ""]:
    """How unlike the prior's `draws` the `tasks` are, as a multiple of what chance explains."""
    evidence = min(len(tasks), _MOST_EVIDENCE)
    tasks, draws = (_thinned(x.reshape(len(x), -1).T, _MOST_COORDINATES).T for x in (tasks, draws))
    usual, own = _scores(draws, draws), _scores(_thinned(tasks, _MOST_ROWS), draws)
    centre = usual.mean(axis=0, keepdims=True)
    covariance = jnp.dot((usual - centre).T, usual - centre, precision="highest") / len(draws)
    largest_eigenvalue = jnp.abs(covariance).sum(axis=1).max()  # At most, by Gershgorin.
    bound = jnp.trace(covariance) + 2 * jnp.sqrt(_SURPRISE * jnp.sum(covariance**2))
    bound += 2 * _SURPRISE * largest_eigenvalue
    variance = 1 / evidence + 1 / len(draws)
    return jnp.sum((own - centre).mean(axis=0) ** 2) / variance / jnp.maximum(bound, 1)


def _scores(values: Float[Array, "n dim"], draws: Float[Array, "N dim"]) -> Float[Array, "n 2*dim"]:
    """Ties take the middle rank."""
    sides = jnp.sign(values[:, None] - draws[None]).sum(axis=1)
    levels = jnp.concatenate([(sides + len(draws)) / 2, jnp.abs(sides)], axis=1)
    return special.ndtri((levels + 0.5) / (len(draws) + 1))


def _thinned(rows: Float[Array, "n m"], most: int) -> Float[Array, "fewer m"]:
    """The choice is random but fixed, since a stride could fall in step with a user's grid."""
    if len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
