"""Which folder each seed of a run goes to."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from tempdiv.config.general import MOST_SEEDS
from tempdiv.config.values import count
from tempdiv.errors import InputError
from tempdiv.store import header, versions
from tempdiv.store.finding import record_in
from tempdiv.store.folder import RunFolder
from tempdiv.store.record import Record

Kind = TypeVar("Kind", bound=Record)


def with_seeds(record: Kind, seeds: object) -> list[Kind]:
    """`seeds` records, with seeds that count up from this one's."""
    number = count("--seeds", seeds, 1, min(MOST_SEEDS, 2**31 - record.seed))
    return [record.model_copy(update={"seed": record.seed + i}) for i in range(number)]


def place_seeds(
    record: Kind, out: Path, seeds: object = None, known: Iterable[RunFolder] = ()
) -> list[tuple[RunFolder, Kind]]:
    """Each seed's folder and record. A folder that is `known` keeps what has been read of it."""
    if seeds is None:
        if any(out.glob("seed-*/config.json")):
            raise InputError(
                f"{out} holds a run for each seed: add --seeds, or choose another --out."
            )
        records = {out: record}
    else:
        records = {out / f"seed-{own.seed}": own for own in with_seeds(record, seeds)}
        if RunFolder(out).checkpoint.exists():
            raise InputError(
                f"{out} holds a single run: leave out --seeds, or choose another --out."
            )
    folders = {folder.path: folder for folder in known}
    return [(folders.get(path) or RunFolder(path), own) for path, own in records.items()]


def check_place(
    folder: RunFolder, record: Record, restart: bool = False, same_version: bool = False
) -> None:
    """Refuse to train this run in this folder, if that would lose or mix any work.

    With `same_version`, the user declares that any edits to a run's files alter no result.
    """
    if record.init_from:
        source = header.seeds_in(record.init_from).get(record.seed, Path(record.init_from))
        _protect(source, folder)
        stored = record_in(folder) if folder.checkpoint.exists() else None
        if restart or not stored or stored.init_from != record.init_from:
            header.locate(record.init_from, record.seed)
    folder.check(record, restart)
    if not (restart or same_version):
        versions.check(folder, record)


def _protect(source: Path, folder: RunFolder) -> None:
    own = RunFolder(folder.path.resolve())
    file = source.resolve()
    if file in (own.path, own.checkpoint) or file.parent == own.kept_checkpoint(0).parent:
        raise InputError(
            f"--init-from {source} is in {folder.path}, where the new run would replace it: "
            "choose another --out."
        )
