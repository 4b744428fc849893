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
    from tempdiv.tables.laws import of_tasks
    from tempdiv.tables.words import in_words

    given = {name: value for name, value in settings.items() if value is not None}
    prediction = tempdiv.forecast(folder, **given | {"window_shape": window_shape})
    asked = {
        name: value
        for name, value in prediction.config.given().items()
        if name in ["process", *of_tasks()]
    }
    for text in prediction.warnings:
        warn(text)
    if as_json:
        shown = {
            name: value
            for name, value in vars(prediction).items()
            if name not in ("config", "cells")
        }
        shown["skill"] = dataclasses.asdict(prediction.skill) if prediction.skill else None
        print_json(shown | {"settings": asked})
        return
    print(f"For {', '.join(in_words(name, value) for name, value in asked.items())}:\n")
    _print_predictions(prediction)
    print(f"\nIts effective diversity is {prediction.effective_diversity:.3g}.")
    if not math.isnan(prediction.errors["law"]):
        print()
        _print_errors(prediction)


def _print_predictions(prediction: "Forecast") -> None:
    rows = {
        "share on new tasks": (prediction.share, *prediction.share_interval),
        "  threshold M": (prediction.threshold, *prediction.threshold_interval),
        "  window in steps": (prediction.window, *prediction.window_interval),
    }
    if skill := prediction.skill:
        rows |= {
            "skill on new tasks": (skill.value, *skill.interval),
            "  threshold M, by skill": (skill.threshold, *skill.threshold_interval),
            "  window in steps, by skill": (skill.window, *skill.window_interval),
        }
    lines = []
    for text, values in rows.items():
        is_threshold = "threshold" in text
        lines.append((text, *(_number(value, is_threshold) for value in values)))
    print_table(["", "forecast", "95% from", "to"], lines)


def _print_errors(prediction: "Forecast") -> None:
    from tempdiv.tables.forecasts import RIVALS_IN_WORDS

    errors = {"share": prediction.errors}
    if prediction.skill:
        errors["skill"] = prediction.skill.errors
    accounts = {"law": f"the law, with a {prediction.window_shape} window", **RIVALS_IN_WORDS}
    accounts["noise"] = "(the seeds' noise)"
    rows = []
    for name, text in accounts.items():
        rows.append((text, *(f"{by_account[name]:.3f}" for by_account in errors.values())))
    print_table(["error on cells left out of the fit", *errors], rows)


def _number(value: float, is_threshold: bool) -> str | None:
    if math.isnan(value):
        return None
    if is_threshold and value in (0, math.inf):
        return "above all" if value else "below all"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
