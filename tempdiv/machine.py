"""What this process may use of its machine, known without starting JAX."""

import os
import subprocess
import sys


def usable_cores() -> list[int]:
    """The cores that this process may run on, which a scheduler or `taskset` may have narrowed."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def accelerators() -> tuple[str, int]:
    """JAX's platform and device count, asked of another process so that this one claims no GPU."""
    code = "import jax; print(jax.default_backend(), jax.local_device_count())"
    answer = subprocess.run(
        [sys.executable, "-Pc", code], stdout=subprocess.PIPE, text=True, check=True
    )
    platform, count = answer.stdout.split()[-2:]
    return platform, int(count)
