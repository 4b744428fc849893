"""One page that needs no other file: the answer, then the figures, then a table of the runs."""

import base64
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from tempdiv.config import command, registry
from tempdiv.plots.answers import Answer, answer, verdict
from tempdiv.plots.output import Named, Webpage, file_name
from tempdiv.store.sweeps import Sweep
from tempdiv.tables.axes import varied
from tempdiv.tables.choosing import Choice, as_words
from tempdiv.tables.runs import Runs
from tempdiv.tables.screening import best_rates
from tempdiv.tables.words import as_text, in_order, symbol

_OF_ANSWER = (
    "Each run's result against M. The threshold is where their mean crosses the dashed line."
)
_MEASURED = {
    "score": ("Score", ".2f"),
    "skill": ("Skill", ".2f"),
    "share": ("Share", ".2f"),
    "ood_mse": ("Error", ".3g"),
}


class _Section(NamedTuple):
    heading: str
    answer: Answer
    figure_name: str


class _Picture(NamedTuple):
    caption: str
    base64: str
    width: int
    height: int


class _Column(NamedTuple):
    """Each run's text, and its rank by value, or None if it has no value."""

    heading: str
    texts: list[str]
    ranks: list[int | None]
    is_measured: bool


def index(
    runs: Runs,
    captions: Mapping[str, str],
    sweeps: Iterable[Sweep] = (),
    rest: Iterable[str] = (),
    where: Choice = None,
) -> list[Named]:
    """The figures of the answers, and then the page of a folder's runs.

    It also shows the figures that `captions` names. Like those, the page answers for each sweep by
    itself, and then for the `rest` of the runs.
    """
    sections = list(_sections(runs.where(runs.get("train").ne(False)), sweeps, list(rest)))
    for section in sections if where else ():
        section.answer.basis.append(
            f"Only the runs with {' and '.join(as_words(where))} are shown."
        )
    figures: list[Named] = [(x.figure_name, x.answer.figure) for x in sections if x.answer.figure]
    return [*figures, ("index", Webpage(partial(_html, runs, sections, captions)))]


def _sections(runs: Runs, sweeps: Iterable[Sweep], rest: list[str]) -> Iterator[_Section]:
    for sweep in sweeps:
        if not (own := runs.where(runs["run"].isin(list(sweep.runs)))):
            continue
        found = answer(best_rates(own).assign(learning_rate=math.nan) if sweep.best_of else own)
        if sweep.best_of:
            found.basis.append("Each configuration is at the best of its learning rates.")
        yield _Section(f"Sweep “{sweep.name}”", found, file_name([sweep.name, "answer"]))
    if rest:
        yield _Section("Runs of no sweep", answer(runs.where(runs["run"].isin(rest))), "answer")


def _html(runs: Runs, sections: list[_Section], captions: Mapping[str, str], out: Path) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tempdiv.plots", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    title = runs.root.resolve().name
    settings = ["task_diversity", *varied(runs, along="task_diversity")] if runs else []
    in_turn = sorted(captions, key=lambda name: not name.endswith("threshold"))
    return templates.get_template("webpage.html").render(
        title=title,
        answers=[
            (heading, found, found.figure and _picture(out, figure_name, _OF_ANSWER))
            for heading, found, figure_name in sections
        ],
        settings=_meanings(runs, settings),
        pictures=[_picture(out, name, captions[name]) for name in in_turn],
        columns=_columns(runs, settings) if runs else [],
        names=[title if name == "." else name for name in runs.get("run")],
        repeats=_repeats(runs),
    )


def _meanings(runs: Runs, shown: Iterable[str]) -> dict[str, str]:
    """The help of each setting that the page names, but for those that it explains itself."""
    known = registry.settings()
    rates = [name for name in registry.of_parts("nonstat") if runs.get(name).notna().any()]
    names = [name for name in [*rates, *shown] if name in known and name != "task_diversity"]
    meanings = {}
    for name in [*names, "num_examples"]:
        text, _, _ = known[name].description.partition(" Implies --")
        text = text.removeprefix(f"{symbol(name)}, ")
        meanings[symbol(name)] = text[:1].upper() + text[1:]
    return meanings


def _picture(out: Path, name: str, caption: str) -> _Picture:
    png = (out / f"{name}.png").read_bytes()
    # With the sizes from its header, a browser lays the page out before it decodes any picture.
    width, height = int.from_bytes(png[16:20]), int.from_bytes(png[20:24])
    return _Picture(caption, base64.b64encode(png).decode(), width, height)


def _columns(runs: Runs, settings: Iterable[str]) -> list[_Column]:
    rows = runs.table.to_dict("records")
    named = [(symbol(name), runs[name]) for name in [*settings, "seed"]]
    named.append(("State", pd.Series([_state(row) for row in rows])))
    named.append(("Verdict", pd.Series([verdict(row) or None for row in rows])))
    columns = [
        _column(heading, values, values.map(as_text), is_measured=False)
        for heading, values in named
    ]
    for name, (heading, form) in _MEASURED.items():
        values = runs.get(name).astype(float)
        columns.append(
            _column(heading, values, values.map(f"{{:{form}}}".format), is_measured=True)
        )
    return [column for column in columns if any(column.texts)]


def _column(heading: str, values: pd.Series, texts: pd.Series, is_measured: bool) -> _Column:
    ranks = in_order(values).where(values.notna()).rank(method="dense")
    return _Column(
        heading,
        list(texts.where(values.notna(), "")),
        [None if math.isnan(rank) else int(rank) for rank in ranks],
        is_measured,
    )


def _state(run: Mapping[Any, Any]) -> str:
    """With any reason why the run does not count, or is in doubt."""
    marks = {
        "excluded": run["excluded"],
        "repeats a seed": pd.notna(run["same_seed_as"]),
        "not the best rate": not run["chosen"],
        "unlike its other seeds": pd.notna(run["flag"]),
    }
    return ", ".join([run["state"], *(mark for mark, applies in marks.items() if applies)])


def _repeats(runs: Runs) -> list[dict[str, str]]:
    """For each run, the `command` that repeats it, or else the `reason` why there is none."""
    configs = {name: x.config for name, x in runs.records.items() if x and x.config}
    flags = dict(zip(configs, command.repeating_flags(configs.values()), strict=True))
    repeats = []
    for name in runs.get("run"):
        if (words := flags.get(name)) is not None:
            repeats.append({"command": shlex.join(["tempdiv", "train", *words])})
        elif name in configs:
            repeats.append({"reason": "A plugin is missing, or no flags give its settings."})
        elif runs.records[name]:
            repeats.append({"reason": "It was made in Python, from parts."})
        else:
            repeats.append({"reason": "Its settings cannot be read."})
    return repeats
