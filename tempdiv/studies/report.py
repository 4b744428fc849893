"""Every figure and table that a folder supports: what `tempdiv plot DIR` writes."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tempdiv._common.given import as_path
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.errors import InputError
from tempdiv.plots.notes import annotated, notes
from tempdiv.plots.output import Named, Product, file_name, write
from tempdiv.plots.requests import Request, natural, products_asked, usual_folder
from tempdiv.plots.webpage import index
from tempdiv.store.finding import begun, no_runs
from tempdiv.store.sweeps import Sweep, registered
from tempdiv.studies import catalogue
from tempdiv.studies.families import Asked, is_plain
from tempdiv.studies.shift import posteriors
from tempdiv.tables.choosing import Choice
from tempdiv.tables.reading import ROWS_FOR_FIGURES, audited, read, shifted_errors
from tempdiv.tables.runs import Context, Runs
from tempdiv.tables.screening import Names, best_rates

_UNLISTED = "runs"
"""The name of the sweep that stands for the runs that no sweep lists."""


class _Captioned(NamedTuple):
    """A product under its files' name. If it is a figure, the page shows it with the `caption`."""

    name: str
    product: Product
    caption: str


def plot(
    root: str | os.PathLike,
    out: str | os.PathLike | None = None,
    exclude: Names = (),
    on_progress: OnProgress = ignore,
    *,
    where: Choice = None,
    versus: Choice = None,
) -> list[Path]:
    """Draw every figure that a folder supports, and write its tables, as `tempdiv plot DIR` does.

    The runs need not have finished. Only what has changed is written again. `index.html` has the
    answer, the figures and the runs in one file.

    A single run, or its seeds, gets those of these files that apply:

    - `score`, `skill` and `distances` follow those, and the Δ to each reference, over training.
    - `summary` is a table of the final metrics' means over seeds.
    - `instability` has each seed's loss, if one is flagged or most are like neither reference.
    - `energy` follows the snapshots' distances and their floors. With D = 1, `prior` follows
      their histogram.
    - `shift` and `positions` have the error against the shift, and along the context.
    - `attention` has each head's mean pattern for the first seed. On Markov chains, `induction`
      follows each head's score.

    A sweep is split into families of runs that differ only in M, one kind of drift and the seed.
    Each gets its figures, its summary, its thresholds and its phase diagrams. Runs with a `shift`
    also form families along ν, β, the prior's scale, α, or the first number of a plugin's prior or
    problem. A sweep that varies other settings gets a few figures along those.

    A sweep file's `figures` can limit those to a list from `transition`, `threshold`,
    `instability`, `tracking`, `histograms`, `shift`, `positions`, `tasks`, `cycle` and `collapse`.
    The last is drawn only if it is named.

    Args:
        root: The folder of a run, of its seeds, or of sweeps.
        out: Where to write. By default, `figures` within `root` or, with `where`, a folder within
            that.
        exclude: Runs or cells to leave out, by their paths or by their folders within `root`.
            "flagged" stands for every seed that spiked or drifted. Each figure says how many it
            left out.
        on_progress: Is called with the figures that are drawn, and those to draw.
        where: Draw only the runs with these settings, such as `{"M": [4, 16]}` or `"M=4,16"`.
        versus: The setting of the controls, such as `{"R": 1}`. Then only the differences from
            them are written: see `figure`.

    Returns:
        The paths of all the files.

    Example:
        >>> "distances.png" in [path.name for path in tempdiv.plot("runs/first")]
        True
    """
    root = as_path(root)
    out = as_path(out) if out else usual_folder([root], where)
    if versus:
        products = products_asked([root], Request(versus=versus), exclude, where)
    else:
        products = every_product(root, exclude, where)
    return write(out, products, on_progress)


