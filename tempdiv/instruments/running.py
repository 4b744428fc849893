"""Using any instrument: on one subject or on a run's kept checkpoints, with its output files."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import tempdiv
from tempdiv._common import text
from tempdiv._common.given import as_path
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.config import plugins, registry
from tempdiv.errors import InputError, either, suggest
from tempdiv.instruments.base import Instrument, Report, Series
from tempdiv.instruments.subject import Subject
from tempdiv.store import files, header
from tempdiv.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

    from tempdiv.instruments.base import Files
    from tempdiv.instruments.subject import Measurable
    from tempdiv.tables.choosing import Choice

_PICTURES = (".png", ".pdf", ".svg")
_warn = logging.getLogger("tempdiv").warning


class Destination(NamedTuple):
    """The picture's `path`, beside which all other files go. The user gave the one `named`."""

    path: Path
    named: str


class CommandResult(NamedTuple):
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
    where: Choice = None,
    **settings: Any,
) -> Any:
    """Measure a subject with any instrument, by its name.

    Args:
        run: A checkpoint, the path of one, or a function that `wrap` has made a subject of.
            Given a folder of several runs, it measures each that has finished.
        instrument: The name of its command: "eval", "pmc", "memory", "llc", "attention", or one
            of a plugin's.
        out: The picture's file, or a folder for it. Without this nothing is written.
        on_progress: Is called with the work that is done, and the work in all.
        where: In such a folder, only the runs with these settings, such as `{"M": [4, 16]}`.
        **settings: The instrument's own, named as its flags are.

    Returns:
        The instrument's result, such as the metrics of "eval" or the patterns of "attention".
        For a folder of runs it is a table, with each run's settings and its main numbers.

    Example:
        >>> patterns = tempdiv.measure("runs/first", "attention", sequences=64)
        >>> patterns.ndim  # blocks, heads, attending token, token attended to
        4
    """
    plugins.load_installed()
    known = registry.TOOLS["instrument"]
    if instrument not in known:
        raise InputError(f"{instrument} is not an instrument. {suggest(instrument, known)}")
    if "where" in known[instrument].settings():  # A plugin's own setting keeps that name.
        settings, where = settings | {"where": where}, None
    chosen = known[instrument].of(settings)
    if holds_runs(run, where):
        return measure_all(chosen, as_path(cast(Path, run)), out, where, on_progress)[0]
    picture = None if out is None else picture_path(chosen, as_path(out), chosen.file_name())
    subject, result = _take(chosen, run, on_progress)
    if picture:
        _write(chosen, chosen.files(subject, result), picture)
    return result


def measure_one(
    instrument: Instrument, run: Measurable, picture: Destination | None, on_progress: OnProgress
) -> CommandResult:
    """What an instrument's command does with one subject."""
    subject, result = _take(instrument, run, on_progress)
    report = instrument.report(subject, result)
    written = _write(instrument, instrument.files(subject, result), picture) if picture else {}
    shown = instrument.text(subject, report)
    return CommandResult([_labelled(subject.step, report, written)], shown, written)


def measure_kept(
    instrument: Instrument, folder: Path, picture: Destination | None, on_progress: OnProgress
) -> CommandResult:
    """What it does with each checkpoint that a run has kept."""
    import pandas as pd

    paths = header.kept(folder)
    results, reports, rows = {}, [], []
    for number, path in enumerate(paths):
        on_progress(number, len(paths))
        subject, result = _take(instrument, path, ignore)
        report = instrument.report(subject, result)
        results[subject.step] = result
        reports.append(_labelled(subject.step, report))
        rows.append(_labelled(subject.step, instrument.row(subject, report)))

    every = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in every if any(row.get(name) is not None for row in rows)]
    shown = text.table(names, [[row.get(name) for name in names] for row in rows])
    series = Series(results, reports, pd.DataFrame(rows, columns=names))
    written = _write(instrument, instrument.series_files(series), picture) if picture else {}
    return CommandResult([_labelled(x["step"], x, written) for x in reports], shown, written)


def holds_runs(run: object, where: Choice) -> bool:
    """Whether this is a folder with runs below it. Only then can `where` choose among them."""
    if isinstance(run, str | Path) and (path := as_path(run)).is_dir():
        folder = RunFolder(path)
        if not (folder.has_begun() or folder.checkpoint.exists() or header.is_series(path)):
            return True
    if where:
        raise InputError("--where chooses among the runs in a folder: leave it out for one model.")
    return False


