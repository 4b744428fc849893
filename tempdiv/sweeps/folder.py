"""A sweep's folder: ordinary run folders, and under `sweeps/` the list of each sweep's runs."""

import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from tempdiv.config import Config
from tempdiv.config.naming import name_in
from tempdiv.errors import InputError
from tempdiv.store import sweeps, versions
from tempdiv.store.files import folders_below
from tempdiv.store.finding import find_runs, record_in
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps import cluster

_ALONG_THE_WAY = ["eval_period", "pmc_period", "pmc_window", "metrics", "keep_checkpoints"]
_warn = logging.getLogger("tempdiv").warning


def located(sweep: Sweep, root: Path) -> Sweep:
    """The sweep, with each cell under the name that its folder already has in `root`, if any."""
    runs = {}
    for name, config in sweep.runs.items():
        cell, slash, seed = name.partition("/")
        runs[name_in(root, cell, config) + slash + seed] = config
    return sweep.model_copy(update={"runs": runs})


def register(sweep: Sweep, root: Path) -> None:
    """List the sweep's runs, so that those not yet begun show as pending."""
    check_versions(sweep, root)
    _warn_if_too_late(sweep, root)
    sweeps.write(sweep, root)


def check_versions(sweep: Sweep, root: Path) -> None:
    """Refuse the whole sweep if a plugin or a first file has changed since one of its runs."""
    for name, config in sweep.runs.items():
        versions.check(RunFolder(root / name), config)


def declare_same_versions(sweep: Sweep, root: Path) -> None:
    for name, config in sweep.runs.items():
        versions.declare_same(RunFolder(root / name), config)


def _warn_if_too_late(sweep: Sweep, root: Path) -> None:
    """A run that has finished cannot take other measurements along the way."""
    late = {name: _too_late_for(RunFolder(root / name), x) for name, x in sweep.runs.items()}
    if names := [name for name, settings in late.items() if settings]:
        _warn(
            f"{root / names[0]} has finished with another {', '.join(late[names[0]])}, and is left "
            f"as it is. That is so of {len(names)} of the {len(late)} runs. Delete one to train it "
            "again."
        )


def _too_late_for(folder: RunFolder, config: Config) -> list[str]:
    stored = record_in(folder)
    if not (stored and stored.config) or folder.recorded_status().state != "done":
        return []
    asked = [name for name in _ALONG_THE_WAY if getattr(config, name) not in (None, 0)]
    return [name for name in asked if getattr(config, name) != getattr(stored, name)]


def statuses(root: str | os.PathLike) -> dict[str, Status]:
    """Where each run at or below `root` stands: what `tempdiv status` shows.

    A run that has not begun, though its Slurm job has left the queue, has failed.
    """
    # The queue is asked first. Asked later, it could have lost a job that finished meanwhile.
    ended = {
        folder / run: (job, cluster.record_of(folder).parent)
        for folder in folders_below(Path(root))
        for run, job in cluster.ended_jobs(folder).items()
    }
    by_run = {name: RunFolder(Path(root, name)).status() for name in find_runs(root)}
    for name, status in by_run.items():
        if status.state == "pending" and Path(root, name) in ended:
            job, logs = ended[Path(root, name)]
            cause = f"its job {job} ended or was cancelled before it began. Any log is in {logs}."
            by_run[name] = Status("failed", message=cause)
    return by_run


def unfinished(sweep: Sweep, root: Path) -> dict[str, Config]:
    """The runs with work left to do. One that diverged would only diverge again."""
    return {
        name: config
        for name, config in sweep.runs.items()
        if has_work(RunFolder(root / name), config)
    }


def packs_left(packs: Iterable[list[str]], wanted: Collection[str], root: Path) -> list[list[str]]:
    """Those with a `wanted` run, less the runs that would only be computed again.

    A run that has ended keeps its slot only if it began in one pack with a wanted run, which then
    resumes bit for bit.
    """
    left = []
    for pack in packs:
        if not any(name in wanted for name in pack):
            continue
        earlier = {name: _packs_of(RunFolder(root / name)) for name in pack}
        resumed = set().union(*(earlier[name] for name in pack if name in wanted))
        left.append([name for name in pack if name in wanted or earlier[name] & resumed])
    return left


def _packs_of(folder: RunFolder) -> set[str]:
    try:
        return {launch["pack"] for launch in folder.launched() if "pack" in launch}
    except (InputError, OSError):  # Its status says why.
        return set()


def has_work(folder: RunFolder, config: Config) -> bool:
    """A damaged run, or one with other settings, has: it is then mended or refused."""
    state = folder.status().state
    if state not in ("done", "diverged") or folder.differences(config):
        return True
    return state == "done" and bool(folder.lacks(config))
