"""The files of one run. Nothing here starts JAX."""

import contextlib
import logging
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tempdiv.analysis.failure import has_failed
from tempdiv.config import Config
from tempdiv.config.configuration import for_file
from tempdiv.config.general import AT_THE_END
from tempdiv.config.registry import flag
from tempdiv.errors import InputError
from tempdiv.store import files, header, locks
from tempdiv.store.header import Header
from tempdiv.store.lines import JsonLines
from tempdiv.store.record import Parts, Record

T = TypeVar("T")

State = Literal["pending", "running", "stopped", "done", "diverged", "failed", "damaged"]

# What training writes in a run's folder. `products` knows what other commands have added.
_OWN_FILES = re.compile(
    r"metrics\.jsonl|launches\.jsonl|(status|final|references|same-versions)\.json|ckpt\.eqx"
    r"|pmc/step-\d+\.npz|checkpoints/step-\d+\.eqx"
)


@dataclass(frozen=True)
class Status:
    """Where a run stood at its last save, with its time over all launches and its `rows`."""

    state: State = "pending"
    step: int = 0
    seconds: float = 0.0
    message: str = ""
    rows: int = 0


_STATUS = TypeAdapter(Status)


def read_config(path: Path) -> Record:
    fields = files.read_json(path)
    try:
        files.check_format(path, fields.pop("format"))
        return Parts.model_validate(fields) if "parts" in fields else Config.stored(fields)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not a configuration that this tempdiv wrote: "
            "move it away, or choose another folder."
        ) from None


