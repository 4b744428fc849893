"""Named random streams.

Every key is a function of (a run's key, a stream, a step) and of nothing else. So measuring cannot
disturb training, a resumed run continues exactly, and the tasks can be replayed without a model.
"""

import enum

import jax
from jaxtyping import ArrayLike, Int, PRNGKeyArray


class Stream(enum.IntEnum):
    """The uses of randomness in a run. Stored runs resume by these numbers: never change one."""

    MODEL = 0
    FIRST_TASKS = 1
    TASKS = 2
    BATCHES = 3
    IN_DISTRIBUTION = 4
    OUT_OF_DISTRIBUTION = 5
    ROLLOUTS = 6
    FROZEN = 7
    SHIFTED = 8
    VALIDATION = 9
    MEMORY = 10

    def key(self, run_key: PRNGKeyArray, step: Int[ArrayLike, ""] = 0) -> PRNGKeyArray:
        """This stream's key at `step` of the run."""
        return jax.random.fold_in(jax.random.fold_in(run_key, self.value), step)
