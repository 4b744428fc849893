"""A sweep of experiments that are made from parts, and so have no settings for a worker."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

import tempdiv
from tempdiv.errors import InputError
from tempdiv.runs.driver import run
from tempdiv.training import Experiment


def run_experiments(
    experiments: Mapping[str, Experiment],
    out: str | os.PathLike,
    *,
    seeds: int = 1,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    **settings: Any,
) -> pd.DataFrame:
    """Train or resume each experiment in `out/NAME/seed-N`, and return the folder's `results`.

    They run in this process, one after another, each on all devices. `on_metrics` also gets each
    row's `run`. `settings` go to `run`.
    """
    for name in experiments:
        if not isinstance(name, str) or name in ("", "..") or PurePath(name).name != name:
            raise InputError(f"The experiment {name!r} cannot name a folder: use text with no /.")
    for name, experiment in experiments.items():

        def report(row: dict[str, Any], name: str = name) -> None:
            on_metrics(row | {"run": f"{name}/seed-{row['seed']}"})

        run(experiment, Path(out, name), seeds=seeds, on_metrics=report, **settings)
    return tempdiv.results(out)
