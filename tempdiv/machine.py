"""What this process may use of its machine, known without starting JAX."""

import os
import sys


def usable_cores() -> list[int]:
    """The cores that this process may run on, which a scheduler or `taskset` may have narrowed."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
