"""The paths of some runs' predictions through one plane: what `tempdiv trajectory` measures."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv import processes
from tempdiv._common.given import as_paths
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.analysis.components import principal_components
from tempdiv.config import values
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.errors import InputError
from tempdiv.plots.development import Trajectory
from tempdiv.predictors import AbstractPredictor
from tempdiv.store import checkpoint, header
from tempdiv.store.finding import begun, no_runs
from tempdiv.training import Experiment
from tempdiv.training.measure import new_sequences, references_of

_MOST_NUMBERS = 2**17


def trajectory(
    *folders: str | os.PathLike,
    sequences: int | str | None = None,
    seed: int | str = 0,
    on_progress: OnProgress = ignore,
) -> Trajectory:
    """Follow runs through training, in one plane of their predictions.

    The plane is that of a joint principal component analysis of every kept checkpoint's
    predictions, on the same sequences of new tasks.

    Args:
        *folders: Runs that kept checkpoints, or folders of such runs.
        sequences: The number of sequences: by default 512, or fewer if they are long.
        seed: Decides those sequences.
        on_progress: Is called with the checkpoints that are done, and those in all.

    Returns:
        A `Trajectory`. Its table `points` has the columns `run`, `step`, `predictor`, `pc1` and
        `pc2`, and `explained_variance` has each component's part of the variance.

    Example:
        >>> paths = tempdiv.trajectory("runs/first", sequences=16)
        >>> list(paths.points.columns)
        ['run', 'step', 'predictor', 'pc1', 'pc2']
    """
    if not folders:
        raise InputError("There is nothing to draw: give one run's folder, or several.")
    number = None if sequences is None else values.count("--sequences", sequences, 2, 2**16)
    key = jax.random.key(values.count("--seed", seed, 0, 2**31 - 1))
    places: dict[Path, Path] = {}
    for root in as_paths(folders):
        if not (names := ["."] if header.is_series(root) else list(begun(root))):
            raise no_runs(root)
        for name in names:
            place = root.parent if root.name == "checkpoints" else root / name
            places.setdefault(place.resolve(), place)
    return _trace_paths({str(x): header.kept(x) for x in places.values()}, key, number, on_progress)


def _trace_paths(
    runs: Mapping[str, Sequence[Path]],
    key: PRNGKeyArray,
    count: int | None,
    on_progress: OnProgress,
) -> Trajectory:
    """The joint PCA of these checkpoints on `count` sequences of new tasks.

    The references are put into its plane afterwards, and do not shape it.
    """
    firsts = {name: checkpoint.load(paths[0]) for name, paths in runs.items()}
    (leader, first), total = next(iter(firsts.items())), sum(map(len, runs.values()))
    for name, run in firsts.items():
        if not eqx.tree_equal(run.experiment.posed, first.experiment.posed):
            raise InputError(
                f"{leader} and {name} cannot share inputs, since their problems, priors or sizes "
                "(D, K, V or the noise) differ: draw each by itself."
            )
    if total < 3:
        raise InputError("A plane needs three checkpoints: keep more, with --keep-checkpoints.")
    one = eqx.filter_eval_shape(_predict, first.model, new_sequences(first.experiment, key, 1))
    count = count or max(8, min(512, _MOST_NUMBERS // one.size))
    batch = new_sequences(first.experiment, key, count)

    places, rows, known, others = [], [], {}, []
    for name, path in ((name, x) for name, paths in runs.items() for x in paths):
        on_progress(len(rows), total)
        run = checkpoint.load(path)
        places.append({"run": name, "step": run.step})
        rows.append(np.ravel(_predict(run.model, batch)))
        now, tasks = run.present()
        numbers = jax.tree.leaves([now.prior, tasks, now.chances(tasks)])
        if (distribution := b"".join(np.asarray(x).tobytes() for x in numbers)) not in known:
            found = _references(now, tasks, batch)
            known[distribution] = {k: np.ravel(x) for k, x in found.items()}
        others.append(known[distribution])
    if not (np.isfinite(rows).all() and np.ptp(rows, axis=0).any()):
        raise InputError(
            "These checkpoints' predictions are all alike or not finite: check the runs."
        )

    plane = principal_components(np.array(rows))
    points = [
        place | {"predictor": name} | dict(zip(["pc1", "pc2"], plane.project(x), strict=False))
        for place, row, references in zip(places, rows, others, strict=True)
        for name, x in {"model": row, **references}.items()
    ]
    return Trajectory(pd.DataFrame(points), plane.explained_variance, first.experiment.posed.roles)


@spreading.together
def _predict(model: AbstractPredictor, batch: processes.Sequence) -> Array:
    return _in_chunks(lambda xs, ys: model.predict(xs, ys).mean(), batch)


@spreading.together
def _references(
    experiment: Experiment, tasks: Float[Array, "M dim"], batch: processes.Sequence
) -> dict[str, Array]:
    rules = references_of(experiment, tasks)
    return {name: _in_chunks(jax.vmap(rule), batch) for name, rule in rules.items()}


def _in_chunks(predict: Callable[[Any, Any], Array], batch: processes.Sequence) -> Array:
    def chunk(indices: Int[Array, " n"]) -> Array:
        return predict(batch.xs[indices], batch.ys[indices])

    count, length = batch.xs.shape[:2]
    return spreading.gather(chunk, count, tuning().evaluation_examples // length)
