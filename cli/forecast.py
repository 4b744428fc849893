"""`tempdiv forecast`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv._common.text import rounded, warn

from .output import AsJson, print_json, print_table

if TYPE_CHECKING:
    from tempdiv.studies.law.forecast import Prediction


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
    such as --process or --learning-rate, choose among the folder's runs. It refuses where a rival
    without a window does as well, or where the runs cannot test the window.

    Example: tempdiv forecast runs/grid --M 8 --R 50
    """
    tempdiv.use_all_cores()
    from tempdiv.studies.law.series import of_tasks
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
        shown["share"], shown["share_interval"] = shown.pop("value"), shown.pop("interval")
        shown["skill"] = dataclasses.asdict(prediction.skill) if prediction.skill else None
        print_json(shown | {"settings": asked})
        return
    print(f"For {', '.join(in_words(name, value) for name, value in asked.items())}:\n")
    measures = {"share": prediction, "skill": prediction.skill}
    measures = {name: own for name, own in measures.items() if own and not own.refusal}
    rows = [row for name, own in measures.items() for row in _rows(name, own)]
    print_table(["", "forecast", "95% from", "to"], rows)
    print()
    _print_errors(measures, prediction.window_shape)


def _rows(name: str, prediction: "Prediction") -> list[tuple[str | None, ...]]:
    thresholds = [
        f"under {prediction.least}" if size == 0 else rounded(size)
        for size in (prediction.threshold, *prediction.threshold_interval)
    ]
    return [
        (f"{name} on new tasks", *map(rounded, (prediction.value, *prediction.interval))),
        ("  threshold M", *thresholds),
        ("  window in steps", *map(rounded, (prediction.window, *prediction.window_interval))),
        ("  effective diversity", rounded(prediction.effective_diversity), "", ""),
    ]


def _print_errors(measures: dict[str, "Prediction"], window_shape: str) -> None:
    from tempdiv.studies.law.forecast import RIVALS_IN_WORDS

    accounts = {"law": f"a {window_shape} window", **RIVALS_IN_WORDS}
    accounts["noise"] = "(the seeds' noise)"
    rows = [
        (text, *(f"{own.errors[name]:.3f}" for own in measures.values()))
        for name, text in accounts.items()
    ]
    print_table(["error on cells left out of the fit", *measures], rows)
