"""Reading folders into `Runs`, and the tidy tables that users get of them."""

import dataclasses
import logging
import math
import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tempdiv import analysis
from tempdiv._common.given import as_list, as_paths
from tempdiv.analysis.measures import with_own_aside
from tempdiv.analysis.verdict import LATE, judge
from tempdiv.errors import InputError
from tempdiv.problems import Roles
from tempdiv.store import versions
from tempdiv.store.finding import find_runs
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.record import Record
from tempdiv.store.sweeps import registered
from tempdiv.tables import screening
from tempdiv.tables.choosing import Choice, chosen
from tempdiv.tables.runs import INCIDENTAL, Runs, with_measures
from tempdiv.tables.screening import Names
from tempdiv.tables.settings import columns_of, drift_in_words
from tempdiv.tables.words import is_absent

Folder = str | os.PathLike

ROWS_FOR_FIGURES = 2**18
"""The `most_rows` for drawing. More would fill a laptop's memory, and show nothing more."""
_FEWEST_ROWS = 256

# Beside the settings, the columns of the tables and of the figures that are no metrics.
_OWN_COLUMNS = [
    *["state", "reading", "flag", "validation_loss", "window", "memory_fitted", *Roles._fields],
    *["chosen", "converged", "same_seed_as", "diverged", "generalisation_gap", "excluded"],
    *["folder", "drift", "share", "threshold", "level", "series", "doubt", "shift", "has_failed"],
    "score",
]
_warn = logging.getLogger("tempdiv").warning


def read(
    folders: Sequence[Folder],
    exclude: Names = (),
    where: Choice = None,
    most_rows: float = 0,
) -> Runs:
    """The runs at or below these folders, each once. With several, each is named by its path.

    A run is judged beside all its siblings, whichever of them `where` chooses. Their rows of
    metrics are kept as `measured`, evenly thinned to about `most_rows` in all.
    """
    listed, searches = _listed(as_paths(folders))
    is_excluded = screening.excluded(listed, exclude)
    # Siblings differ in the seed, or in the learning rate that a sweep chooses among.
    siblings = chosen(listed, where, ignoring=[*INCIDENTAL, "learning_rate", "state"])
    taken = {*_OWN_COLUMNS, *listed.table} - {"run", "step"}
    rows_each = most_rows and max(most_rows / len(siblings), _FEWEST_ROWS)
    outcomes = {
        settings["run"]: _outcome(listed, settings, taken, rows_each)
        for settings in siblings.table.to_dict("records")
    }

    found = pd.DataFrame([x.columns for x in outcomes.values()], siblings.table.index)
    table = siblings.table.join(found)
    table = with_measures(table.astype({"flag": object, "score": float, "validation_loss": float}))
    runs = siblings.holding(table.assign(doubt=screening.doubts(table)))
    runs = screening.with_flags(
        runs, searches, {name: x.late_errors for name, x in outcomes.items()}
    )
    if "flagged" in (str(name).lower() for name in as_list(exclude)):
        is_excluded |= runs["flag"].notna().reindex(is_excluded.index, fill_value=False)
    runs = chosen(runs, where)

    kept = [outcomes[name] for name in runs["run"]]
    if thinned := sum(outcome.is_thinned for outcome in kept):
        _warn(
            f"{thinned} of the {len(runs)} runs have too many evaluations to draw, so curves over "
            "the steps use evenly spaced ones. --where chooses fewer runs, and tempdiv.histories "
            "gives every row."
        )
    histories = [outcome.history for outcome in kept if len(outcome.history)]
    measured = pd.concat(histories or [pd.DataFrame(columns=["run", "step"])], ignore_index=True)
    return dataclasses.replace(runs, measured=measured).assign(
        same_seed_as=runs["run"].map(runs.repeats().get), excluded=is_excluded
    )


def _listed(folders: list[Path]) -> tuple[Runs, list[list[str]]]:
    """The runs with their settings alone; and the names of the runs of each `best_of` sweep."""
    if not folders:
        raise InputError("There is nothing to draw: give one folder of runs, or several.")
    root = folders[0] if len(folders) == 1 else Path()
    records, sources, searches = _find(root, folders)
    version_of = versions.names(root / name for name in records)
    settings = [
        columns_of(record) | {"code_version": version_of.get(root / name)}
        for name, record in records.items()
    ]
    table = pd.DataFrame(settings)
    telling = tuple(name for name in table.columns if name not in INCIDENTAL)
    table.insert(0, "run", list(records))
    table.insert(1, "folder", list(sources.values()))
    table = _with_one_spelling(table.assign(drift=list(map(drift_in_words, settings))), root)
    table = table.sort_values([*telling, "seed"], ignore_index=True)
    return Runs(root, table, telling, records), searches


