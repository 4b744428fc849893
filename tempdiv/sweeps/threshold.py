"""`tempdiv.threshold`: from what a user asks to the search that answers it."""

import os
import re
from typing import Any

import pandas as pd

from tempdiv._common.given import as_path
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.config import Config
from tempdiv.config.naming import folder_name
from tempdiv.config.precedence import preset_name
from tempdiv.errors import InputError
from tempdiv.store.configuring import configure
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps import search
from tempdiv.sweeps.grid import read_grid, simplified
from tempdiv.sweeps.questions import Question, setting_named
from tempdiv.tables.choosing import Choice


def threshold(
    source: str | os.PathLike | None = None,
    *,
    over: str = "M",
    by: str = "score",
    within: float = 1.5,
    max_runs: int = 40,
    versus: Choice = None,
    out: str | os.PathLike = "runs/thresholds",
    workers: int | None = None,
    pack: int | None = None,
    same_version: bool = False,
    on_progress: OnProgress = ignore,
    **settings: Any,
) -> pd.DataFrame:
    """Find the M from which a model generalises, by training where that tells the most.

    It reuses the runs that are in `out`, and a second call goes on where the first stopped.

    Args:
        source: A sweep file, each of whose cells is a configuration. It has no list of `over`.
        over: The setting to search in the place of M, such as "R", "gamma" or "num_steps". The
            score may rise or fall with it.
        by: The measure that must pass its level: "score", "skill" or "share".
        within: Stop once the ends of the 95% interval are within this factor of each other.
        max_runs: Or else stop at this many runs, for each threshold.
        versus: Settings to change for a control, such as `{"R": 1}`, whose threshold is found too.
        out: The sweep's folder. The figure and the table go to `figures` within it.
        workers: The most worker processes. By default, one for each GPU or core.
        pack: The most runs of one shape to train as one program.
        same_version: Declares that edits to the runs' plugins or first files alter no result.
        on_progress: Is called with the steps that are done, and the steps planned so far.
        **settings: Without a file, the `preset` and any changes to it. The search starts at
            its value of `over`.

    Returns:
        A table with a row for each `configuration`. It has its `settings`, its `threshold` from
        `low` to `high`, and its number of `runs`. `finding` is "narrow" or "wide" where there is a
        threshold, and `reason` says why the search ended. `ratio`, from `ratio_low` to
        `ratio_high`, is to the threshold of its `control`, which by default is the first.

    Example:
        >>> table = tempdiv.threshold(R=100, versus={"R": 1}, max_runs=8, out="runs/grid")
        >>> table["configuration"].tolist()
        ['stationary', 'R = 100']
    """
    if source is not None and settings:
        raise InputError(f"{min(settings)} does not apply with a sweep file: put it in {source}.")
    preset = settings.pop("preset", None)
    if source is None:
        sweep = of_one(preset, configure(preset, **settings), over)
    else:
        sweep = read_grid(as_path(source), known_figures=())
    question = Question.of(sweep, over, by, within, max_runs, versus)
    machine = search.Machine(workers, pack)
    root = as_path(out)
    if same_version:
        search.declare_same(question, root)
    search.search_here(question, root, machine, on_progress)
    table, _ = search.answer(question, root)
    return table


def of_one(preset: str | None, config: Config, over: str) -> Sweep:
    """The sweep of one configuration. It has its folders' name, without M if that is searched."""
    preset, config = preset_name(preset), simplified(config)
    name = cell = folder_name(preset, config)
    if setting_named(over) == "task_diversity":
        name = re.sub("_M[^_]+", "", cell, count=1)
    return Sweep(name=name, preset=preset, runs={cell: config})
