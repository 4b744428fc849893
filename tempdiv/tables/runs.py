"""A folder of runs as tidy tables."""

import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tempdiv import analysis
from tempdiv.config import Config, phases
from tempdiv.config.general import CHANGEABLE
from tempdiv.errors import InputError
from tempdiv.problems import Roles
from tempdiv.runs.folder import RunFolder, Status
from tempdiv.runs.parts import Parts, Recipe, is_closure
from tempdiv.sweeps.folder import find_runs, registered
from tempdiv.tables.families import best_rates, cells, doubts, training

_SHIPPED = ["experiment", *(name for name in Config.model_fields if name not in CHANGEABLE)]
_SHIPPED.append("continues")
_SEED = r"(?:^|[/_])seed-?\d+(?=/|$)|/ckpt\.eqx$"


def results(root: str | os.PathLike) -> pd.DataFrame:
    """A row per run: `run` (its folder), its settings, `state`, `step` and final metrics.

    An unfinished or damaged run has no metrics. `memorising` and `generalising` name the
    problem's two references, and `reading` is a reference's name, "between" or "neither". `flag`
    marks a seed that left its siblings' path, with "spike" or "drift", and `converged` is False for
    every seed of a configuration in which most are like neither reference. `chosen` is False where
    a sweep with `best_of` found a better learning rate. `window` is the memory's, where
    `memory_fitted`.
    """
    rows, curves, runs = [], {}, find_runs(root)
    without_skill = []
    for name, config in runs.items():
        folder = RunFolder(Path(root, name))
        status = folder.status()
        if status.state == "damaged":
            logging.getLogger("tempdiv").warning(f"{name} is damaged: {status.message}")
        row = {"run": name, **settings(config), "state": status.state, "step": status.step}
        row |= {"reading": None, "flag": None, "validation_loss": math.nan}
        row |= {"window": math.nan, "memory_fitted": False, **_roles(folder, status)}
        if status.state == "done" and config and (measured := folder.rows()):
            dim = folder.references().get("dim", row["task_dim"])
            roles = Roles(row["memorising"], row["generalising"])
            row |= measured[-1] | {"reading": analysis.reading(measured[-1], dim, roles)}
            if f"ood_delta_{roles.generalising}" in row and "ood_skill" not in row:
                without_skill.append(folder.path)
            once = folder.final()
            row["validation_loss"] = once.get("validation_loss")
            if "memory" in once:
                row |= {"window": once["memory"]["window"] or math.nan, "memory_fitted": True}
            if math.isfinite(row["task_diversity"]):
                known = {name: x for name, x in measured[-1].items() if x is not None}
                row |= analysis.generalisation_gap(defaultdict(lambda: math.nan, known))
            curves[name] = pd.Series({x["step"]: x.get("id_mse") for x in measured}, dtype=float)
        rows.append(row)
    if without_skill:
        logging.getLogger("tempdiv").warning(
            f"{len(without_skill)} of the {len(rows)} runs in {root} were measured by a release "
            "that had no skill. They count towards no skill_threshold, and their readings rest on "
            f"the share alone. `tempdiv eval {without_skill[0]}` gives that run's skill."
        )
    kinds = {"flag": object, "validation_loss": float}
    # A copy joins the columns' blocks, of which pandas warns when there are a hundred.
    table = settings_first(rows, runs.values(), "state").astype(kinds).copy()

    table["chosen"] = table["converged"] = True
    for sweep in (x for x in registered(Path(root)) if x.best_of):
        own = table[table["run"].isin(list(sweep.runs))]
        table.loc[own.index.difference(best_rates(own).index), "chosen"] = False
    for seeds in cells(table[table["run"].isin(list(curves))]):
        is_lost = doubts(seeds) == "neither"
        table.loc[seeds.index, "converged"] = bool(is_lost.mean() <= 0.5)
        losses = pd.concat([curves[name] for name in seeds["run"]], axis=1).sort_index().dropna()
        if len(seeds) >= 3 and len(losses):
            table.loc[seeds.index[analysis.drifts(losses.to_numpy().T)], "flag"] = "drift"
            table.loc[seeds.index[analysis.spikes(losses.to_numpy().T)], "flag"] = "spike"
    return table.sort_values([*training(table), "seed"], ignore_index=True)


def histories(root: str | os.PathLike) -> pd.DataFrame:
    """A row per measurement of each undamaged run, finished or not, with the run's settings."""
    rows, runs = [], find_runs(root)
    for name, config in runs.items():
        folder = RunFolder(Path(root, name))
        if (status := folder.status()).state != "damaged":
            shared = {"run": name, **settings(config), **_roles(folder, status)}
            rows += [shared | row for row in folder.rows()]
    return settings_first(rows, runs.values(), "step")


def final(folder: RunFolder) -> dict[str, Any]:
    """What a run measured at its end, or nothing if that is damaged, which `results` reports."""
    try:
        return folder.final()
    except InputError:
        return {}


def settings(config: Recipe | None) -> dict[str, Any]:
    """A configuration as the columns of a table. Only one made from parts has an `experiment`."""
    values: dict[str, Any] = dict.fromkeys(_SHIPPED)
    if config is None:
        return values
    if isinstance(config, Parts):
        values |= {path: x for path, x in config.parts.items() if not is_closure(path)}
        values |= {"experiment": config.name, "seed": config.seed}
        return values | {"task_diversity": values["task_diversity"] or math.inf}
    values |= {name: x for name, x in config if name not in CHANGEABLE}
    values["phase"] = config.phase and phases.in_words(config.phase)
    values["extended_from"] = config.extended_from and ", ".join(map(str, config.extended_from))
    # Runs that go on from sibling seeds are seeds of one configuration.
    values["continues"] = config.init_from and re.sub(_SEED, "", config.init_from)
    return values | {"task_diversity": config.num_tasks or math.inf}


def settings_first(rows: list[dict], configs: Iterable[Recipe | None], then: str) -> pd.DataFrame:
    """A table whose columns are `run`, every setting of any of `configs`, `then`, and the rest."""
    first = ["run", *(name for x in configs for name in settings(x)), then]
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*first, *table]))).copy()


def _roles(folder: RunFolder, status: Status) -> dict[str, str | None]:
    if status.state == "damaged" or not folder.metrics.exists():
        return dict.fromkeys(Roles._fields)
    return Roles(*folder.references().get("roles", ()))._asdict()
