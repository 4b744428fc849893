"""`tempdiv eval`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import tempdiv

from .output import AsJson, print_errors, print_json, print_metrics, print_table
from .progress import show_progress

Checkpoint = Annotated[Path, typer.Argument(help="A .eqx file or a run's folder.", metavar="CKPT")]
Checkpoints = Annotated[
    Path,
    typer.Argument(
        help="A .eqx file or a run's folder; or its `checkpoints`, for each of those.",
        metavar="CKPT",
    ),
]
Seed = Annotated[
    str | None,
    typer.Option(help="Decides the random draws.", show_default="the run's", metavar="N"),
]


def _also(what: str, letter: str) -> Any:
    return typer.Option(
        help=f"Also measure the error {what}.", show_default="none", metavar=f"{letter},{letter},…"
    )


def evaluate(
    checkpoint: Checkpoints,
    eval_batch_size: Annotated[
        str | None,
        typer.Option(help="Sequences of each kind.", show_default="the run's", metavar="N"),
    ] = None,
    shift: Annotated[
        str | None, _also("on tasks from N(m·1, I), for each m, such as 0,1,2,4", "M")
    ] = None,
    input_scale: Annotated[str | None, _also("with inputs multiplied by each S", "S")] = None,
    input_skew: Annotated[
        str | None, _also("with input variances that fall as 1/i^P over random axes", "P")
    ] = None,
    input_rank: Annotated[
        str | None, _also("with inputs in a random subspace of each dimension", "N")
    ] = None,
    noise_var: Annotated[str | None, _also("with each variance of the noise", "V")] = None,
    concentration: Annotated[
        str | None, _also("on tokens, with tasks from a Dirichlet prior of each concentration", "A")
    ] = None,
    by_position: Annotated[
        bool, typer.Option("--by-position", help="Show each of the K positions, too.")
    ] = False,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Measure a checkpoint's loss, and its distances to the reference predictors."""
    from tempdiv.store import header

    from . import verdict

    tempdiv.use_all_cores()
    measure = functools.partial(
        tempdiv.evaluate,
        eval_batch_size=eval_batch_size,
        seed=seed,
        shift=shift,
        input_scale=input_scale,
        input_skew=input_skew,
        input_rank=input_rank,
        noise_var=noise_var,
        concentration=concentration,
    )
    if header.is_series(checkpoint):
        _each(header.kept(checkpoint), measure, by_position, as_json)
        return
    run = tempdiv.load(checkpoint)
    metrics, problem = measure(run), run.experiment.posed
    roles = problem.roles
    reading = tempdiv.analysis.reading(metrics, problem.scale, roles)
    if as_json:
        print_json(metrics | {"reading": reading})
        return
    if by_position:
        curves = metrics["by_position"]
        names = [
            f"{side}_{x}"
            for side in ("id", "ood")
            for x in (
                "mse",
                f"delta_{roles.memorising}",
                "delta_pool",
                f"delta_{roles.generalising}",
            )
        ]
        names = [name for name in names if name in curves]
        rows = zip(*(curves[name] for name in names), strict=True)
        print_table(["k", *names], [(k, *row) for k, row in enumerate(rows, 1)])
        print()
    print_metrics(metrics, roles, run.experiment.measuring.metrics)
    print_errors({f"shift {x['shift']:g}": x for x in metrics.get("shifts", [])}, by_position)
    prompts = {f"{x['kind']} {x['value']:g}": x for x in metrics.get("prompts", [])}
    print_errors(prompts, by_position)
    if "generalisation_gap" in metrics:
        print(
            "\nGeneralisation gap in the loss: {generalisation_gap:.4f}, with "
            "{generalisation_gap_tasks:.4f} from new tasks and "
            "{generalisation_gap_sequences:.4f} from new sequences.".format_map(metrics)
        )
    print()
    verdict.say(f"After {run.step:,} steps.", verdict.in_words(reading, metrics, problem))


def _each(paths: list[Path], measure: Callable, by_position: bool, as_json: bool) -> None:
    """A row for each checkpoint."""
    if by_position and not as_json:
        raise tempdiv.InputError("--by-position needs one checkpoint: name a file, or add --json.")
    reports, roles = [], tempdiv.problems.Roles()
    with show_progress("checkpoints") as progress:
        for run in map(tempdiv.load, paths):
            progress(len(reports), len(paths))
            found, problem = measure(run), run.experiment.posed
            roles = problem.roles
            reports.append(
                found | {"reading": tempdiv.analysis.reading(found, problem.scale, roles)}
            )
    if as_json:
        print_json({"checkpoints": reports})
        return
    for x in reports:
        x |= {f"shift {y['shift']:g}": y["mse_mean"] for y in x.get("shifts", [])}
        x |= {f"{y['kind']} {y['value']:g}": y["mse_mean"] for y in x.get("prompts", [])}
    names = ["step", "id_mse", "ood_mse", *(f"ood_delta_{x}" for x in roles), f"ood_{roles.share}"]
    names += ["ood_skill", *(x for x in reports[0] if " " in x), "reading"]
    names = [name for name in names if any(x.get(name) is not None for x in reports)]
    print_table(names, [[x.get(name) for name in names] for x in reports])
