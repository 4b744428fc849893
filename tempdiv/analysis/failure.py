"""Whether a run's training has failed. A folder's state depends on it, so this starts no JAX."""

from collections.abc import Mapping
from typing import Any


def has_failed(metrics: Mapping[str, Any]) -> bool:
    """Whether the error is 100 times the worst reference's or, with no reference, over 10⁶."""
    others = [x for name, x in metrics.items() if name.startswith("id_mse_") and x]
    error = metrics.get("id_mse", 0)
    return error is None or not error <= 100 * max(others, default=1e4)
