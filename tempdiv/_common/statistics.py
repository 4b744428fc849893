"""Student's interval, which every mean over seeds has."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

CONFIDENCE = 0.95


def margin(values: Float[np.ndarray, " n"]) -> float:
    """Half of the 95% interval for the mean of independent values. It is NaN for fewer than two."""
    if len(values) < 2:
        return math.nan
    return float(student_factor(len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values)))


def jackknife_margin(without_each_seed: Sequence[float]) -> float:
    """Half of the 95% interval of an estimate, from its values with each seed left out in turn."""
    return (len(without_each_seed) - 1) * margin(np.array(without_each_seed))


def student_factor(degrees_of_freedom: int) -> float:
    """The number of standard errors in half of a 95% interval."""
    from scipy import special  # Importing it would slow the start of every command.

    return float(special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
