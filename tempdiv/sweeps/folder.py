"""A sweep's folder: ordinary run folders, and under `sweeps/` the list of each sweep's runs."""

import os
from pathlib import Path

from pydantic import ValidationError

from tempdiv.config import Config
from tempdiv.errors import InputError
from tempdiv.runs import files
from tempdiv.runs.folder import RunFolder, Status
from tempdiv.runs.parts import Recipe
from tempdiv.sweeps.grid import Sweep


def register(sweep: Sweep, root: Path) -> None:
    """List the sweep's runs, so that those not yet begun show as pending."""
    files.make_folder(root / "sweeps")
    files.write_json(root / "sweeps" / f"{sweep.name}.json", sweep.model_dump())


def registered(root: Path) -> list[Sweep]:
    sweeps = []
    for path in sorted(root.glob("sweeps/*.json")):
        fields = files.read_json(path)
        try:
            files.check_format(path, fields["format"])
            sweeps.append(Sweep.model_validate(fields))
        except (KeyError, TypeError, ValidationError):
            raise InputError(
                f"{path} is not a sweep that this tempdiv wrote: move it away."
            ) from None
    return sweeps


def begun(root: Path) -> dict[str, Recipe]:
    """Every run at or below `root` that has been launched, by its folder relative to `root`."""
    paths = sorted(x for depth in range(3) for x in root.glob("*/" * depth + "launches.jsonl"))
    found = {x.parent.relative_to(root).as_posix(): RunFolder(x.parent).config() for x in paths}
    return {name: recipe for name, recipe in found.items() if recipe}


def find_runs(root: str | os.PathLike) -> dict[str, Recipe]:
    """Those that have begun, and those that a sweep has only listed."""
    root = Path(root)
    runs = {name: x for sweep in registered(root) for name, x in sweep.runs.items()} | begun(root)
    if not runs:
        problem = "holds no runs" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}: give the --out of `tempdiv train` or `tempdiv sweep`.")
    return runs


def statuses(root: str | os.PathLike) -> dict[str, Status]:
    """Where each run at or below `root` stands: what `tempdiv status` shows."""
    return {name: RunFolder(Path(root, name)).status() for name in find_runs(root)}


def unfinished(sweep: Sweep, root: Path) -> dict[str, Config]:
    """The runs with work left to do. One that diverged would only diverge again."""
    return {name: x for name, x in sweep.runs.items() if _has_work(RunFolder(root / name), x)}


def _has_work(folder: RunFolder, config: Config) -> bool:
    state = folder.recorded_status().state
    return bool(folder.lacks(config)) if state == "done" else state != "diverged"
