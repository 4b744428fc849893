"""From folders to the paths of their runs."""

import os
from collections.abc import Callable
from pathlib import Path

import jax

from tempdiv.config.values import count
from tempdiv.errors import InputError
from tempdiv.measure.trajectory import Trajectory, trace_paths
from tempdiv.store import header
from tempdiv.sweeps.folder import find_runs


def trajectory(
    *folders: str | os.PathLike,
    sequences: int | str | None = None,
    seed: int | str = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Trajectory:
    """The joint PCA of the predictions of every kept checkpoint of the runs in these folders.

    They all see the same `sequences` of new tasks: 512, or fewer if those are long.
    """
    if not folders:
        raise InputError("There is nothing to draw: give one run's folder, or several.")
    number = None if sequences is None else count("--sequences", sequences, 2, 2**16)
    key, places = jax.random.key(count("--seed", seed, 0, 2**31 - 1)), {}
    for root in map(Path, folders):
        for name in ["."] if header.is_series(root) else find_runs(root):
            place = root.parent if root.name == "checkpoints" else root / name
            places.setdefault(place.resolve(), place)
    return trace_paths({str(x): header.kept(x) for x in places.values()}, key, number, on_progress)
