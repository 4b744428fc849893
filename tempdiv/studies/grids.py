"""The grid that a user means by a study's name or a file's."""

import os
from pathlib import Path

from tempdiv._common.given import as_path
from tempdiv.errors import InputError, either, suggest
from tempdiv.store.sweeps import Sweep
from tempdiv.studies.catalogue import FOLDER, STUDIES, figures, study_files
from tempdiv.sweeps.grid import read_grid


def read_sweep(source: str | os.PathLike, scale: str | None = None) -> Sweep:
    """Read a grid of runs, for `run_sweep`.

    Args:
        source: The path of a TOML file, or the name of a shipped study.
        scale: The size of a study: "small", which is the default, "medium" or "paper". Not every
            study has the larger two.

    Returns:
        A `Sweep`, whose `runs` has each run's `Config` under the name of its folder.

    Example:
        >>> next(iter(tempdiv.read_sweep("urn").runs))
        'small-urn_M.../seed-...'
    """
    return read_grid(_find(str(source), scale), figures())


def default_folder(source: str | os.PathLike, scale: str | None = None) -> Path:
    """Where a sweep goes unless told. Studies of one scale share a folder, and so their runs."""
    path = _find(str(source), scale)
    return Path("runs", f"studies-{path.parent.name}" if FOLDER in path.parents else path.stem)


def _find(source: str, scale: str | None) -> Path:
    if source.lower() in STUDIES:
        files = study_files(source.lower())
        chosen = "small" if scale is None else scale.lower()
        if chosen not in files:
            raise InputError(f"--scale is {scale}: for {source}, give {either(list(files))}.")
        return files[chosen]
    if not as_path(source).exists() and not source.endswith(".toml"):
        raise InputError(f"{source} is neither a file nor a study. {suggest(source, STUDIES)}")
    if scale is not None:
        raise InputError(f"--scale {scale} applies only to a study: set `preset` in {source}.")
    return as_path(source)
