"""`tempdiv sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv._common.progress import show_progress
from tempdiv._common.text import duration, warn
from tempdiv.errors import InputError, either
from tempdiv.studies.catalogue import SCALES, STUDIES

from .launching import Launch, announce, launching
from .output import AsJson, SameVersion, offering, print_json, suggest
from .status import describe, report

if TYPE_CHECKING:
    from tempdiv.store.sweeps import Sweep


def _sources(incomplete: str) -> list[str]:
    folder = Path(incomplete.rpartition("/")[0])
    grids = [str(path) for path in folder.glob("*.toml")]
    subfolders = [f"{path}/" for path in folder.glob("*/")]
    return [*STUDIES, *grids, *subfolders]


@launching
def sweep(
    source: Annotated[
        str,
        typer.Argument(
            help=f"A TOML grid, or a study: {either(STUDIES)}.",
            autocompletion=_sources,
            metavar="STUDY_OR_TOML",
        ),
    ],
    scale: Annotated[
        str | None,
        typer.Option(
            help="A study's size.",
            show_default="small",
            metavar="|".join(SCALES),
            autocompletion=offering(SCALES),
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The sweep's folder.", show_default="runs/FILE or runs/studies-SCALE"),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="List the runs and packs, and estimate their time here."),
    ] = False,
    same_version: SameVersion = False,
    as_json: AsJson = False,
    *,
    launch: Launch,
) -> None:
    """Train a grid of runs, here or on Slurm.

    Run the same command again to resume the grid, or to add what is new in it.

    A dry run times the smallest model of each kind of run, and scales the others from it. Its
    estimate leaves out starting the workers, saving, what is measured only at a run's end, and runs
    that train nothing.

    Example: tempdiv sweep urn --dry-run
    """
    from tempdiv.runs.board import Board
    from tempdiv.studies import grids
    from tempdiv.sweeps import estimate, local
    from tempdiv.sweeps.allocation import Allocation
    from tempdiv.sweeps.folder import declare_same_versions, located, unfinished
    from tempdiv.sweeps.slurm import check_cluster, submit

    workers, pack, device, tensorboard, slurm, resources = launch
    board = Board(tensorboard)
    runs = grids.read_sweep(source, scale)
    out = out or grids.default_folder(source, scale)
    runs = located(runs, out)
    if same_version:
        if dry_run:
            raise InputError("--same-version writes in the runs' folders: leave out --dry-run.")
        declare_same_versions(runs, out)

    if dry_run and slurm:  # The estimate is for this machine, whatever the jobs will have.
        check_cluster(resources)
        allocation = Allocation.of(runs, None, 1, "auto")
        seconds = estimate.dry_run(runs, out, allocation, for_cluster=True)
        _list(runs, out, resources.packs(runs), seconds, as_json)
    elif slurm:
        for name in runs.runs.keys() - unfinished(runs, out).keys():  # These get no job.
            board.update(out / name)
        announce(submit(runs, out, resources, tensorboard), len(runs.runs), out, as_json)
    elif dry_run:
        allocation = Allocation.of(runs, workers, pack, device)
        _list(runs, out, allocation.packs, estimate.dry_run(runs, out, allocation), as_json)
    else:
        allocation = Allocation.of(runs, workers, pack, device)
        warn(f"Training on {allocation.hardware}.")
        with show_progress() as progress:
            ended = local.run_allocated(
                runs,
                out,
                allocation,
                progress,
                on_finish=lambda name, status: warn(describe(name, status)),
                on_metrics=lambda row: board.update(out / row["run"]),
            )
        for name in runs.runs:  # Those that had finished already are logged too.
            board.update(out / name)
        table = _posteriors(runs, out)
        report(ended, as_json, {}, folder=str(out), **table)
        if not as_json:
            if table:
                print("Table:", table["table"])
            suggest("plot", out)
        raise typer.Exit(0 if all(status.state == "done" for status in ended.values()) else 1)


def _posteriors(sweep: "Sweep", out: Path) -> dict[str, Any]:
    """Write the table of the runs that train nothing, if there are any."""
    names = [name for name, config in sweep.runs.items() if not config.train]
    if not names:
        return {}
    from tempdiv.studies.shift.posteriors import write_posteriors

    return {"priors": names, "table": str(write_posteriors(sweep, out))}


def _list(sweep: "Sweep", out: Path, packs: list[list[str]], seconds: float, as_json: bool) -> None:
    """What a dry run prints."""
    from tempdiv.sweeps.folder import unfinished

    left = unfinished(sweep, out)
    if as_json:
        runs = [
            {"run": name, "finished": name not in left, "config": config.model_dump()}
            for name, config in sweep.runs.items()
        ]
        print_json({"folder": str(out), "runs": runs, "packs": packs, "estimated_seconds": seconds})
        return
    is_packed = len(packs) < len(sweep.runs)
    for number, pack in enumerate(packs, 1):
        if is_packed:
            print(f"Pack {number}:")
        for name in pack:
            print("to do   " if name in left else "finished", out / name, flush=True)
    counted = f"{len(sweep.runs)} runs"
    if is_packed:
        counted += f" in {len(packs)} packs"
    estimate = f"about {duration(seconds)} on this machine"
    print(f"{counted}, {len(left)} to do: {estimate}.")
