"""The threshold of values that were measured anywhere. `tempdiv.thresholds` has the method."""

from collections.abc import Mapping, Sequence

from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.curve import Threshold as Threshold


def threshold(shares: Mapping[float, Sequence[float]], level: float = 0.5) -> Threshold:
    """Find the M from which the mean over seeds of the score, or of any measure, is above a level.

    A smooth curve is fitted to all the runs near the crossing. The interval allows for its bend
    between the trained M, and for seeds that do well or badly at every M.

    Args:
        shares: For each M, every seed's value. Values at the same place are of the same seed.
        level: What the mean must stay above.

    Returns:
        The threshold, and its 95% interval.
    """
    runs = [(size, seed, x) for size, seeds in shares.items() for seed, x in enumerate(seeds)]
    return Curve.of(runs, level).threshold
