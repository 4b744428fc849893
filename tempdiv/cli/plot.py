"""`tempdiv plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .output import AsJson, print_json
from .progress import show_progress


def _axis(text: str, default: str = "none") -> Any:
    return typer.Option(help=text, show_default=default, metavar="NAME")


def plot(
    folders: Annotated[
        list[Path], typer.Argument(help="Folders of runs or sweeps.", metavar="DIR...")
    ],
    x: Annotated[
        str | None,
        _axis(
            "A setting or metric, or step, share, skill, threshold, skill_threshold, drift, run "
            "or folder.",
            "step",
        ),
    ] = None,
    y: Annotated[str | None, _axis("Likewise.", "share")] = None,
    hue: Annotated[str | None, _axis("A line for each value of this.")] = None,
    col: Annotated[str | None, _axis("A panel for each value of this.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to write.", show_default="DIR/figures; for several, figures"),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            help="Leave out a run or cell, by its path or its folder within DIR, or give `flagged` "
            "for every seed that spiked or drifted. May be repeated.",
            show_default="none",
            metavar="RUN",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw runs and sweeps, as PNG and PDF, and write their tables as CSV.

    With any of --x, --y, --hue and --col, draw just that figure, with bands over seeds.
    """
    import tempdiv

    with show_progress("figures") as on_progress:
        if len(folders) == 1 and not (x or y or hue or col):
            written = tempdiv.plot(folders[0], out, exclude or [], on_progress)
        else:
            from tempdiv.report.comparison import plot_comparison

            out = out or Path(folders[0] if len(folders) == 1 else "", "figures")
            written = plot_comparison(folders, [x, y, hue, col], out, exclude or [], on_progress)
    if as_json:
        print_json({"files": [str(path) for path in written]})
    else:
        print(*(path for path in written if path.suffix != ".pdf"), sep="\n")