def every_product(root: Path, exclude: Names, where: Choice) -> list[Named]:
    """The figures, the tables and the page that `plot` writes."""
    sweeps, records = registered(root), begun(root)
    every_run = Runs(root, pd.DataFrame(), ())  # The first release kept posteriors, but no runs.
    if sweeps or records:
        every_run = audited(read([root], exclude, where, ROWS_FOR_FIGURES))
    only = set(every_run.get("run")) if where else None
    listed = {name for sweep in sweeps for name in sweep.runs}
    others = {
        name: record.config
        for name, record in records.items()
        if record and record.config and name not in listed
    }
    unlisted = Sweep(name=_UNLISTED, preset="small", runs=others)
    drawn = [
        _Captioned(f"{_prefix(sweep, axis, context)}posterior", drawing, posteriors.CAPTION)
        for sweep, axis, context, drawing in posteriors.drawings(root, [*sweeps, unlisted], only)
    ]
    is_untrained = all(record and not record.train for record in records.values())
    if drawn and (is_untrained or every_run.measured.empty):
        shown = every_run if records else Runs(root, pd.DataFrame(), ())
        return [*_named(drawn), *index(shown, _captions(drawn))]
    if not every_run:
        raise no_runs(root)
    if every_run.measured.empty:
        raise InputError(f"No run in {root} has an evaluation to draw: {_why_none(every_run)}")
    runs = every_run.where(every_run["train"].ne(False))
    for sweep in sweeps:
        own = _of_sweep(runs.where(runs["run"].isin(list(sweep.runs))), sweep)
        drawn += [x._replace(caption=f"Sweep “{sweep.name}”. {x.caption}") for x in own]
    rest = runs.where(~runs["run"].isin(listed), runs["seed"].notna())
    drawn += _of_sweep(rest, unlisted, is_alone=not listed and len(list(rest.group())) == 1)
    page = index(every_run, _captions(drawn), sweeps, rest["run"], where)
    return [*_tables(every_run), *_named(drawn), *page]


def _named(drawn: Iterable[_Captioned]) -> list[Named]:
    return [(name, product) for name, product, _ in drawn]


def _captions(drawn: Iterable[_Captioned]) -> dict[str, str]:
    return {name: caption for name, product, caption in drawn if isinstance(product, partial)}


def _tables(runs: Runs) -> Iterator[Named]:
    yield "results", runs.table.drop(columns=["folder", "doubt"])
    yield "histories", runs.histories().drop(columns="folder")
    if len(errors := shifted_errors(runs)):
        yield "shifts", errors


def _of_sweep(runs: Runs, sweep: Sweep, is_alone: bool = False) -> Iterator[_Captioned]:
    """Each study's products under their files' names, with a note on each figure of its runs.

    A configuration that `is_alone` in its folder needs no prefix to tell its files apart.
    """
    if not runs:
        return
    if sweep.best_of:
        runs = best_rates(runs).assign(learning_rate=np.nan)
    asked = Asked(_named_figures(sweep), sweep.preset)
    if asked.figures is None and not is_plain(runs):
        for (name, product), caption in natural(runs):
            yield _Captioned(file_name([sweep.name, name]), product, caption)
    for report, captions in catalogue.reports():
        for family in report(runs, asked):
            prefix = "" if is_alone else _prefix(sweep.name, family.kind, family.context)
            for name, product in family.products:
                if isinstance(product, partial):
                    product = partial(annotated, product, notes(family.runs, family.context))
                fitting = (text for pattern, text in captions.items() if fnmatchcase(name, pattern))
                yield _Captioned(prefix + name, product, next(fitting, ""))


def _named_figures(sweep: Sweep) -> tuple[str, ...] | None:
    """Stored lists may have "window", now "threshold". They had all, if none was named."""
    if sweep.figures is None or {"window", "cycle", "histograms", "tasks"} <= set(sweep.figures):
        return None
    return tuple("threshold" if name == "window" else name for name in sweep.figures)


def _why_none(runs: Runs) -> str:
    states = set(runs["state"])
    if states & {"running", "pending"}:
        return "wait for a first evaluation."
    if states == {"diverged"}:
        return "training diverged before the first. Try a lower --learning-rate."
    return f"`tempdiv status` says why they are {' or '.join(sorted(states))}."


def _prefix(sweep: str, kind: str, context: Context) -> str:
    # A table holds counts as floats where some runs lack them.
    settings = [f"{name}={value}".removesuffix(".0") for name, value in context.items()]
    words = [sweep, kind, *settings]
    return file_name(dict.fromkeys(filter(None, words))) + "_"
