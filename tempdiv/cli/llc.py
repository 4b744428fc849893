"""`tempdiv llc`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import tempdiv

from .evaluate import Checkpoints, Seed
from .output import AsJson, print_json, print_table, warn
from .progress import show_progress

_DRIFT = "The tasks drift, so these weights are not at a minimum of their present loss."


def _number(text: str) -> Any:
    return typer.Option(help=text, metavar="N")


def llc(
    checkpoint: Checkpoints,
    n_beta: Annotated[str, _number("nβ, the weight of the loss.")] = "60",
    step_size: Annotated[str, _number("ε, the sampler's step.")] = "1e-4",
    localisation: Annotated[str, _number("γ, the pull back to the trained weights.")] = "100",
    chains: Annotated[str, _number("Independent chains.")] = "8",
    draws: Annotated[str, _number("The steps of a chain that count.")] = "500",
    burn_in: Annotated[str, _number("The steps before those.")] = "500",
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The picture's .png file, or a folder for it. A CSV goes beside it.",
            show_default="the checkpoint's folder",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the local learning coefficient: how many parameters a model effectively uses."""
    tempdiv.use_all_cores()
    import pandas as pd

    from tempdiv.measure.coefficient import is_drifting
    from tempdiv.store import files, header
    from tempdiv.tables.export import write_csv

    is_curve = header.is_series(checkpoint)
    paths = header.kept(checkpoint) if is_curve else [header.locate(checkpoint)]
    picture = out or paths[0].parent
    if picture.suffix.lower() != ".png":
        picture /= "llc.png" if is_curve else f"{paths[0].stem}-llc.png"
    files.make_folder(picture.parent)
    asked: dict[str, Any] = {"n_beta": n_beta, "step_size": step_size, "localisation": localisation}
    asked |= {"chains": chains, "draws": draws, "burn_in": burn_in, "seed": seed}

    found, rows = {}, []
    with show_progress() as progress:
        for i, run in enumerate(map(tempdiv.load, paths)):
            x = found[run.step] = tempdiv.llc(
                run,
                on_progress=lambda done, n, i=i: progress(i * n + done, len(paths) * n),
                **asked,
            )
            doubts = [*x.warnings, *[_DRIFT] * is_drifting(run)]
            rows.append(
                {"step": run.step, "llc": float(x.mean), "sem": float(x.sem), "warnings": doubts}
            )

    last, title = found[rows[-1]["step"]], f"After {rows[-1]['step']:,} steps"
    plots = tempdiv.plots
    (plots.coefficient_figure(found) if is_curve else plots.traces_figure(last, title)).savefig(
        picture
    )
    table = pd.DataFrame([x | {"warnings": " ".join(x["warnings"])} | last.settings for x in rows])
    files_written = {
        "picture": str(picture),
        "table": str(write_csv(table, picture.with_suffix(".csv"))),
    }
    for text in dict.fromkeys(text for x in rows for text in x["warnings"]):
        steps = ", ".join(str(x["step"]) for x in rows if text in x["warnings"])
        warn(f"Warning{f' at step {steps}' * is_curve}: {text}")
    if as_json:
        curve = {"checkpoints": rows} if is_curve else {}
        print_json(rows[-1] | {"settings": last.settings, **curve, **files_written})
    else:
        print_table(["step", "llc", "sem"], [(x["step"], x["llc"], x["sem"]) for x in rows])
        settings = " ".join(f"--{k.replace('_', '-')} {x:g}" for k, x in last.settings.items())
        print(f"\nCompare it only with others at {settings}.\nPicture: {picture}")
    raise typer.Exit(0 if all(abs(x["llc"]) < 1e6 for x in rows) else 1)