def _with_one_spelling(table: pd.DataFrame, root: Path) -> pd.DataFrame:
    """Runs that began from the same file name it alike, however their paths were typed."""
    given = table.dropna(subset="tasks")
    contents = [versions.first_tasks(RunFolder(root / name)) for name in given["run"]]
    known = pd.Series(contents, given.index, object).fillna(given["tasks"])
    identities = {"tasks": known}
    for name in ("init_from", "continues"):
        identities[name] = table[name].dropna().map(os.path.realpath)
    for name, identity in identities.items():
        if len(identity):
            table[name] = table[name].groupby(identity).transform("first")
    return table


def _find(
    root: Path, folders: Sequence[Path]
) -> tuple[dict[str, Record | None], dict[str, str], list[list[str]]]:
    """Each run's record, and which of `folders` has it; and the runs of each `best_of` sweep."""
    records, sources, searches, seen = {}, {}, [], set()
    for folder in folders:
        within = Path() if folder == root else folder
        places = set()
        for run, record in find_runs(folder).items():
            places.add(place := (folder / run).resolve())
            if place not in seen:
                name = (within / run).as_posix()
                records[name], sources[name] = record, folder.as_posix()
        seen |= places
        for sweep in registered(folder):
            if sweep.best_of:
                searches.append([(within / run).as_posix() for run in sweep.runs])
    return records, sources, searches


class _Outcome(NamedTuple):
    """How a run went: its `columns` of the table, and its `history` of metrics.

    Its `late_errors` are its `id_mse` by step, over the second half of training.
    """

    columns: dict[str, Any]
    history: pd.DataFrame
    is_thinned: bool
    late_errors: pd.Series


def _outcome(runs: Runs, settings: dict[Any, Any], taken: set[Any], most_rows: float) -> _Outcome:
    name = settings["run"]
    folder, record = RunFolder(runs.root / name), runs.records[name]
    status, rows, late, errors = folder.status(), [], [], {}
    if status.state != "damaged":
        try:
            rows = folder.lines().spaced(most_rows) if most_rows else []
            if status.state == "done":
                late = folder.lines().after((1 - LATE) * status.step)
                errors = folder.lines().column("id_mse", after=status.step / 2)
        except InputError as error:
            status, rows = Status("damaged", status.step, message=str(error)), []
    if status.state == "damaged":
        _warn(f"{name} is damaged: {status.message}")
    if own_metrics := record and record.given().get("metrics"):
        rows, late = ([with_own_aside(row, own_metrics) for row in x] for x in (rows, late))
    is_readable = status.state != "damaged" and folder.metrics.exists()
    roles = Roles(*folder.references().get("roles", ())) if is_readable else None

    def renamed(metric: str) -> str:
        """A user's metric may have any name, and must not take the place of another column."""
        return f"metric_{metric}" if metric in taken else metric

    columns = {"state": status.state, "step": status.step, "score": math.nan}
    columns |= {"reading": None, "flag": None}
    columns |= {"validation_loss": math.nan, "window": math.nan, "memory_fitted": False}
    columns |= roles._asdict() if roles else dict.fromkeys(Roles._fields)
    columns["has_failed"] = status.state in ("diverged", "failed", "damaged")
    if status.state == "done" and roles and record:
        late = late or [folder.lines().last()]  # A run that trains nothing ends at step 0.
        columns |= {renamed(metric): value for metric, value in late[-1].items()}
        columns |= _findings(folder, settings, roles, late)

    history = pd.DataFrame(rows).rename(columns=renamed)
    history = history.astype(dict.fromkeys(history.columns[history.isna().all()], float))
    history.insert(0, "run", name)
    is_thinned = bool(rows) and len(rows) < len(folder.lines())
    return _Outcome(columns, history, is_thinned, pd.Series(errors, dtype=float))


def _findings(
    folder: RunFolder, settings: dict[str, Any], roles: Roles, rows: list[dict[str, Any]]
) -> dict[str, Any]:
    """What follows from a finished run's last `rows` of metrics, and from its final report."""
    usual_dim = 1 if is_absent(settings["task_dim"]) else settings["task_dim"]
    once = folder.final()
    judgement = judge(rows, folder.references().get("dim", usual_dim), roles)
    findings = {
        "score": judgement.score,
        "reading": judgement.reading,
        "validation_loss": once.get("validation_loss"),
    }
    if "memory" in once:
        findings |= {"window": once["memory"]["window"] or math.nan, "memory_fitted": True}
    if math.isfinite(settings["task_diversity"]):
        known = {name: value for name, value in rows[-1].items() if value is not None}
        findings |= analysis.generalisation_gap(defaultdict(lambda: math.nan, known))
    return findings


