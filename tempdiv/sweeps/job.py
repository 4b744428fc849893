"""One pack of a sweep's runs, as every launcher carries it out."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tempdiv.config import Config
from tempdiv.errors import InputError, explain
from tempdiv.store.folder import RunFolder
from tempdiv.store.locks import Busy


def carry_out(
    runs: Mapping[Path, Config],
    on_progress: Callable[[dict[Path, int]], None] = lambda steps: None,
    on_metrics: Callable[[Path, dict[str, Any]], None] = lambda path, row: None,
) -> dict[Path, str]:
    """Train or resume some runs. Returns the cause for each that failed, or could not begin."""
    # Only the process that trains needs JAX.
    from tempdiv.runs.packs import run_pack

    failures = {}
    for path, error in run_pack(runs, on_progress, on_metrics).items():
        failures[path] = explain(error)
        if not isinstance(error, Busy):  # That folder is not ours to write in.
            record_failure(path, runs[path], failures[path])
    return failures


def record_failure(path: Path, config: Config, message: str) -> str:
    """Leave the cause in the folder, if that can be written and holds nothing else."""
    folder = RunFolder(path)
    with contextlib.suppress(OSError, InputError), folder.lock():
        folder.check(config)
        folder.write_config(config)
        folder.write_status(replace(folder.recorded_status(), state="failed", message=message))
    return message
