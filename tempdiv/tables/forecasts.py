"""What the law says of settings that were never trained: `tempdiv forecast`."""

import contextlib
import dataclasses
import math
import os
from typing import Any, get_args

import numpy as np
import pandas as pd

from tempdiv.analysis.law import WINDOWS, Law, interval
from tempdiv.analysis.verdict import SHARE, SKILL
from tempdiv.config import Config
from tempdiv.config.fields import choose
from tempdiv.config.general import CHANGEABLE
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.registry import flag
from tempdiv.config.values import blaming
from tempdiv.errors import InputError
from tempdiv.sweeps.folder import find_runs
from tempdiv.tables import laws
from tempdiv.tables.laws import Series, WindowShape, curve
from tempdiv.tables.runs import results
from tempdiv.tables.words import as_text

Interval = tuple[float, float]

RIVALS_IN_WORDS = {
    "constant": "one constant",
    "midpoint": "the midpoint of no window and total diversity",
    "no_window": "no window",
    "total": "total diversity",
}


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What the law of one measure predicts, with 95% intervals over seeds.

    The intervals take the law for granted. A `threshold` of 0 or ∞ is below or above every M.

    `errors` are root mean squares over the drifting cells, each left out of the fit in turn: of the
    `law`; of a `constant`, the mean of the others; of `no_window`, of `total` diversity and of the
    `midpoint` of those two; and the `noise` of a cell's mean.
    """

    value: float
    interval: Interval
    threshold: float
    threshold_interval: Interval
    window: float
    window_interval: Interval
    errors: dict[str, float]


@dataclasses.dataclass(frozen=True)
class Forecast:
    """For `config`, the fields of a `Prediction` of the share, and `skill`, which is another.

    Skill has a window of its own, and is None if the runs lack it. `cells` has a row for each
    configuration in the fit of the share.
    """

    config: Config
    share: float
    share_interval: Interval
    threshold: float
    threshold_interval: Interval
    window: float
    window_interval: Interval
    effective_diversity: float
    errors: dict[str, float]
    warnings: list[str]
    cells: pd.DataFrame = dataclasses.field(repr=False)
    skill: Prediction | None = None
    window_shape: WindowShape = laws.USUAL_SHAPE


def forecast(
    folder: str | os.PathLike, *, window_shape: str = laws.USUAL_SHAPE, **settings: Any
) -> Forecast:
    """Fit one window to a folder's runs, and predict a run that was never trained.

    Args:
        folder: Has stationary runs over M, and some runs under drift.
        window_shape: With "sharp", a task that has gone counts in full within the window, and then
            not at all. With "fading", it counts exponentially less with time.
        **settings: Those of the run to predict, such as `M=8, R=50`. Any beside M and the drift
            choose among the folder's runs.

    Returns:
        A forecast with the `share`, its `threshold` and the fitted `window`, each with an interval
        such as `share_interval`. `skill` has the same for the skill, whose own is its `value`.
        `errors` are those of the law and of its rivals on this folder, `warnings` are reasons for
        doubt, and `cells` is a table of the configurations in the fit.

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
    chosen, warnings = _choose(laws.series(results(folder), find_runs(folder)), layer, folder)
    chosen = dataclasses.replace(chosen, shape=shape)
    base = _shared_settings(chosen)
    config = Config.of(base, layer)

    share = _predict(chosen, base, layer)
    with_skill = chosen.by(SKILL)
    skill = None if with_skill.lacks() else _predict(with_skill, base, layer)
    law = chosen.evidence().fit()
    cells = chosen.table(law)
    effective = law.diversity(curve(config, shape))

    warnings += _unlike(config, chosen.still[0].config, layer)
    warnings += _doubts(config, law, cells, effective, share.threshold, _has_seeds(chosen))
    warnings += _beaten(share, "share")
    if skill:
        warnings += _beaten(skill, "skill")
    return Forecast(
        config=config,
        share=share.value,
        share_interval=share.interval,
        threshold=share.threshold,
        threshold_interval=share.threshold_interval,
        window=share.window,
        window_interval=share.window_interval,
        effective_diversity=effective,
        errors=share.errors,
        warnings=warnings,
        cells=cells,
        skill=skill,
        window_shape=shape,
    )