def audited(runs: Runs) -> Runs:
    """Warn of the runs that some means must leave out."""
    if repeated := runs.table.dropna(subset="same_seed_as").to_dict("records"):
        _warn(
            f"{repeated[0]['run']} has the settings and the seed of {repeated[0]['same_seed_as']}, "
            f"so only that one counts in means and thresholds. In all, {len(repeated)} of the "
            f"{len(runs)} runs repeat a seed."
        )
    if failed := runs.where(runs["state"].isin(["diverged", "failed"]), excluded=False):
        _warn(
            f"{len(failed)} of the {len(runs)} runs diverged or failed, such as "
            f"{failed['run'].iloc[0]}. Means and thresholds are of the others."
        )
    if without_skill := runs.where(screening.lacks_skill(runs)):
        _warn(
            f"{len(without_skill)} of the {len(runs)} runs have no skill, as when an earlier "
            "release measured them. They have no score, and count towards share_threshold alone. "
            "To measure one again: "
            f"tempdiv eval {shlex.quote(str(runs.root / without_skill['run'].iloc[0]))}"
        )
    if off_prior := runs.where(screening.is_off_prior(runs)):
        _warn(
            f"The training tasks of {off_prior['run'].iloc[0]} are plainly not from its prior, so "
            "it has no verdict, and its curve over M has no threshold. That is so of "
            f"{len(off_prior)} of the {len(runs)} runs."
        )
    return runs


def results(root: str | os.PathLike) -> pd.DataFrame:
    """A table of the runs at or below the folder `root`, with a row for each.

    It has these columns, in this order. An unfinished or damaged run has no metrics.

    - `run`, its folder within `root`, and its settings. M is the one in force at the end, and a
      neutral value, such as R = 1, is written as its absence. If only its phases drift, its
      `nonstat` is "in phases". `experiment` is the name of a run that was made from parts, and
      `continues` is the configuration that it went on from, without the seed.
    - `code_version`: where the runs used several versions of a plugin or a file, this one's.
    - `drift`, the kind of drift and its rate, in words.
    - `state`: done, running, stopped, pending, failed, diverged or damaged.
    - `step`, the last that it has saved.
    - `score`, the mean over its evaluations in the last quarter of training.
    - `reading`: the name of the reference that it is like, "between" or "neither".
    - `flag`: "spike" or "drift", for a seed that left its siblings' path.
    - `window`, the memory's, where `memory_fitted`.
    - `memorising` and `generalising`, the names of its problem's two references.
    - `has_failed`: whether it diverged, met an error, or is damaged.
    - Its final metrics. One with the name of another column is renamed `metric_NAME`.
    - `share` and `skill`, those of the final model on new tasks, in any problem.
    - `chosen`: False where a sweep with `best_of` found a better learning rate.
    - `converged`: False for every seed of a configuration in which most are like neither reference,
      or ignore order. Figures of the loss mark those with ×.
    - `same_seed_as`: for a run with the settings and the seed of another, that one. Leave such
      rows out of any mean, as tempdiv's own tables and figures do.

    The file results.csv also has `excluded`, which says whether `plot --exclude` left a run out.

    Args:
        root: The folder of a run, of a sweep, or of several of either.

    Returns:
        That table.

    Example:
        >>> table = tempdiv.results("runs/first")
        >>> table[["task_diversity", "state"]].to_dict("records")
        [{'task_diversity': 8, 'state': 'done'}]
    """
    return audited(read([root])).table.drop(columns=["folder", "doubt", "excluded"])


def histories(root: str | os.PathLike) -> pd.DataFrame:
    """Gather the metrics of every run in a folder, over the course of training.

    Args:
        root: The folder of a run, of a sweep, or of several of either.

    Returns:
        A table with a row for each measured step of each undamaged run, finished or not. Its
        columns are `run`, the run's settings, `drift`, `memorising` and `generalising`, which name
        the two references, `step`, `train_loss`, each metric, `share`, `skill`, and the
        `score` of that one evaluation.

    Example:
        >>> curves = tempdiv.histories("runs/first")
        >>> {"step", "ood_skill", "task_diversity"} <= set(curves)
        True
    """
    return read([root], most_rows=math.inf).histories().drop(columns="folder")


def shifts(root: str | os.PathLike) -> pd.DataFrame:
    """Gather the errors on shifted tasks of every finished run in a folder that had a `shift`.

    Args:
        root: The folder of a run, of a sweep, or of several of either.

    Returns:
        A table with a row for each `run`, `shift`, `predictor` and `position`. The predictor is
        "model" or a reference. `mse` is against the noise-free targets, and `raw_mse` against the
        labels.

    Example:
        >>> list(tempdiv.shifts("runs/first"))
        ['run', 'shift', 'predictor', 'position', 'mse', 'raw_mse']
    """
    return shifted_errors(read([root]))


def shifted_errors(runs: Runs) -> pd.DataFrame:
    """The table of `shifts`."""
    parts = []
    for name in runs["run"]:
        for report in final(RunFolder(runs.root / name)).get("shifts", []):
            for predictor, errors in {"model": report, **report["references"]}.items():
                shared = {"run": name, "shift": report["shift"], "predictor": predictor}
                part = pd.DataFrame(shared | errors["by_position"])
                parts.append(part.assign(position=part.index + 1))
    columns = ["run", "shift", "predictor", "position", "mse", "raw_mse"]
    table = pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
    return table.astype({"mse": float, "raw_mse": float})


def final(folder: RunFolder) -> dict[str, Any]:
    """What a run measured at its end, or nothing if that is damaged, which `read` reports."""
    try:
        return folder.final()
    except InputError:
        return {}
