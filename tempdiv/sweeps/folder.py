"""A sweep's folder: ordinary run folders, and under `sweeps/` the list of each sweep's runs."""

import logging
import os
from pathlib import Path

from pydantic import ValidationError

from tempdiv.config import Config
from tempdiv.errors import InputError
from tempdiv.store import files, versions
from tempdiv.store.finding import begun, folders_below, no_runs, recipe_of
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.parts import Recipe
from tempdiv.sweeps import cluster
from tempdiv.sweeps.grid import Sweep

_ALONG_THE_WAY = ["eval_period", "pmc_period", "pmc_window", "metrics", "keep_checkpoints"]
_warn = logging.getLogger("tempdiv").warning


def register(sweep: Sweep, root: Path) -> None:
    """List the sweep's runs, so that those not yet begun show as pending."""
    for name, config in sweep.runs.items():
        folder = RunFolder(root / name)
        if (
            isinstance(found := recipe_of(folder), Config)
            and folder.recorded_status().state == "done"
        ):
            late = [
                x for x in _ALONG_THE_WAY if getattr(config, x) not in (None, 0, getattr(found, x))
            ]
            if late:
                _warn(
                    f"{folder.path} has finished with another {', '.join(late)}, and is left as it "
                    "is. Delete it to train it again."
                )
    versions.mixed((root / name for name in sweep.runs), unfinished(sweep, root).values())
    files.make_folder(root / "sweeps")
    files.write_json(root / "sweeps" / f"{sweep.name}.json", sweep.model_dump())


def registered(root: Path) -> list[Sweep]:
    """The sweeps at any depth, with their runs named from `root`."""
    sweeps = []
    for folder in folders_below(root):
        within = folder.relative_to(root)
        for sweep in filter(None, map(_read, sorted(folder.glob("sweeps/*.json")))):
            runs = {(within / name).as_posix(): x for name, x in sweep.runs.items()}
            name = "-".join([*within.parts, sweep.name])
            sweeps.append(sweep.model_copy(update={"name": name, "runs": runs}))
    return sweeps


def find_runs(root: str | os.PathLike) -> dict[str, Recipe | None]:
    """Those that have begun, and those that a sweep has only listed. None: settings unreadable."""
    root = Path(root)
    listed = {name: x for sweep in registered(root) for name, x in sweep.runs.items()}
    runs = listed | {name: x or listed.get(name) for name, x in begun(root).items()}
    if not runs:
        raise no_runs(root)
    return runs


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
    found = {name: RunFolder(Path(root, name)).status() for name in find_runs(root)}
    for name, status in found.items():
        if status.state == "pending" and Path(root, name) in ended:
            job, logs = ended[Path(root, name)]
            cause = f"its job {job} ended or was cancelled before it began. Any log is in {logs}."
            found[name] = Status("failed", message=cause)
    return found


def unfinished(sweep: Sweep, root: Path) -> dict[str, Config]:
    """The runs with work left to do. One that diverged would only diverge again."""
    return {name: x for name, x in sweep.runs.items() if has_work(RunFolder(root / name), x)}


def has_work(folder: RunFolder, config: Config) -> bool:
    """A damaged run, or one with other settings, has: it is then mended or refused."""
    state, found = folder.status().state, recipe_of(folder)
    is_other = found and (not isinstance(found, Config) or found.differences(config))
    if is_other or state not in ("done", "diverged"):
        return True
    return state == "done" and bool(folder.lacks(config))


def _read(path: Path) -> Sweep | None:
    try:
        fields = files.read_json(path)
        files.check_format(path, fields["format"])
        return Sweep.model_validate(fields)
    except (InputError, KeyError, ValidationError):
        _warn(f"{path} is not a sweep that this tempdiv can read, so its list of runs is left out.")
        return None
