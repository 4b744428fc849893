"""`tempdiv plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv._common.progress import show_progress

from .output import AsJson, Where, fits, print_json

if TYPE_CHECKING:
    import pandas as pd

_AXES, _PRINT = "The axes of one figure", "For print"
_MOST_ROWS_ALONE, _MOST_ROWS_AMONG_OTHERS = 40, 12


def _axis(text: str, default: str = "none") -> Any:
    return typer.Option(help=text, show_default=default, metavar="NAME", rich_help_panel=_AXES)


def plot(
    folders: Annotated[
        list[Path], typer.Argument(help="Folders of runs or sweeps.", metavar="DIR")
    ],
    x: Annotated[
        str | None,
        _axis(
            "A setting or metric, or step, score, skill, share, threshold, skill_threshold, "
            "share_threshold, drift, run or folder.",
            "step",
        ),
    ] = None,
    y: Annotated[str | None, _axis("What the other axis shows, named as for --x.", "score")] = None,
    hue: Annotated[str | None, _axis("A line for each value of this.")] = None,
    col: Annotated[str | None, _axis("A panel for each value of this.")] = None,
    heat: Annotated[
        str | None, _axis("Colour a grid of --x by --y by this. By default the grid is M by step.")
    ] = None,
    versus: Annotated[
        list[str] | None,
        typer.Option(
            help="Draw the differences from the runs with this setting, as R=1, paired by seed.",
            show_default="none",
            metavar="NAME=VALUE",
            rich_help_panel=_AXES,
        ),
    ] = None,
    width: Annotated[
        str | None,
        typer.Option(
            help="The exact width, for print.",
            show_default="for the screen",
            metavar="INCHES",
            rich_help_panel=_PRINT,
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            help="Rename an axis, or an entry of the legend. May be repeated.",
            show_default="none",
            metavar="NAME=TEXT",
            rich_help_panel=_PRINT,
        ),
    ] = None,
    latex: Annotated[
        bool,
        typer.Option(
            "--latex",
            help="Write the figure's table in LaTeX too, with booktabs.",
            rich_help_panel=_PRINT,
        ),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to write.", show_default="DIR/figures; for several, figures"),
    ] = None,
    where: Where = None,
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
    """Draw runs and sweeps, and write their tables.

    Figures are PNG and PDF, and tables are CSV. Small tables are printed too. With any flag from
    --x to --latex it draws just that one figure, as a mean over seeds.

    Example: tempdiv plot runs/grid --x M --y score --hue drift
    """
    import pandas as pd

    from tempdiv.devices import hardware
    from tempdiv.plots.output import write
    from tempdiv.plots.requests import Request, products_asked, usual_folder
    from tempdiv.studies.report import every_product

    hardware.keep_to_cpu()  # Training may hold the accelerator.
    request = Request(x, y, hue, col, heat, width, label or None, latex, versus or None)
    if len(folders) == 1 and request == Request():
        products = every_product(folders[0], exclude or [], where)
    else:
        products = products_asked(folders, request, exclude or [], where)
    with show_progress("figures") as on_progress:
        written = write(out or usual_folder(folders, where), products, on_progress)
    if as_json:
        print_json({"files": [str(path) for path in written]})
    else:
        print(*written, sep="\n")
        _print_small_tables({name: x for name, x in products if isinstance(x, pd.DataFrame)})


def _print_small_tables(tables: "dict[str, pd.DataFrame]") -> None:
    """The one table that was asked for or, of several, each short one that fits the terminal."""
    from tempdiv.tables.printing import as_lines

    is_alone, printed = len(tables) == 1, set()
    for name, table in tables.items():
        if not 0 < len(table) <= (_MOST_ROWS_ALONE if is_alone else _MOST_ROWS_AMONG_OTHERS):
            continue
        lines = as_lines(table)
        if is_alone:
            print(f"\n{lines}")
        elif fits(lines) and lines not in printed:
            print(f"\n{name}\n{lines}")
            printed.add(lines)
