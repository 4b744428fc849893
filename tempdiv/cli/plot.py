"""`tempdiv plot`."""

from pathlib import Path
from typing import Annotated

import typer

from .output import AsJson, print_json
from .progress import show_progress


def plot(
    folder: Annotated[Path, typer.Argument(help="A run's folder or a sweep's.", metavar="DIR")],
    out: Annotated[
        Path | None, typer.Option(help="Where to write.", show_default="DIR/figures")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            help="Leave out a run or cell, by its folder within DIR, or give `flagged` for every "
            "seed that spiked or drifted. May be repeated.",
            show_default="none",
            metavar="RUN",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw the figures of a run or a sweep, as PNG and PDF, and write its tables as CSV."""
    import tempdiv

    with show_progress("figures") as on_progress:
        written = tempdiv.plot(folder, out, exclude or [], on_progress)
    if as_json:
        print_json({"files": [str(path) for path in written]})
    else:
        print(*(path for path in written if path.suffix != ".pdf"), sep="\n")