class RunFolder:
    """Reads and writes a run's folder. Writers hold its `lock`.

    It remembers what it has read, and reads a file again only if that has changed.
    """

    def __init__(self, path: str | os.PathLike):
        self.path = Path(path)
        self.checkpoint = self.path / "ckpt.eqx"
        self.metrics = self.path / "metrics.jsonl"
        self.launches = self.path / "launches.jsonl"
        self.same_versions = self.path / "same-versions.json"
        self._config = self.path / "config.json"
        self._status = self.path / "status.json"
        self._references = self.path / "references.json"
        self._final = self.path / "final.json"
        self._remembered: dict[Path, tuple[object, Any]] = {}

    def has_begun(self) -> bool:
        """Whether a run was launched here, whichever of its files may since have gone."""
        marks = [self._config, self._status, self.checkpoint, self._references]
        return self.launches.exists() or sum(mark.exists() for mark in marks) > 1

    def config(self) -> Record | None:
        """The run's record, or None if no run has begun here."""
        if self._config.exists():
            return self._read(self._config, read_config)
        if self.checkpoint.exists():
            return self.header().config
        return None

    def header(self) -> Header:
        """That of the newest checkpoint."""
        head, _ = self._read(self.checkpoint, header.read)
        return head

    def take_checkpoint(self) -> tuple[Header, bytes]:
        """Its header and its arrays, which are too large to go on remembering."""
        contents = self._read(self.checkpoint, header.read)
        del self._remembered[self.checkpoint]
        return contents

    def write_config(self, record: Record) -> None:
        fields = for_file(record.config) if record.config else record.model_dump()
        self._write(self._config, {"format": files.FORMAT, **fields})

    def check(self, record: Record, restart: bool = False) -> None:
        """Refuse to train `record` here if that would overwrite or mix with something else."""
        if restart and self._is_tempdivs():
            return
        if self.config() is None:
            for path in [self.metrics, self.checkpoint, self._status, self._references]:
                if path.exists():
                    raise InputError(
                        f"{path} is not from a run that can be resumed: choose another --out."
                    )
            return
        if restart:
            return
        if listed := self.differences(record):
            remedy = "Choose another --out, or discard that run with --force-restart."
            if listed.startswith("--num-steps"):
                remedy += " To make it longer, use --resume."
            raise InputError(f"{self.path} holds a run with {listed}.\n{remedy}")
        if not self.checkpoint.exists() and self.lines():
            raise InputError(
                f"{self.checkpoint} is missing: put it back, or start over with --force-restart."
            )

    def differences(self, wanted: Record) -> str:
        """In words, what keeps the run here from going on as `wanted`. It is "" if nothing does."""
        stored = self.config()
        match stored, wanted:
            case None, _:
                return ""
            case Config(), Config():
                differing = stored.towards(wanted).differences(wanted)
                pairs = {flag(name): pair for name, pair in differing.items()}
            case Parts(), Parts():
                *_, last_launch = {}, *self.launched()
                optax = last_launch.get("versions", {}).get("optax")
                pairs = stored.differences(wanted, optax == header.versions()["optax"])
            case _:
                return "a configuration" if stored.config else "an experiment made from parts"
        return ", ".join(f"{name} {old} (not {new})" for name, (old, new) in pairs.items())

    def lock(self) -> contextlib.AbstractContextManager[None]:
        return locks.holding(self.path)

    def status(self) -> Status:
        """The recorded status, unless the files belie it. This never raises for a damaged run."""
        status = self.recorded_status()
        if status.state == "running" and not locks.is_held(self.path):
            status = self.recorded_status()  # It may have ended meanwhile.
            if status.state == "running":
                status = replace(status, state="stopped")
        try:
            for read in [self.config, self.final, self.references, self.launched]:
                read()
            problem = self.lost_rows(status)
        except (InputError, OSError) as error:
            problem = f"{error} --force-restart, or deleting the folder, starts the run over."
        return replace(status, state="damaged", message=problem) if problem else status

    def recorded_status(self) -> Status:
        try:
            status = _STATUS.validate_json(self._read(self._status, Path.read_bytes))
        except (FileNotFoundError, NotADirectoryError):
            return Status()
        except (OSError, ValidationError):
            remedy = "Run the same command again, which restores it."
            return Status("damaged", message=f"{self._status} cannot be read. {remedy}")
        with contextlib.suppress(InputError, OSError):  # `status` reports the damage.
            # Earlier releases recorded a run whose training had failed as done.
            if status.state == "done" and (cause := self.failure()):
                return replace(status, state="diverged", message=cause)
        return status

    def failure(self) -> str | None:
        """What to say if the last measurement shows that training has failed."""
        last = self.lines().last()
        if not (last.get("step") and has_failed(last)):
            return None
        error = last["id_mse"] or math.inf
        return f"training failed, with an error of {error:.2g}"

    def lost_rows(self, status: Status) -> str | None:
        """What to say if `metrics.jsonl` lacks rows that it had at that status."""
        lines = self.lines()
        lacks_last = status.state == "done" and lines.last().get("step", -1) < status.step
        if len(lines) >= status.rows and not lacks_last:
            return None
        return (
            f"{self.metrics} has lost rows. Restore it from a copy, or run the same command again, "
            "which measures the last step anew and goes on without the others."
        )

    def write_status(self, status: Status) -> None:
        self._write(self._status, asdict(status))

    def references(self) -> dict[str, Any]:
        """What reading the metrics takes of the problem: its `roles`, and its scale as `dim`."""
        return self._read(self._references, files.read_json) if self._references.exists() else {}

    def write_references(self, roles: tuple[str, str], dim: int) -> None:
        self._write(self._references, {"roles": roles, "dim": dim})

    def launched(self) -> list[dict[str, Any]]:
        return self._read(self.launches, JsonLines).all()

    def rows(self) -> list[dict[str, Any]]:
        """The measurements so far, in order of step."""
        return self.lines().all()

    def lines(self) -> JsonLines:
        """The same, not yet parsed."""
        return self._read(self.metrics, JsonLines)

    def final(self) -> dict[str, Any]:
        """What was measured at the end: `shifts`, `validation_loss`, `memory`, `posterior`."""
        return self._read(self._final, files.read_json) if self._final.exists() else {}

    def add_final(self, found: dict[str, Any]) -> None:
        self._write(self._final, self.final() | found)

    def forget_final(self) -> None:
        self._final.unlink(missing_ok=True)

    def lacks(self, record: Record) -> set[str]:
        """The settings that ask for something at the end that `final` does not hold."""
        held = dict(self.final())
        asked = {name: getattr(record, name) for name in AT_THE_END}
        if not record.train:
            asked["posterior"] = asked.pop("shift") or (0.0,)
        for name, key in {"shift": "shifts", "posterior": "posterior"}.items():
            held[name] = tuple(report["shift"] for report in held.get(key, []))
        wanted = {name: value for name, value in asked.items() if value not in (None, 0)}
        return {name for name, value in wanted.items() if value != held.get(name)}

    def snapshot(self, step: int) -> Path:
        return self.path / "pmc" / f"step-{step:08d}.npz"

    def kept_checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step:08d}.eqx"

    def snapshots(self) -> Iterator[dict[str, np.ndarray]]:
        """Each snapshot's `step`, `samples` and true `tasks`, in order of step."""
        for row in self.rows():
            if not (path := self.snapshot(row["step"])).exists():
                continue
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    yield dict(arrays)
            except (zipfile.BadZipFile, ValueError, EOFError):
                logging.getLogger("tempdiv").warning(f"{path} is damaged, and is left out.")

    def rewind(self, step: int) -> None:
        """Forget what was measured after `step`: training is about to repeat it."""
        for path in self.path.glob(f"pmc/step-{'[0-9]' * 8}.npz"):
            if path.name > self.snapshot(step).name:
                path.unlink()
        self.lines().cut_after(step)
        self._read(self.launches, JsonLines).cut_after(math.inf)
        for path in self.path.glob("**/.*.partial"):
            target = path.with_name(path.stem.removeprefix("."))
            if _OWN_FILES.fullmatch(str(target.relative_to(self.path))):
                path.unlink()

    def clear(self) -> None:
        """Remove what training wrote here, and nothing else."""
        for path in sorted([*self.path.glob("*"), *self.path.glob("*/*")]):
            if _OWN_FILES.fullmatch(path.relative_to(self.path).as_posix()):
                path.unlink()
        self._config.unlink(missing_ok=True)  # Last, as it marks what is left as a run's.

    def _read(self, path: Path, read: Callable[[Path], T]) -> T:
        found = path.stat() if path.exists() else None
        version = found and (found.st_ino, found.st_size, found.st_mtime_ns)
        if path not in self._remembered or self._remembered[path][0] != version:
            self._remembered[path] = version, read(path)
        return self._remembered[path][1]

    def _write(self, path: Path, fields: dict[str, Any]) -> None:
        self._remembered.pop(path, None)  # Two quick writes may get the same time.
        files.write_json(path, fields)

    def _is_tempdivs(self) -> bool:
        """Even if it is damaged. Other programs have a config.json too."""
        with contextlib.suppress(InputError):
            if any("tempdiv" in launch.get("versions", {}) for launch in self.launched()):
                return True
        return header.is_checkpoint(self.checkpoint)
