"""What the window hypothesis says of settings that were never trained: `tempdiv forecast`."""

import contextlib
import dataclasses
import math
import os
from typing import Any, get_args

import numpy as np
import pandas as pd

from tempdiv.analysis.measures import SHARE, SKILL
from tempdiv.config import Config
from tempdiv.config.fields import choose
from tempdiv.config.general import CHANGEABLE
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.registry import flag
from tempdiv.config.values import blaming
from tempdiv.errors import InputError
from tempdiv.studies.law.fit import WINDOWS, Band, Law, window_interval
from tempdiv.studies.law.series import (
    RIVALS,
    USUAL_SHAPE,
    DriftSeries,
    WindowShape,
    curve,
    is_stationary,
    kind_of,
    of_tasks,
    series_of,
)
from tempdiv.tables.reading import audited, read
from tempdiv.tables.words import as_text

Interval = tuple[float, float]

_NO_INTERVAL = (math.nan, math.nan)
_FEWEST_CELLS = 3
_SLACK = 1.01  # Numbers within this factor of each other count as equal.

RIVALS_IN_WORDS = {
    "constant": "one constant",
    "midpoint": "the midpoint of no window and total diversity",
    "no_window": "no window",
    "total": "total diversity",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prediction:
    """What the law of one measure predicts. With a `refusal`, which says why, its numbers are NaN.

    The 95% intervals of the `value` and of the `threshold` include the law's error on held-out
    cells, and that of the `window` is over seeds. A threshold of 0 is under `least`, the least M at
    which the law was tested, and an interval that ends at ∞ is open.

    `errors` are root mean squares over the held-out cells: of the `law`; of a `constant`, the mean
    of the others; of `no_window`, of `total` diversity and of the `midpoint` of those two; and the
    `noise` of a cell's mean.
    """

    value: float = math.nan
    interval: Interval = _NO_INTERVAL
    threshold: float = math.nan
    threshold_interval: Interval = _NO_INTERVAL
    least: float = math.nan
    window: float = math.nan
    window_interval: Interval = _NO_INTERVAL
    effective_diversity: float = math.nan
    errors: dict[str, float]
    refusal: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecast(Prediction):
    """The `Prediction` of the share for `config`, with that of the `skill` if the runs have one.

    `cells` has a row for each configuration in the fit of the share.
    """

    config: Config
    skill: Prediction | None
    window_shape: WindowShape
    warnings: list[str]
    cells: pd.DataFrame = dataclasses.field(repr=False)

    @property
    def share(self) -> float:
        return self.value

    @property
    def share_interval(self) -> Interval:
        return self.interval


def forecast(
    folder: str | os.PathLike, *, window_shape: str = USUAL_SHAPE, **settings: Any
) -> Forecast:
    """Fit one window to a folder's runs, and predict a run that was never trained.

    A measure is refused where a rival without a window predicts the folder's cells as well, or
    where those cells cannot test it for this run. If both are, it raises an `InputError`.

    Args:
        folder: Has stationary runs over M, and some runs under drift.
        window_shape: With "sharp", a task that has gone counts in full within the window, and then
            not at all. With "fading", it counts exponentially less with time.
        **settings: Those of the run to predict, such as `M=8, R=50`. Any beside M and the drift
            choose among the folder's runs.

    Returns:
        A forecast with the `share`, its `threshold` and the fitted `window`, each with an interval
        such as `share_interval`. `skill` has the same for the skill, whose own is its `value`.
        The numbers of a refused measure are NaN, and its `refusal` is the cause. `errors` are those
        of the window hypothesis, as `law`, and of its rivals, `warnings` say which runs were chosen
        and what was left out, and `cells` is a table of the configurations in the fit.

    Example:
        >>> prediction = tempdiv.forecast("runs/grid", M=8, R=50)
        >>> 0 < prediction.share < 1
        True
    """
    with blaming("--window-shape", window_shape):
        shape = choose(window_shape, get_args(WindowShape))
    layer = parse_layer(settings)
    if irrelevant := layer.keys() & {*CHANGEABLE, "seed"}:
        raise InputError(f"{flag(next(iter(irrelevant)))} changes no forecast: leave it out.")
    chosen, warnings = _choose(series_of(audited(read([folder]))), layer, folder)
    chosen = dataclasses.replace(chosen, shape=shape)
    base = _shared_settings(chosen)
    config = Config.of(base, layer)
    _require_alike(config, chosen.stationary[0].config, layer)

    measured = [series for series in map(chosen.by, (SHARE, SKILL)) if not series.lacks()]
    predictions = {series.measure: _predict(series, base, layer) for series in measured}
    refusals = [prediction.refusal for prediction in predictions.values() if prediction.refusal]
    if len(refusals) == len(predictions):
        raise InputError(" ".join(dict.fromkeys(refusals)))
    for measure, prediction in predictions.items():
        if prediction.refusal:
            warnings.append(f"The {measure.name} has no forecast. {prediction.refusal}")
        elif math.isnan(prediction.threshold):
            warnings.append(
                f"The {measure.name} has no threshold. That needs stationary runs on both sides of "
                f"{measure.level:g}, and a drift that leaves M free."
            )
    return Forecast(
        **vars(predictions[SHARE]),
        config=config,
        skill=predictions.get(SKILL),
        window_shape=shape,
        warnings=warnings,
        cells=chosen.table(chosen.evidence().fit()),
    )


def _shared_settings(series: DriftSeries) -> Layer:
    """Those of its runs, with no drift and the M of the middle one that drifts."""
    sizes = sorted(cell.config.num_tasks for cell in series.drifting)
    unused = {"tasks", "init_from", "pmc_window", "keep_checkpoints", "memory_size"}
    unused |= set(of_tasks())
    given = series.stationary[0].config.given()
    shared = {name: value for name, value in given.items() if name not in unused}
    return shared | {"task_diversity": sizes[len(sizes) // 2]}


def _predict(series: DriftSeries, base: Layer, layer: Layer) -> Prediction:
    if refusal := _untestable(series):
        return Prediction(errors={}, refusal=refusal)
    config, evidence = Config.of(base, layer), series.evidence()
    law = evidence.fit()
    cells = series.table(law)
    kind = "stationary" if is_stationary(config) else kind_of(config)
    fitted = series.stationary if kind == "stationary" else series.drifting
    least = min(cell.config.stages()[-1].num_tasks for cell in fitted)

    # Cells like neither reference shape no fit, but leaving out their errors would flatter the law.
    like_neither = cells[~cells["converged"] & (cells["task_diversity"] >= least)]
    held_out = pd.concat([series.held_out(), like_neither])
    errors = series.errors(held_out)
    own_curve = curve(config, series.shape)
    diversity = law.diversity(own_curve)
    refusal = _beaten(series, law, errors) or _untested(config, kind, diversity, least, cells)
    if refusal:
        return Prediction(errors=errors, refusal=refusal)

    # The law misses some kinds of drift by more than others.
    of_kind = series.errors(held_out[held_out["kind"] == kind])["law"]
    band = Band(law, evidence.refits(), np.fmax(errors["law"], of_kind), len(held_out))
    value, half = law.predict(own_curve), band.margin(own_curve)
    floor = 0.0 if series.measure == SHARE else -math.inf
    prediction = Prediction(
        value=value,
        interval=(max(value - half, floor), min(value + half, 1.0)),
        window=law.window,
        window_interval=window_interval(law, band.refits),
        effective_diversity=diversity,
        errors=errors,
    )
    crosses_level = law.shares.min() <= law.level < law.shares[-1]
    curves = _along_diversity(base, layer, series, band, least) if crosses_level else {}
    if not curves:
        return prediction
    return dataclasses.replace(
        prediction,
        threshold=law.threshold(curves),
        threshold_interval=band.threshold(curves),
        least=min(curves),
    )


def _untestable(series: DriftSeries) -> str | None:
    """Why these runs cannot tell how wrong the law is, if they cannot."""
    if len(series.drifting) < _FEWEST_CELLS:
        return (
            f"A window cannot be tested on fewer than {_FEWEST_CELLS} usable cells under drift, "
            f"and the folder has {len(series.drifting)}: add runs at another M or rate of drift."
        )
    for cells in (series.stationary, series.drifting):
        if np.median([len(series.values(cell)) for cell in cells]) < 2:
            return "A window cannot be tested with one seed of most cells: train another seed."
    return None


def _beaten(series: DriftSeries, law: Law, errors: dict[str, float]) -> str | None:
    """How these runs do as well without a window, if they do."""
    name, best = series.measure.name, min(RIVALS, key=errors.__getitem__)
    if _SLACK * errors["law"] >= errors[best]:
        return (
            f"The window hypothesis predicts the {name} of held-out cells no better than "
            f"{RIVALS_IN_WORDS[best]}: its error is {errors['law']:.3f}, against "
            f"{errors[best]:.3f}."
        )
    if not WINDOWS[1] < law.window < series.stationary[0].config.num_steps:
        return (
            f"The drifting runs do not pin the window of the {name} down: add some whose {name} "
            f"is near {law.level:g}."
        )
    return None


def _untested(
    config: Config, kind: str, diversity: float, least: int, cells: pd.DataFrame
) -> str | None:
    """How this run lies beyond the cells, if it does. Their errors then say nothing of it."""
    fitted = cells[cells["converged"]]
    size = config.stages()[-1].num_tasks or math.inf
    diversities = fitted["effective_diversity"]
    if any(stage.pool_size for stage in config.stages()):
        return "A forecast does not cover a cycle, whose share is against the present tasks alone."
    if kind not in set(fitted["kind"]):
        return f"No usable run has this kind of drift ({kind}): add some."
    if size < least:
        return f"The window was not tested under M = {least}: add usable runs with fewer tasks."
    if diversity / size > _SLACK * (diversities / fitted["task_diversity"]).max():
        return "This drift is faster than any that the window was tested on: add runs as fast."
    if not diversities.min() / _SLACK <= diversity <= diversities.max() * _SLACK:
        return "This run's effective diversity is outside that of the cells: widen their M."
    return None


def _choose(
    candidates: list[DriftSeries], layer: Layer, folder: Any
) -> tuple[DriftSeries, list[str]]:
    """The series that agrees best with the settings, and of those the largest."""

    def misses(series: DriftSeries) -> list[str]:
        config = series.cells[0].config
        return [
            name
            for name, value in layer.items()
            if name not in of_tasks() and getattr(config, name) != value
        ]

    def rank(series: DriftSeries) -> tuple[int, bool, int]:
        return len(misses(series)), series.lacks() is not None, -len(series.cells)

    candidates = [series for series in candidates if "process" not in misses(series)]
    if not candidates:
        raise InputError(
            f"{folder} has no finished run of this problem with a share: train a stationary series "
            "over M, and a few runs under drift."
        )
    best, *others = sorted(candidates, key=rank)
    words = " ".join(
        f"{flag(name).split()[0]} {as_text(value)}" for name, value in best.context.items()
    )
    if lacking := best.lacks():
        subject = f"{folder}, with {words}," if words else f"{folder}"
        raise InputError(f"{subject} lacks {lacking}.")

    warnings = []
    if any(len(misses(other)) == len(misses(best)) and not other.lacks() for other in others):
        warnings.append(f"The folder has several sets of runs. This is of those with {words}.")
    return best, warnings


def _require_alike(config: Config, fitted: Config, layer: Layer) -> None:
    """Beside those of the tasks, the run to predict must have the fitted runs' settings."""
    names = [name for name in [*layer, "num_steps"] if name not in of_tasks()]
    names = [name for name in names if getattr(config, name) != getattr(fitted, name)]
    if any(stage.learning_rate != fitted.learning_rate for stage in config.stages()):
        names.append("learning_rate")
    if names:
        raise InputError(
            f"The runs have {flag(names[0])} {getattr(fitted, names[0])}, and a window does not "
            "carry over to another value: keep that one, or train runs with yours."
        )


def _along_diversity(
    base: Layer, layer: Layer, series: DriftSeries, band: Band, least: int
) -> dict[int, np.ndarray]:
    """The same drift from M = `least` to past its threshold's interval. Empty if phases fix M."""
    phases = Config.of(base, layer).phase or ()
    if any("task_diversity" in phase for phase in phases):
        return {}
    curves = {}
    for doublings in range((series.stationary[-1].config.num_tasks // least).bit_length() + 1):
        size = least * 2**doublings
        with contextlib.suppress(InputError):  # The drift may not allow this M.
            curves[size] = curve(Config.of(base, layer | {"task_diversity": size}), series.shape)
            if band.threshold(curves)[1] < math.inf:
                break  # Each further M may cost a replay.
    return curves
