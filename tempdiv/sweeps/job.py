"""One run of a sweep, as every launcher carries it out."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tempdiv.config import Config
from tempdiv.errors import InputError
from tempdiv.runs.folder import RunFolder
from tempdiv.runs.locks import Busy


def carry_out(path: Path, config: Config, **callbacks: Callable[..., None]) -> str | None:
    """Train or resume a run. Returns the cause if that failed, or could not begin."""
    # Only the process that trains needs JAX.
    from tempdiv.runs.driver import run

    try:
        run(config, path, **callbacks)  # pyright: ignore[reportArgumentType]
    except Busy as error:  # The folder is not ours to write in.
        return str(error)
    except Exception as error:
        message = (
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        )
        return record_failure(path, config, message)
    return None


def record_failure(path: Path, config: Config, message: str) -> str:
    """Leave the cause in the folder, if that can be written and holds nothing else."""
    folder = RunFolder(path)
    with contextlib.suppress(OSError, InputError), folder.lock():
        folder.check(config)
        folder.write_config(config)
        folder.write_status(replace(folder.recorded_status(), state="failed", message=message))
    return message
