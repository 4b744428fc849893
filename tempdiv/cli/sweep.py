"""`tempdiv sweep`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv.errors import InputError, either
from tempdiv.sweeps.studies import SCALES, STUDIES

from .output import AsJson, duration, offering, print_json, suggest, warn
from .progress import show_progress
from .status import describe, report

if TYPE_CHECKING:
    from tempdiv.sweeps.grid import Sweep
    from tempdiv.sweeps.slurm import Submission


def _slurm(text: str, default: str, metavar: str = "N") -> Any:
    return typer.Option(help=text, show_default=default, metavar=metavar)


def _sources(incomplete: str) -> list[str]:
    folder = Path(incomplete.rpartition("/")[0])
    return [*STUDIES, *map(str, folder.glob("*.toml")), *(f"{x}/" for x in folder.glob("*/"))]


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
            metavar="small|paper",
            autocompletion=offering(SCALES),
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The sweep's folder.", show_default="runs/FILE or runs/studies-SCALE"),
    ] = None,
    workers: Annotated[
        str | None,
        typer.Option(
            help="The most runs at once.", show_default="one per GPU or core", metavar="N"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and estimate their time here.")
    ] = False,
    as_json: AsJson = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit a job for each run.")] = False,
    partition: Annotated[str | None, _slurm("The partition.", "the cluster's", "NAME")] = None,
    account: Annotated[str | None, _slurm("The account to charge.", "yours", "NAME")] = None,
    time: Annotated[
        str | None, _slurm("A job's limit, after which it requeues.", "240", "MINUTES|H:MM:SS")
    ] = None,
    gpus: Annotated[str | None, _slurm("GPUs for a job.", "0")] = None,
    cpus: Annotated[str | None, _slurm("Cores for a job.", "1")] = None,
    mem: Annotated[
        str | None, _slurm("Memory for a job, such as 8G.", "the cluster's", "SIZE")
    ] = None,
    concurrency: Annotated[str | None, _slurm("The most jobs at once.", "64")] = None,
) -> None:
    """Train a grid of runs, here or on Slurm. Run it again to resume or extend it."""
    from tempdiv.config.values import count
    from tempdiv.sweeps import grid, local
    from tempdiv.sweeps.slurm import Resources, submit

    asked = {"partition": partition, "account": account, "time": time, "gpus": gpus}
    asked |= {"cpus": cpus, "mem": mem, "concurrency": concurrency}
    asked = {name: value for name, value in asked.items() if value is not None}
    if asked and not slurm:
        raise InputError(f"--{next(iter(asked))} applies only to Slurm: add --slurm.")
    if slurm and workers is not None:
        raise InputError(f"--workers {workers} does not apply with --slurm: use --concurrency.")
    resources = Resources.parse(**asked)
    number = None if workers is None else count("--workers", workers, 1, 2**16)
    runs, out = grid.read_sweep(source, scale), out or grid.default_folder(source, scale)

    if dry_run:
        _rehearse(runs, out, number, as_json)
    elif slurm:
        _announce(submit(runs, out, resources), len(runs.runs), out, as_json)
    else:
        with show_progress() as progress:
            ended = local.run_sweep(
                runs,
                out,
                workers=number,
                on_progress=progress,
                on_finish=lambda name, status: warn(describe(name, status)),
            )
        table = _posteriors(runs, out)
        report(ended, as_json, folder=str(out), **table)
        if not as_json:
            if table:
                print("Table:", table["table"])
            suggest("plot", out)
        raise typer.Exit(0 if all(x.state == "done" for x in ended.values()) else 1)


def _announce(result: "Submission", num_runs: int, out: Path, as_json: bool) -> None:
    if as_json:
        print_json({"folder": str(out), **asdict(result)})
    else:
        print(f"Submitted {len(result.submitted)} of {num_runs} runs.")
        for name, reason in result.skipped.items():
            print(f"Skipped {name}: {reason}")
        if result.message:
            print(result.message)
        if len(result.submitted) + len(result.remaining) + len(result.skipped) < num_runs:
            print("The rest are finished, queued or running.")
        suggest("status", out)
    if result.skipped or (result.remaining and not result.submitted):
        raise typer.Exit(1)


def _posteriors(sweep: "Sweep", out: Path) -> dict[str, Any]:
    """Write the table of the runs that train nothing, if there are any."""
    if not (names := [name for name, x in sweep.runs.items() if not x.train]):
        return {}
    from tempdiv.tables.posteriors import write_posteriors

    return {"priors": names, "table": str(write_posteriors(sweep, out))}


def _rehearse(sweep: "Sweep", out: Path, workers: int | None, as_json: bool) -> None:
    from tempdiv.sweeps.folder import unfinished
    from tempdiv.sweeps.local import estimate_seconds

    left = unfinished(sweep, out)
    if not as_json:
        for name in sweep.runs:
            print("to do   " if name in left else "finished", out / name, flush=True)
    seconds = estimate_seconds(sweep, out, workers)
    if as_json:
        runs = [
            {"run": name, "finished": name not in left, "config": config.model_dump()}
            for name, config in sweep.runs.items()
        ]
        print_json({"folder": str(out), "runs": runs, "estimated_seconds": seconds})
    else:
        print(
            f"{len(sweep.runs)} runs, {len(left)} to do: about {duration(seconds)} on this machine."
        )
