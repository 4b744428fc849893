"""`tempdiv forecast`."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv.text import warn

from .output import AsJson, print_json, print_table

if TYPE_CHECKING:
    from tempdiv.tables.forecasts import Forecast


def forecast(
    folder: Annotated[Path, typer.Argument(help="Stationary and drifting runs.", metavar="DIR")],
    window_shape: Annotated[
        str,
        typer.Option(
            help="Whether a task that has gone counts in full within the window and then not at "
            "all, or fades exponentially.",
            metavar="sharp|fading",
        ),
    ] = "sharp",
    as_json: AsJson = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Predict a run that was never trained.

    It fits a window of recent tasks to the folder's runs, and predicts the share, the skill and
    their thresholds. Give the run to predict by the flags of `train`. Any beside M and the drift,
    such as --process or --learning-rate, choose among the folder's runs.

    Example: tempdiv forecast runs/grid --M 8 --R 50
    """
    tempdiv.use_all_cores()
    from tempdiv.tables.comparison import in_words
    from tempdiv.tables.laws import of_tasks

    given = {name: x for name, x in settings.items() if x is not None}
    found = tempdiv.forecast(folder, **given | {"window_shape": window_shape})
    asked = {k: x for k, x in found.config.given().items() if k in ["process", *of_tasks()]}
    for text in found.warnings:
        warn(text)
    if as_json:
        shown = {k: x for k, x in vars(found).items() if k not in ("config", "cells")}
        shown["skill"] = found.skill and dataclasses.asdict(found.skill)
        print_json(shown | {"settings": asked})
        return
    print(f"For {', '.join(in_words(*x) for x in asked.items())}:\n")
    _print_predictions(found)
    print(f"\nIts effective diversity is {found.effective_diversity:.3g}.")
    if not math.isnan(found.errors["law"]):
        print()
        _print_errors(found)


def _print_predictions(found: "Forecast") -> None:
    rows = {
        "share on new tasks": (found.share, *found.share_interval),
        "  threshold M": (found.threshold, *found.threshold_interval),
        "  window in steps": (found.window, *found.window_interval),
    }
    if skill := found.skill:
        rows |= {
            "skill on new tasks": (skill.value, *skill.interval),
            "  threshold M, by skill": (skill.threshold, *skill.threshold_interval),
            "  window in steps, by skill": (skill.window, *skill.window_interval),
        }
    print_table(
        ["", "forecast", "95% from", "to"],
        [(text, *(_number(x, "threshold" in text) for x in row)) for text, row in rows.items()],
    )


def _print_errors(found: "Forecast") -> None:
    from tempdiv.tables.forecasts import RIVALS_IN_WORDS

    errors = {"share": found.errors} | ({"skill": found.skill.errors} if found.skill else {})
    accounts = {"law": f"the law, with a {found.window_shape} window", **RIVALS_IN_WORDS}
    accounts["noise"] = "(the seeds' noise)"
    print_table(
        ["error on cells left out of the fit", *errors],
        [(text, *(f"{x[name]:.3f}" for x in errors.values())) for name, text in accounts.items()],
    )


def _number(value: float, is_threshold: bool) -> str | None:
    if math.isnan(value):
        return None
    if is_threshold and value in (0, math.inf):
        return "above all" if value else "below all"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
