"""A sweep of experiments that are made from parts, and so have no settings for a worker."""

import os
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from tempdiv._common.given import as_path
from tempdiv.errors import InputError
from tempdiv.runs.driver import run
from tempdiv.tables.reading import results
from tempdiv.training import Experiment


def run_experiments(
    experiments: Mapping[str, Experiment],
    out: str | os.PathLike,
    *,
    seeds: int = 1,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    **settings: Any,
) -> pd.DataFrame:
    """Train or resume several experiments that are made from parts.

    They run in this process, one after another, each on all devices.

    Args:
        experiments: Each under the name of its folder.
        out: They go to `out/NAME/seed-N`.
        seeds: The number of seeds of each.
        on_metrics: Is called with each new row of metrics, and its `run` and `seed`.
        **settings: Those that `run` takes beside an experiment.

    Returns:
        The `results` of the folder `out`.

    Example:
        >>> brief = tempdiv.experiment("small-urn", num_steps=10)
        >>> tempdiv.run_experiments({"brief": brief}, "runs/parts")["run"].tolist()
        ['brief/seed-0']
    """
    for name in experiments:
        if not isinstance(name, str) or name in ("", "..") or PurePath(name).name != name:
            raise InputError(f"The experiment {name!r} cannot name a folder: use text with no /.")
    for name, experiment in experiments.items():

        def report(row: dict[str, Any], name: str = name) -> None:
            on_metrics(row | {"run": f"{name}/seed-{row['seed']}"})

        run(experiment, as_path(out) / name, seeds=seeds, on_metrics=report, **settings)
    return results(out)