def measure_all(
    instrument: Instrument,
    root: Path,
    out: str | os.PathLike | None,
    where: Choice,
    on_progress: OnProgress,
) -> tuple[pd.DataFrame, CommandResult]:
    """What it does with each finished run below `root`. The table goes to the folder `out`."""
    import pandas as pd

    from tempdiv.plots.output import write
    from tempdiv.tables.axes import varied
    from tempdiv.tables.printing import as_lines
    from tempdiv.tables.reading import read

    every_run = read([root], where=where)
    if not (runs := every_run.where(state="done")):
        raise InputError(f"No run in {root} has finished: `tempdiv status` says why.")
    if left_out := every_run.where(every_run["state"] != "done"):
        _warn(
            f"{len(left_out)} of the {len(every_run)} runs are not done, such as "
            f"{left_out['run'].iloc[0]}, and are left out."
        )
    reports, rows, refusals = [], [], {}
    for number, name in enumerate(runs["run"]):
        on_progress(number, len(runs))
        try:
            subject, result = _take(instrument, root / name, ignore)
        except InputError as error:
            refusals[name] = error
            continue
        report = instrument.report(subject, result)
        reports.append({"run": name} | _labelled(subject.step, report))
        rows.append(instrument.row(subject, report))
    if not rows:
        name, error = next(iter(refusals.items()))
        raise InputError(f"No run in {root} could be measured. For {name}: {error}")
    for name, error in refusals.items():
        _warn(f"{name} is left out: {error}")

    runs = runs.where(~runs["run"].isin(refusals))
    named = runs.table[["run", *runs.settings, "seed", "drift"]].dropna(axis=1, how="all")
    numbers = pd.DataFrame(rows, named.index).dropna(axis=1, how="all")
    numbers = numbers.rename(columns=lambda x: f"metric_{x}" if x in named else x)
    table = named.join(numbers).reset_index(drop=True)
    files = {}
    if out is not None:
        out, flag = as_path(out), _flag(instrument)
        is_file = out.suffix.lower() in (".csv", *_PICTURES)
        folder, stem = (out.parent, out.stem) if is_file else (out, _table_name(instrument))
        (files["table"],) = write(folder, [(stem, table)], named=out.name, flag=flag)
    shown = as_lines(table[[*varied(runs), "seed", *numbers.columns]])
    return table, CommandResult(reports, shown, files)


def _table_name(instrument: Instrument) -> str:
    """It has the settings that were given, so that one measurement does not replace another."""
    from tempdiv.plots.output import file_name

    words, settings = [instrument.file_name()], instrument.settings()
    for name, value in instrument:
        if value is not settings[name].field.default:
            words.append("-".join([name, *re.findall(r"-?\w+(?:\.\d+)?", str(value))]))
    return file_name(words)


def picture_path(instrument: Instrument, out: Path, name: str) -> Destination:
    """Where the picture goes, if `out` is one of the files or else their folder.

    The other files go beside it. A folder that cannot take them is refused now, before any work.
    """
    flag = _flag(instrument)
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
        if isinstance(value, str | os.PathLike) and as_path(value).resolve() in outputs:
            raise InputError(f"The output would replace the {setting} {value}: change {flag}.")
    return Destination(picture, out.name)


def _take(instrument: Instrument, run: Measurable, on_progress: OnProgress) -> tuple[Subject, Any]:
    subject = Subject.of(run, instrument.seed)
    for need in instrument.needs:
        subject.require(need, instrument.name)
    with tempdiv.devices.full_precision():
        return subject, instrument.measure(subject, on_progress)


def _labelled(step: int, numbers: dict[str, Any], labels: Iterable[str] = ()) -> dict[str, Any]:
    """With the `step` first. A result that has its name, or a file's label, is `metric_NAME`."""
    taken = {"checkpoints", *labels}
    if numbers.get("step") != step:
        taken.add("step")
    renamed = {f"metric_{name}" if name in taken else name: x for name, x in numbers.items()}
    return {"step": step} | renamed


def _write(instrument: Instrument, products: Files, picture: Destination) -> dict[str, Path]:
    """The first product of each kind has the picture's stem, and any other adds its label."""
    from tempdiv.plots.output import suffixes, write

    path, pictures = picture.path, (picture.path.suffix,)
    by_file = {}
    for label, product in products.items():
        (suffix,), stem = suffixes(product, pictures), path.stem
        while stem + suffix in by_file:
            stem += "-" + re.sub("[^A-Za-z0-9_]", "-", label)
        by_file[stem + suffix] = stem, product
    flag = _flag(instrument)
    files = write(path.parent, by_file.values(), pictures=pictures, named=picture.named, flag=flag)
    return dict(zip(products, files, strict=True))


def _flag(instrument: Instrument) -> str:
    return "--out" if instrument.always_draws else "--figure"