def _shared_settings(series: Series) -> Layer:
    """Those of its runs, with no drift and the M of the middle one that drifts."""
    sizes = sorted(cell.config.num_tasks for cell in series.drifting)
    unused = {"tasks", "init_from", "pmc_window", "keep_checkpoints", "memory_size"}
    unused |= set(laws.of_tasks())
    given = series.still[0].config.given()
    shared = {name: value for name, value in given.items() if name not in unused}
    return shared | {"task_diversity": sizes[len(sizes) // 2]}


def _has_seeds(series: Series) -> bool:
    """Whether there are enough for an interval."""
    return all(
        np.median([len(series.values(cell)) for cell in cells]) >= 2
        for cells in (series.still, series.drifting)
    )


def _predict(series: Series, base: Layer, layer: Layer) -> Prediction:
    evidence = series.evidence()
    law = evidence.fit()
    refits = evidence.refits() if _has_seeds(series) else []
    own_curve = curve(Config.of(base, layer), series.shape)
    least = 0 if series.measure == SHARE else -math.inf
    ends = interval(lambda fit: fit.predict(own_curve), law, refits)
    low, high = np.clip(ends, least, 1).tolist()

    threshold, threshold_interval = math.nan, (math.nan, math.nan)
    if curves := _along_diversity(base, layer, law, series.shape):
        threshold = law.threshold(curves)
        threshold_interval = interval(lambda fit: fit.threshold(curves), law, refits, log=True)
    return Prediction(
        value=law.predict(own_curve),
        interval=(low, high),
        threshold=threshold,
        threshold_interval=threshold_interval,
        window=law.window,
        window_interval=interval(lambda fit: fit.window, law, refits, log=True),
        errors=series.errors(series.held_out()),
    )


def _beaten(prediction: Prediction, measure: str) -> list[str]:
    """A warning unless the law has been seen to do better than every rival on these runs."""
    errors = prediction.errors
    if math.isnan(errors["law"]):
        return [f"With one drifting cell, the law of the {measure} cannot be tested: add another."]
    best = min(laws.RIVALS, key=errors.__getitem__)
    if errors["law"] < errors[best]:
        return []
    return [
        f"On this folder the law predicts the {measure} no better than {RIVALS_IN_WORDS[best]}: "
        f"its error is {errors['law']:.3f}, against {errors[best]:.3f}. Do not rely on it."
    ]


def _choose(candidates: list[Series], layer: Layer, folder: Any) -> tuple[Series, list[str]]:
    """The series that agrees best with the settings, and of those the largest."""

    def misses(series: Series) -> list[str]:
        config = series.cells[0].config
        return [
            name
            for name, value in layer.items()
            if name not in laws.of_tasks() and getattr(config, name) != value
        ]

    def rank(series: Series) -> tuple[int, bool, int]:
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


def _unlike(config: Config, fitted: Config, layer: Layer) -> list[str]:
    """A warning for each setting, beside those of the tasks, that the runs do not share."""
    names = [name for name in dict.fromkeys([*layer, "num_steps"]) if name not in laws.of_tasks()]
    names = [name for name in names if getattr(config, name) != getattr(fitted, name)]
    if any(stage.learning_rate != fitted.learning_rate for stage in config.stages()):
        names.append("learning_rate")
    return [
        f"Extrapolating: the runs have {flag(name)} {getattr(fitted, name)}, and both the window "
        "and the stationary runs' shares may change with it."
        for name in dict.fromkeys(names)
    ]


def _along_diversity(
    base: Layer, layer: Layer, law: Law, shape: WindowShape
) -> dict[int, np.ndarray]:
    """The same drift at each M that it allows, up to the stationary threshold. Phases may fix M."""
    phases = Config.of(base, layer).phase or ()
    if any("task_diversity" in phase for phase in phases):
        return {}
    curves = {}
    for size in 2 ** np.arange(int(np.log2(law.diversities[-1])) + 2):
        with contextlib.suppress(InputError):
            config = Config.of(base, layer | {"task_diversity": int(size)})
            curves[int(size)] = curve(config, shape)
        is_past_threshold = (law.shares[law.diversities >= size / 2] > law.level).all()
        if is_past_threshold:
            break
    return curves


def _doubts(
    config: Config,
    law: Law,
    cells: pd.DataFrame,
    effective: float,
    threshold: float,
    has_seeds: bool,
) -> list[str]:
    """A warning for each way in which the fitted runs say little about this one."""
    doubts = []
    least, most = law.diversities[[0, -1]]
    if not 0.99 * least <= effective <= 1.01 * most:
        doubts.append(
            f"Extrapolating: the effective diversity, {effective:.3g}, is outside the stationary "
            f"runs' M, {least:.0f} to {most:.0f}. Add stationary runs there."
        )

    # A run's gain is the factor by which drift raises its diversity above M.
    size = config.stages()[-1].num_tasks or math.inf
    gain = effective / size
    gains = cells["effective_diversity"] / cells["task_diversity"]
    fitted = cells["converged"] & (cells["kind"] != "still")
    is_moving = gain > 1.01
    kind = laws.kind_of(config)
    if gain > 1.01 * gains[fitted].max():
        doubts.append("Extrapolating: this drift is faster than any that was fitted.")
    if is_moving and size < cells["task_diversity"][fitted].min():
        doubts.append("Extrapolating: no fitted run drifts with so few tasks.")
    if is_moving and kind not in set(cells["kind"][fitted]):
        doubts.append(f"Extrapolating: no fitted run has this kind of drift ({kind}).")

    like_neither = cells[~cells["converged"] & (gains <= 3 * gain)]
    if (2 * like_neither["task_diversity"] > size).any():
        doubts.append("Nearby runs were like neither reference, so this one may be too.")
    if (2 * like_neither["task_diversity"] > threshold).any():
        doubts.append("Runs near the threshold were like neither reference.")

    crosses_half = law.shares.min() <= 0.5 < law.shares[-1]
    if not crosses_half:
        doubts.append(
            "The stationary runs' share does not cross ½, so no threshold is found: widen their M."
        )
    is_window_pinned = WINDOWS[1] < law.window < config.num_steps
    if not is_window_pinned:
        doubts.append(
            "The drifting runs do not pin the window down: add some whose share is near ½."
        )
    if any(stage.pool_size for stage in config.stages()):
        doubts.append("With a pool, a measured share is against the present tasks alone.")
    if not has_seeds:
        doubts.append(
            "Intervals need two seeds of most stationary runs, and of most drifting ones: add more."
        )
    return doubts
