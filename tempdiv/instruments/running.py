"""Using any instrument: on one subject or on a run's kept checkpoints, with its output files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tempdiv import text
from tempdiv.config import plugins, registry
from tempdiv.errors import InputError, either, suggest
from tempdiv.instruments.base import Instrument, Report, Series
from tempdiv.instruments.subject import Subject
from tempdiv.progress import OnProgress, ignore
from tempdiv.store import files, header

if TYPE_CHECKING:
    from tempdiv.instruments.base import Files
    from tempdiv.instruments.subject import Measurable

_PICTURES = (".png", ".pdf", ".svg")


class Outcome(NamedTuple):
    """A report for each subject, what to print of them, and the files that were written."""

    reports: list[Report]
    text: str
    files: dict[str, Path]


def measure(
    run: Measurable,
    instrument: str,
    /,
    *,
    out: str | os.PathLike | None = None,
    on_progress: OnProgress = ignore,
    **settings: Any,
) -> Any:
    """Measure a subject with any instrument, by its name.

    Args:
        run: A checkpoint, the path of one, or a function that `wrap` has made a subject of.
        instrument: The name of its command: "eval", "pmc", "memory", "llc", "attention", or one
            of a plugin's.
        out: The picture's file, or a folder for it. Without this nothing is written.
        on_progress: Is called with the work that is done, and the work in all.
        **settings: The instrument's own, named as its flags are.

    Returns:
        The instrument's result, such as the metrics of "eval" or the patterns of "attention".

    Example:
        >>> patterns = tempdiv.measure("runs/first", "attention", sequences=64)
        >>> patterns.ndim  # blocks, heads, attending token, token attended to
        4
    """
    plugins.load_installed()
    known = registry.TOOLS["instrument"]
    if instrument not in known:
        raise InputError(f"{instrument} is not an instrument. {suggest(instrument, known)}")
    chosen = known[instrument].of(settings)
    picture = None if out is None else picture_path(chosen, Path(out), chosen.file_name())
    subject, result = _take(chosen, run, on_progress)
    if picture:
        _write(chosen.files(subject, result), picture)
    return result


def measure_one(
    instrument: Instrument, run: Measurable, picture: Path | None, on_progress: OnProgress
) -> Outcome:
    """What an instrument's command does with one subject."""
    subject, result = _take(instrument, run, on_progress)
    report = instrument.report(subject, result)
    written = _write(instrument.files(subject, result), picture) if picture else {}
    return Outcome([{"step": subject.step} | report], instrument.text(subject, report), written)


def measure_kept(
    instrument: Instrument, folder: Path, picture: Path | None, on_progress: OnProgress
) -> Outcome:
    """What it does with each checkpoint that a run has kept."""
    import pandas as pd

    paths = header.kept(folder)
    results, reports, rows = {}, [], []
    for number, path in enumerate(paths):
        on_progress(number, len(paths))
        subject, result = _take(instrument, path, ignore)
        report = instrument.report(subject, result)
        results[subject.step] = result
        reports.append({"step": subject.step} | report)
        rows.append({"step": subject.step} | instrument.row(subject, report))

    every = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in every if any(row.get(name) is not None for row in rows)]
    shown = text.table(names, [[row.get(name) for name in names] for row in rows])
    series = Series(results, reports, pd.DataFrame(rows, columns=names))
    written = _write(instrument.series_files(series), picture) if picture else {}
    return Outcome(reports, shown, written)


def picture_path(instrument: Instrument, out: Path, name: str) -> Path:
    """Where the picture goes, if `out` is one of the files or else their folder.

    The other files go beside it. Whatever would stop them is refused now, before any work.
    """
    flag = "--out" if instrument.always_draws else "--figure"
    if out.suffix.lower() in _PICTURES:
        picture = out
    elif not instrument.always_draws:
        raise InputError(f"{flag} is {out}: give a file that ends in {either(_PICTURES)}.")
    elif out.suffix.lower() == ".npz":
        picture = out.with_suffix(".png")
    else:
        picture = out / f"{name}.png"

    files.check_writable(picture.parent)
    outputs = {picture.with_suffix(x).resolve() for x in (picture.suffix, ".npz", ".csv")}
    for setting, value in instrument:
        if isinstance(value, str | os.PathLike) and Path(value).resolve() in outputs:
            raise InputError(f"The output would replace the {setting} {value}: change {flag}.")
    return picture


def _take(instrument: Instrument, run: Measurable, on_progress: OnProgress) -> tuple[Subject, Any]:
    subject = Subject.of(run, instrument.seed)
    for need in instrument.needs:
        subject.require(need, instrument.name)
    return subject, instrument.measure(subject, on_progress)


def _write(products: Files, picture: Path) -> dict[str, Path]:
    import numpy as np
    import pandas as pd

    from tempdiv.store.writing import write_csv

    written = {}
    for label, product in products.items():
        files.make_folder(picture.parent)
        if isinstance(product, pd.DataFrame):
            written[label] = write_csv(product, picture.with_suffix(".csv"))
        elif isinstance(product, dict):
            written[label] = picture.with_suffix(".npz")
            with files.replacing(written[label]) as file:
                np.savez(file, **product)
        else:
            written[label] = picture
            with files.replacing(picture) as file:
                product.savefig(file, format=picture.suffix[1:].lower())
    return written
