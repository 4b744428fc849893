"""The versions of what a run's settings only name: its plugins, and the files that it starts from.

A run goes on only with the versions that it began with, and runs of different versions share no
mean. A user may declare two versions the same. Nothing here starts JAX.
"""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tempdiv.config import plugins
from tempdiv.config.general import FIRST_FILES
from tempdiv.errors import InputError
from tempdiv.store import files, header
from tempdiv.store.folder import RunFolder
from tempdiv.store.record import Record


class _Edit(NamedTuple):
    """A file that is no longer as a run last used it, with both digests."""

    path: str
    before: str
    now: str


def check(folder: RunFolder, record: Record) -> None:
    """Refuse to go on with a run, or to give its result, if a file that it used has changed."""
    for edit in _edits(folder, record):
        raise InputError(
            f"{edit.path} has changed since the run in {folder.path} used it. If the change alters "
            "no result, as that of a comment does not, add --same-version (same_version=True in "
            "Python). Otherwise choose another --out, or discard that run with "
            "`train --force-restart`."
        )


def declare_same(folder: RunFolder, record: Record) -> None:
    """Record that the run's files, as they are now, are the same versions as those that it used."""
    if pairs := [[edit.before, edit.now] for edit in _edits(folder, record)]:
        files.write_json(folder.same_versions, {"same": _declared(folder) + pairs})


def follow_moved_files(folder: RunFolder, record: Record) -> None:
    """Record where the run's first files now are, so that it agrees with the seeds that go on."""
    if not ((stored := folder.config()) and os.access(folder.path, os.W_OK)):
        return
    paths = {name: getattr(record, name) for name in FIRST_FILES}
    if moved := {name: path for name, path in paths.items() if path != getattr(stored, name)}:
        folder.write_config(stored.model_copy(update=moved))


def names(paths: Iterable[Path]) -> dict[Path, str]:
    """For each run that used something of which these have several versions, a name for its own."""
    folders = {path: RunFolder(path) for path in paths}
    used: dict[Path, dict[str, list[str]]] = {}
    pairs = []
    for path, folder in folders.items():
        with contextlib.suppress(InputError, OSError):  # Its status says why.
            used[path] = _used_by(folder)
            pairs += _declared(folder)
    usual = _representatives(pairs)

    versions: dict[str, dict[Path, set[str]]] = defaultdict(dict)
    for path, things in used.items():
        for thing, digests in things.items():
            versions[thing][path] = {usual.get(digest, digest)[:8] for digest in digests}
    words: dict[Path, set[str]] = defaultdict(set)
    for by_run in versions.values():
        if len(set().union(*by_run.values())) > 1:
            for path, own in by_run.items():
                words[path] |= own
    return {path: "+".join(sorted(own)) for path, own in words.items()}


def first_tasks(folder: RunFolder) -> str | None:
    """The digest of the `--tasks` that a run began from, if that is known."""
    with contextlib.suppress(InputError, OSError, KeyError):
        return _origin(folder, folder.config())["tasks"]["sha256"]


def digest_of(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _edits(folder: RunFolder, record: Record) -> list[_Edit]:
    if not folder.checkpoint.exists():
        return []
    present = plugins.code_of(record.specs())
    edits = _upgrade(folder, record)
    with contextlib.suppress(InputError, OSError):  # A damaged run is refused for its damage.
        for setting, file in _origin(folder, record).items():
            if path := _present_file(record, setting):
                present[f"file {file['path']}"] = {"path": path, "sha256": digest_of(path)}
        usual = _representatives(_declared(folder))
        for thing, (*_, before) in _used_by(folder).items():
            now = present[thing]["sha256"] if thing in present else before
            if usual.get(before, before) != usual.get(now, now):
                edits.append(_Edit(present[thing]["path"], before, now))
    return list(dict.fromkeys(edits))


def _upgrade(folder: RunFolder, record: Record) -> list[_Edit]:
    """If the parts' programs differ after one, either the upgrade or an edit may be the cause."""
    now = record.program_version()
    if not now or folder.recorded_status().state in ("done", "diverged"):
        return []
    before = (stored := folder.config()) and stored.program_version()
    if not before or before.environment == now.environment or before.digest == now.digest:
        return []
    return [_Edit("tempdiv, a library or a setting of JAX", before.environment, now.environment)]


def _used_by(folder: RunFolder) -> dict[str, list[str]]:
    """For each thing that the run has used, its digest at each launch."""
    used = defaultdict(list)
    record = folder.config()
    launches = [launch.get("plugins", {}) for launch in folder.launched()]
    first_files = {f"file {file['path']}": file for file in _origin(folder, record).values()}
    for things in [first_files, *launches]:
        for thing, file in things.items():
            used[thing].append(file["sha256"])
    if record and (programs := record.program_version()):
        used[programs.kind].append(programs.digest)
    return used


def _origin(folder: RunFolder, record: Record | None) -> dict[str, dict[str, str]]:
    """The `path` and `sha256` that each of the `FIRST_FILES` had when the run began."""
    has_any = record and (record.tasks or record.init_from)
    if not (has_any and folder.checkpoint.exists()):
        return {}
    origin = folder.header().origin or {}
    return {name: origin[name] for name in FIRST_FILES if name in origin}


def _present_file(record: Record, setting: str) -> str | None:
    """The file that this setting names now. If it has gone, the run holds what it read."""
    with contextlib.suppress(InputError):
        if path := getattr(record, setting):
            return str(header.locate(path, record.seed))


def _declared(folder: RunFolder) -> list[list[str]]:
    exists = folder.same_versions.exists()
    return files.read_json(folder.same_versions)["same"] if exists else []


def _representatives(pairs: Iterable[list[str]]) -> dict[str, str]:
    """For each digest in these pairs, the least of all that it is declared the same as."""
    classes: dict[str, set[str]] = {}
    for one, other in pairs:
        joined = classes.get(one, {one}) | classes.get(other, {other})
        classes |= dict.fromkeys(joined, joined)
    return {digest: min(same) for digest, same in classes.items()}
