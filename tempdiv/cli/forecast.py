"""`tempdiv forecast`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import tempdiv

from .output import AsJson, print_json, print_table, warn


def forecast(
    folder: Annotated[Path, typer.Argument(help="Still and drifting runs.", metavar="DIR")],
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Predict the share and the threshold under a drift that was never trained.

    Give the run to predict by the flags of `train`, such as --M 8 --R 50 or --gamma 0.003. Any
    others, such as --process or --learning-rate, choose among the folder's runs.
    """
    tempdiv.use_all_cores()
    from tempdiv.tables.comparison import in_words
    from tempdiv.tables.laws import of_tasks

    found = tempdiv.forecast(folder, **settings)
    asked = {k: x for k, x in found.config.given().items() if k in ["process", *of_tasks()]}
    for text in found.warnings:
        warn(text)
    if as_json:
        shown = {k: x for k, x in vars(found).items() if k not in ("config", "cells")}
        print_json(shown | {"settings": asked})
        return
    print(f"For {', '.join(in_words(*x) for x in asked.items())}:\n")
    labels = {
        "share": "share on new tasks",
        "threshold": "threshold M",
        "window": "window in steps",
    }
    rows = [
        (
            text,
            *(
                _number(x, name)
                for x in (getattr(found, name), *getattr(found, f"{name}_interval"))
            ),
        )
        for name, text in labels.items()
    ]
    print_table(["", "forecast", "95% from", "to"], rows)
    print(f"\nIts effective diversity is {found.effective_diversity:.3g}.")
    if not math.isnan(found.errors["law"]):
        print(
            "On cells left out of the fit, the share's error is {law:.3f}. With no window it is "
            "{no_window:.3f},\nwith total diversity {total:.3f}, and the seeds' noise is "
            "{noise:.3f}.".format_map(found.errors)
        )


def _number(value: float, name: str) -> str | None:
    if math.isnan(value):
        return None
    if name == "threshold" and value in (0, math.inf):
        return "above all" if value else "below all"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
