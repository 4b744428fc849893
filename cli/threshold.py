"""`tempdiv threshold`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv._common.progress import show_progress
from tempdiv._common.text import as_flag, paragraph, rounded, warn
from tempdiv.errors import InputError

from .launching import Launch, announce, launching
from .output import AsJson, SameVersion, offering, print_json, print_table
from .settings import new_run
from .status import describe

if TYPE_CHECKING:
    from tempdiv.store.sweeps import Sweep
    from tempdiv.sweeps.questions import Question

Row = dict[Any, Any]


@launching
def threshold(
    source: Annotated[
        Path | None,
        typer.Argument(
            help="A sweep file with no list of M. Each of its cells is a configuration.",
            show_default="none",
            metavar="[TOML]",
        ),
    ] = None,
    over: Annotated[
        str, typer.Option(help="The numeric setting to search, such as R or gamma.", metavar="NAME")
    ] = "M",
    by: Annotated[
        str,
        typer.Option(
            help="The measure that must pass its level.",
            metavar="score|skill|share",
            autocompletion=offering(["score", "skill", "share"]),
        ),
    ] = "score",
    within: Annotated[
        str,
        typer.Option(
            help="Stop once the interval's ends are within this factor.", metavar="FACTOR"
        ),
    ] = "1.5",
    max_runs: Annotated[
        str, typer.Option(help="Or else stop at this many runs for each: 8 or more.", metavar="N")
    ] = "40",
    versus: Annotated[
        list[str] | None,
        typer.Option(
            help="Add a control that differs in this setting. May be repeated, for more settings.",
            show_default="none",
            metavar="NAME=VALUE",
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Settings over the preset's, as for train.", metavar="FILE")
    ] = None,
    out: Annotated[Path, typer.Option(help="The sweep's folder.")] = Path("runs/thresholds"),
    same_version: SameVersion = False,
    as_json: AsJson = False,
    *,
    launch: Launch,
    settings: dict[str, Any],
) -> None:
    """Find the number of tasks, or any --over setting, from which a model generalises.

    Describe the runs by the flags of `train`, of which --M is only where the search starts, or by
    a sweep file. It trains in rounds, at the M that tell the most, and reuses any runs in OUT. Run
    the same command again to resume it or, with --slurm, to submit the next round.

    Example: tempdiv threshold --preset small-urn --R 100 --versus R=1
    """
    from tempdiv.store.folder import RunFolder
    from tempdiv.sweeps import search, slurm
    from tempdiv.sweeps.questions import Question

    sweep = _asked(source, config, settings, over)
    question = Question.of(sweep, over, by, within, max_runs, versus)
    if same_version:
        search.declare_same(question, out)
    if launch.slurm:
        now = search.next_round(question, out, math.inf)
        if now.to_train:
            for name in now.to_train:
                if (status := RunFolder(out / name).status()).state == "failed":
                    warn(describe(name, status))
            submission = slurm.submit(now.sweep, out, launch.resources, launch.tensorboard)
            warn("Once these jobs have ended, run the same command again for the next round.")
            return announce(submission, len(now.sweep.runs), out, as_json)
    _search_here(question, out, launch)

    table, files = search.answer(question, out)
    rows = table.to_dict("records")
    if as_json:
        paths = [str(path) for path in files]
        print_json({"folder": str(out), "by": by.lower(), "thresholds": rows, "files": paths})
    else:
        _print_answer(rows, question, files)
    raise typer.Exit(0 if table["threshold"].notna().all() else 1)


def _asked(source: Path | None, file: Path | None, settings: dict[str, Any], over: str) -> "Sweep":
    from tempdiv.sweeps.grid import read_grid
    from tempdiv.sweeps.threshold import of_one

    if source is None:
        asked = new_run(settings, file, None, None)
        if asked.seeds is not None and not asked.config.init_from:
            raise InputError(f"The search chooses the seeds: leave `seeds` out of {file}.")
        return of_one(asked.preset, asked.config, over)
    for name, value in {"config": file, **settings}.items():
        if value is not None:
            raise InputError(f"{as_flag(name)} does not apply with {source}: put it in that file.")
    return read_grid(source, known_figures=())


def _search_here(question: "Question", out: Path, launch: Launch) -> None:
    from tempdiv.runs.board import Board
    from tempdiv.sweeps import search

    board = Board(launch.tensorboard)
    with show_progress() as progress:
        search.search_here(
            question,
            out,
            search.Machine(launch.workers, launch.pack, launch.device),
            progress,
            on_round=lambda names: warn(
                f"A round of {len(names)} run{'s' * (len(names) > 1)} begins."
            ),
            on_finish=lambda name, status: warn(describe(name, status)),
            on_metrics=lambda row: board.update(out / row["run"]),
        )


def _print_answer(rows: list[Row], question: "Question", files: list[Path]) -> None:
    from tempdiv.tables.thresholds import ratio_in_words
    from tempdiv.tables.words import short_name
    from tempdiv.thresholds.curve import Threshold

    measure = question.measure
    setting, mean = short_name(question.over), f"the mean {measure.name} on new tasks"
    passes = "rises above" if setting == "M" else "crosses"
    print(f"The {setting} at which {mean} {passes} {measure.level:g}:\n")
    numbers = ("threshold", "low", "high")
    cells = [(x["configuration"], *(rounded(x[name]) for name in numbers), x["runs"]) for x in rows]
    print_table(["", f"threshold {setting}", "95% from", "to", "runs"], cells)
    print()
    for row in rows:
        print(paragraph(f"{row['configuration']}:", row["reason"]))
    for row in rows:
        if not math.isnan(row["ratio"]):
            ratio = Threshold(row["ratio"], row["ratio_low"], row["ratio_high"])
            print("\n" + paragraph(ratio_in_words(row["configuration"], row["control"], ratio)))
    if files:
        picture, _, numbers = files
        print(f"\nPicture: {picture}\nTable: {numbers}")
