"""Seeds that leave their siblings' path (Effiezal Aswadi et al. 2026, Appendix D).

Each function takes the losses of three or more seeds of one configuration at the same steps, and
compares a seed with the median of the others. Give it only the second half of training, since
before that seeds learn at different times.
"""

import numpy as np
from jaxtyping import Bool, Float

SPIKE = 2.0
"""A spike multiplies a seed's usual ratio to its siblings by at least this."""
DRIFT = 1.25
"""A drift multiplies that ratio by at least this, for the last tenth of training."""
# Either must also be this many robust standard deviations: under fast drift all seeds are noisy.
_DEVIATIONS = 5


def spikes(losses: Float[np.ndarray, "seeds steps"]) -> Bool[np.ndarray, " seeds"]:
    """Whether each seed's loss jumps at some evaluation, beside its siblings'."""
    excess, noise = _excess(losses)
    jumps = np.diff(excess, axis=1).max(axis=1, initial=0)
    return (jumps > max(np.log(SPIKE), _DEVIATIONS * noise)) & (excess.max(axis=1) > np.log(SPIKE))


def drifts(losses: Float[np.ndarray, "seeds steps"]) -> Bool[np.ndarray, " seeds"]:
    """Whether each seed's loss ends above its siblings', and above where it was."""
    excess, noise = _excess(losses)
    span = max(1, excess.shape[1] // 5)
    before, after = np.median(excess[:, :span], axis=1), np.median(excess[:, -span:], axis=1)
    return np.minimum(after, after - before) > max(np.log(DRIFT), _DEVIATIONS * noise / span**0.5)


def _excess(losses: Float[np.ndarray, "seeds steps"]) -> tuple[np.ndarray, float]:
    """Each seed's log ratio to its siblings, and the usual size of a change in that."""
    logs = np.log(losses)
    excess = np.array([x - np.median(np.delete(logs, i, 0), axis=0) for i, x in enumerate(logs)])
    changes = np.abs(np.diff(excess, axis=1))
    return excess, 1.4826 * float(np.median(changes)) if changes.size else 0.0
