"""`tempdiv train`."""

import collections
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv._common.progress import show_progress
from tempdiv._common.text import duration, warn
from tempdiv.runs import signals

from .output import AsJson, SameVersion, TensorBoard, print_json
from .settings import new_run, stored_run

if TYPE_CHECKING:
    from tempdiv.config import Config
    from tempdiv.problems import Problem
    from tempdiv.runs.driver import Outcome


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
        chosen, out, seeds = stored_run(settings, resume, config=config, out=out, seeds=seeds)
    else:
        chosen, out, seeds = new_run(settings, config, out, seeds)
    places = place_seeds(chosen, out, seeds, force_restart, same_version)
    if dry_run:
        tempdiv.use_all_cores()
        from tempdiv.runs.driver import check

        check(places, force_restart)
        done = [0 if force_restart else folder.recorded_status().step for folder, _ in places]
        _rehearse(chosen, out, done, as_json)
        return

    folders = {config.seed: folder.path for folder, config in places}
    loss_note = collections.deque([""], maxlen=1)
    with signals.deferred(), show_progress(note=lambda: loss_note[0]) as progress:
        from tempdiv.config.build import build

        tempdiv.use_all_cores()
        first_folder, _ = places[0]
        if chosen.init_from and (force_restart or not first_folder.checkpoint.exists()):
            _say_start(chosen)
        announce_once = functools.cache(lambda: warn(f"Training on {_devices(chosen)}."))

        def on_progress(done: int, total: int) -> None:
            announce_once()
            progress(done, total)

        outcomes = tempdiv.run(
            chosen,
            out,
            seeds=seeds,
            force_restart=force_restart,
            same_version=same_version,
            on_progress=on_progress,
            on_metrics=lambda row: board.update(folders[row["seed"]]),
            on_loss=lambda loss: loss_note.append(f", loss {loss:.3g}"),
        )
    for folder in folders.values():  # Those that had finished already are logged too.
        board.update(folder)

    if not any(outcome.trained or outcome.status.state == "diverged" for outcome in outcomes):
        warn(f"{out} has already finished. Add --force-restart to train it again.")
    problem = build(chosen).posed
    reports = [_report(outcome, problem, chosen.metrics or ()) for outcome in outcomes]
    if as_json:
        print_json(reports[0] if seeds is None else {"folder": str(out), "runs": reports})
    elif ended := [report for report in reports if report["state"] == "done"]:
        from .summary import print_summary

        print_summary(ended, chosen, problem, out, seeds=None if seeds is None else len(outcomes))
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


def _rehearse(config: "Config", out: Path, done: list[int], as_json: bool) -> None:
    from tempdiv.config.build import build
    from tempdiv.runs import driver
    from tempdiv.store.configuring import as_file, as_toml
    from tempdiv.sweeps.local import sequences_per_step

    left = sum(config.last_step - step for step in done)
    weights = driver.count_weights(build(config))
    measured = sequences_per_step(config) / config.batch_size
    seconds = left * measured * driver.seconds_per_step(config) if left else 0.0
    settings = as_file(config)
    if len(done) > 1:
        settings = settings | {"seeds": len(done)}
    if as_json:
        sizes = {"weights": weights, "steps_left": left, "estimated_seconds": seconds}
        print_json({"folder": str(out), "settings": settings, **sizes})
        return
    time = f"{left:,} steps to do, in about {duration(seconds)} on this machine once compiled"
    comments = [f"Folder: {out}", f"Size: {weights:,} weights", f"Time: {time}"]
    print(as_toml(settings, comments), end="")


def _say_start(config: "Config") -> None:
    from tempdiv.config.build import build
    from tempdiv.runs.origin import started

    start = started(build(config), config).start
    if config.tasks or not config.stages()[0].num_tasks:
        tasks = "but not its tasks"
    elif start and start.tasks is not None:
        tasks = "and keeping its tasks"
    else:
        tasks = "with new tasks, since it has another number of them"
    warn(f"Starting from the weights of {config.init_from}, {tasks}.")


def _devices(config: "Config") -> str:
    from tempdiv.devices import spreading
    from tempdiv.devices.hardware import Hardware

    return f"{Hardware.here()}, in {spreading.arithmetic(config.precision or 'fp32')}"


def _report(outcome: "Outcome", problem: "Problem", own_metrics: Sequence[str]) -> dict[str, Any]:
    from tempdiv.analysis.measures import with_own_aside
    from tempdiv.instruments.verdict import judged
    from tempdiv.store.folder import RunFolder

    history = RunFolder(outcome.folder).rows() if outcome.status.state == "done" else []
    return with_own_aside(outcome.metrics, own_metrics) | {
        "seed": outcome.seed,
        "state": outcome.status.state,
        **judged(history, problem, own_metrics),
        "checkpoint": str(outcome.folder / "ckpt.eqx"),
    }
