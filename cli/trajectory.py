"""`tempdiv trajectory`."""

import functools
from pathlib import Path
from typing import Annotated

import typer

import tempdiv
from tempdiv._common.progress import show_progress

from .output import AsJson, print_json, print_table


def trajectory(
    folders: Annotated[
        list[Path],
        typer.Argument(help="Runs that kept checkpoints, or folders of them.", metavar="DIR"),
    ],
    sequences: Annotated[
        str | None,
        typer.Option(
            help="Those that all checkpoints predict.",
            show_default="512, or fewer long ones",
            metavar="N",
        ),
    ] = None,
    seed: Annotated[str, typer.Option(help="Decides the sequences.", metavar="N")] = "0",
    out: Annotated[
        Path | None,
        typer.Option(help="Where to write.", show_default="DIR/figures; for several, figures"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw the paths of runs' predictions over training.

    One principal component analysis of all their kept checkpoints gives the plane, and the
    references are drawn in it too.

    Example: tempdiv trajectory runs/first runs/second
    """
    tempdiv.use_all_cores()
    from tempdiv.plots.output import write

    with show_progress("checkpoints") as progress:
        projection = tempdiv.trajectory(
            *folders, sequences=sequences, seed=seed, on_progress=progress
        )
    if out is None:
        home = folders[0].parent if folders[0].name == "checkpoints" else folders[0]
        out = home / "figures" if len(folders) == 1 else Path("figures")
    drawing = functools.partial(tempdiv.plots.trajectory_figure, projection)
    table, picture, *_ = write(out, [("trajectory", projection.points), ("trajectory", drawing)])

    first_run = projection.points[projection.points["run"] == projection.points["run"].iloc[0]]
    ends = first_run.groupby("predictor", sort=False)[["pc1", "pc2"]].last()
    places = dict(zip(ends.index, ends.to_numpy().tolist(), strict=True))
    explained = projection.explained_variance.tolist()
    if as_json:
        del places["model"]
        files = {"coordinates": str(table), "picture": str(picture)}
        print_json({"explained_variance": explained, "references": places, **files})
        return
    rows = [("share of the variance", *explained)]
    rows += [(name, *place) for name, place in places.items()]
    print_table([f"{first_run['run'].iloc[0]}, at its end", "PC 1", "PC 2"], rows)
    print(f"\nCoordinates: {table}\nPicture: {picture}")
