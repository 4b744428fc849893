"""`tempdiv train`."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv._common.progress import show_progress
from tempdiv._common.text import duration, warn
from tempdiv.runs import signals

from .output import AsJson, SameVersion, TensorBoard, print_json
from .settings import Asked, new_run, stored_run

if TYPE_CHECKING:
    from tempdiv.config import Config
    from tempdiv.problems import Problem
    from tempdiv.runs.board import Board
    from tempdiv.runs.driver import Outcome
    from tempdiv.runs.opening import OpenRun
    from tempdiv.training import Experiment


def train(
    config: Annotated[
        Path | None,
        typer.Option(
            help="Settings over the preset's: TOML or JSON, keyed as the flags are.",
            metavar="FILE",
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            help="Train this many seeds, from --seed up, into OUT/seed-N.", metavar="COUNT"
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The run's folder.", show_default="named from the settings, in runs/"),
    ] = None,
    force_restart: Annotated[
        bool, typer.Option("--force-restart", help="Discard the run in OUT and start over.")
    ] = False,
    same_version: SameVersion = False,
    resume: Annotated[
        Path | None,
        typer.Option(
            help="Go on with the run or seeds in this folder, under their own settings. "
            "With --num-steps, extend them to that many in all.",
            metavar="DIR",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the settings, folder, size and time, and stop.")
    ] = False,
    tensorboard: TensorBoard = None,
    as_json: AsJson = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Train a model, or resume its training.

    It ends by comparing the model with two references. One knows the present training tasks, and so
    memorises. The other knows only the prior that tasks are drawn from, and so generalises. In
    regression they are dMMSE, the discrete minimum mean squared error predictor, and ridge
    regression.

    Flags win over --config, which wins over the preset. The defaults shown are those of small.

    Example: tempdiv train --M 8 --R 100 --out runs/first
    """
    from tempdiv.runs.board import Board
    from tempdiv.store.seeds import place_seeds

    board = Board(tensorboard)
    if resume:
        asked = stored_run(settings, resume, config=config, out=out, seeds=seeds)
    else:
        asked = new_run(settings, config, out, seeds)
    places = place_seeds(asked.config, asked.out, asked.seeds, asked.known)
    choices = {"force_restart": force_restart, "same_version": same_version, "dry_run": dry_run}
    with signals.deferred():
        from tempdiv.runs.opening import open_runs

        tempdiv.use_all_cores()
        with open_runs(places, None, **choices) as runs:
            if dry_run:
                return _print_dry_run(asked, runs, as_json)
            outcomes = _train_with_progress(asked, runs, board)
    _print_results(asked, outcomes, runs[0].experiment.posed, as_json)


def _train_with_progress(asked: Asked, runs: list["OpenRun"], board: "Board") -> list["Outcome"]:
    """Train the runs, and say how that goes."""
    from tempdiv.devices.hardware import Hardware
    from tempdiv.devices.precision import arithmetic
    from tempdiv.runs.driver import train_to_end

    if asked.config.init_from and runs[0].initial:
        warn(_start_in_words(asked.config, runs[0].initial))
    devices = f"{Hardware.here()}, in {arithmetic(asked.config.precision or 'fp32')}"
    announce_once = functools.cache(lambda: warn(f"Training on {devices}."))
    folders = {run.record.seed: run.folder.path for run in runs}
    loss_note = ""

    def on_progress(done: int, total: int) -> None:
        announce_once()
        progress(done, total)

    def on_loss(loss: float) -> None:
        nonlocal loss_note
        loss_note = f", loss {loss:.3g}"

    with show_progress(note=lambda: loss_note) as progress:
        outcomes = train_to_end(
            runs, on_progress, lambda row: board.update(folders[row["seed"]]), on_loss
        )
    for folder in folders.values():  # Those that had finished already are logged too.
        board.update(folder)
    return outcomes


def _print_results(
    asked: Asked, outcomes: list["Outcome"], problem: "Problem", as_json: bool
) -> None:
    from .summary import print_summary

    if not any(outcome.trained or outcome.status.state == "diverged" for outcome in outcomes):
        warn(f"{asked.out} has already finished. Add --force-restart to train it again.")
    reports = list(map(_report, outcomes))
    num_seeds = None if asked.seeds is None else len(outcomes)
    if as_json:
        print_json({"folder": str(asked.out), "runs": reports} if num_seeds else reports[0])
    elif ended := [report for report in reports if report["state"] == "done"]:
        print_summary(ended, asked.config, problem, asked.out, num_seeds)
    for outcome in outcomes:
        if outcome.status.state == "done" and outcome.status.message:
            warn(f"Seed {outcome.seed}: {outcome.status.message}")
    diverged = [outcome for outcome in outcomes if outcome.status.state == "diverged"]
    for outcome in diverged:
        warn(
            f"Seed {outcome.seed} diverged: {outcome.status.message}. "
            f"{outcome.folder / 'ckpt.eqx'} keeps step {outcome.status.step:,}. "
            "Try a lower --learning-rate."
        )
    raise typer.Exit(1 if diverged else 0)


def _report(outcome: "Outcome") -> dict[str, Any]:
    return outcome.metrics | {
        "seed": outcome.seed,
        "state": outcome.status.state,
        **outcome.verdict._asdict(),
        "checkpoint": str(outcome.folder / "ckpt.eqx"),
    }


def _print_dry_run(asked: Asked, runs: list["OpenRun"], as_json: bool) -> None:
    import equinox as eqx
    import jax

    from tempdiv.runs.timing import seconds_per_step
    from tempdiv.store.configuring import as_file, as_toml
    from tempdiv.sweeps.estimate import sequences_per_step

    config, experiment = asked.config, runs[0].experiment
    going = [x for x in runs if not x.stored or x.folder.recorded_status().state != "diverged"]
    left = sum(config.last_step - (run.stored.step if run.stored else 0) for run in going)
    shapes = jax.tree.leaves(eqx.filter_eval_shape(experiment.make_model, jax.random.key(0)))
    weights = sum(leaf.size for leaf in shapes if isinstance(leaf, jax.ShapeDtypeStruct))
    with_measuring = sequences_per_step(config) / config.batch_size
    seconds = left * with_measuring * seconds_per_step(experiment) if left else 0.0
    settings = as_file(config)
    if len(runs) > 1:
        settings = settings | {"seeds": len(runs)}
    if as_json:
        sizes = {"weights": weights, "steps_left": left, "estimated_seconds": seconds}
        print_json({"folder": str(asked.out), "settings": settings, **sizes})
        return
    time = f"{left:,} steps to do, in about {duration(seconds)} on this machine once compiled"
    comments = [f"Folder: {asked.out}", f"Size: {weights:,} weights", f"Time: {time}"]
    print(as_toml(settings, comments), end="")


def _start_in_words(config: "Config", initial: "Experiment") -> str:
    if config.tasks or not config.stages()[0].num_tasks:
        tasks = "but not its tasks"
    elif initial.start and initial.start.tasks is not None:
        tasks = "and keeping its tasks"
    else:
        tasks = "with new tasks, since it has another number of them"
    return f"Starting from the weights of {config.init_from}, {tasks}."
