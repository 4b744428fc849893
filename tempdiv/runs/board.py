"""Runs' metrics as TensorBoard's event files."""

import importlib.util
import logging
import os
import time
from pathlib import Path
from typing import Any

from tempdiv.errors import InputError, explain
from tempdiv.store.folder import RunFolder

_PREFIX, _SUFFIX = "events.out.tfevents.", ".tempdiv"


class Board:
    """Mirrors each run's `metrics.jsonl` in a folder of its own within `directory`.

    A process writes a run's log anew when it first sees that run, so the log never has a step
    twice, however the run was stopped. With no `directory` it does nothing.
    """

    def __init__(self, directory: str | os.PathLike | None):
        if directory is not None and importlib.util.find_spec("tensorboard") is None:
            raise InputError(
                "--tensorboard needs the extra of that name. In tempdiv's folder, run "
                "pip install '.[tensorboard]', or anywhere, pip install tensorboard."
            )
        self.directory = None if directory is None else Path(directory)
        self._files: dict[Path, Path] = {}
        self._last_steps: dict[Path, int] = {}
        self._failed: set[Path] = set()

    def update(self, run: Path, name: str | None = None) -> None:
        """Log the rows that the run in this folder has gained. A failure only warns, once."""
        if self.directory is None or run in self._failed:
            return
        try:
            self._log(run, self.directory / (name or log_name(run)))
        except Exception as error:
            self._failed.add(run)
            logging.getLogger("tempdiv").warning(
                f"TensorBoard's log of {run} cannot be written: {explain(error)}. The run goes on "
                "without it, and the same command writes it later."
            )

    def _log(self, run: Path, place: Path) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        last_logged = self._last_steps.get(run, -1)
        rows = [row for row in RunFolder(run).rows() if row["step"] > last_logged]
        if not rows:
            return
        protocol: Any = event_pb2  # Its classes are made as it is imported.
        Event, SessionLog = protocol.Event, protocol.SessionLog
        events = []
        if run not in self._files:
            place.mkdir(parents=True, exist_ok=True)
            for earlier in place.glob(f"{_PREFIX}*{_SUFFIX}"):
                earlier.unlink()
            self._files[run] = place / f"{_PREFIX}{time.time_ns()}{_SUFFIX}"
            # A start at step 0 makes a TensorBoard that is already open forget the earlier file.
            start = Event(session_log=SessionLog(status=SessionLog.START))
            events += [Event(file_version="brain.Event:2"), start]
        events += [Event(step=row["step"], summary={"value": _scalars(row)}) for row in rows]
        with self._files[run].open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())
        self._last_steps[run] = rows[-1]["step"]


def log_name(run: Path) -> str:
    """A run's path from the present folder, without the usual `runs`, or else its whole path."""
    path = Path(os.path.abspath(run))  # noqa: PTH100
    here = Path.cwd()
    for parent in [here / "runs", here, path.anchor]:
        if path.is_relative_to(parent) and path != Path(parent):
            return str(path.relative_to(parent))
    return "run"


def _scalars(row: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"tag": name, "simple_value": value}
        for name, value in row.items()
        if name != "step" and value is not None
    ]
