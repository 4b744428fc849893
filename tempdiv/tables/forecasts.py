"""What the law says of settings that were never trained: `tempdiv forecast`."""

import contextlib
import dataclasses
import math
import os
from typing import Any

import numpy as np
import pandas as pd

from tempdiv.analysis.law import WINDOWS, Law, interval
from tempdiv.config import Config
from tempdiv.config.general import CHANGEABLE
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.registry import flag
from tempdiv.errors import InputError
from tempdiv.sweeps.folder import find_runs
from tempdiv.tables import laws
from tempdiv.tables.comparison import as_text
from tempdiv.tables.laws import Series, curve
from tempdiv.tables.runs import results

Interval = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Forecast:
    """For `config`, with 95% intervals over seeds, which take the law for granted.

    A `threshold` of 0 or ∞ is below or above every M. `errors` are root mean squares over drifting
    `cells`, each left out of the fit in turn: of the `law`, of `no_window`, of `total` diversity,
    and the `noise` of a cell's mean.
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


def forecast(folder: str | os.PathLike, **settings: Any) -> Forecast:
    """Fit one window to a folder's runs, and predict those with these settings: `M=8, R=50`.

    Settings beside M and the drift choose among the folder's runs.
    """
    layer = parse_layer(settings)
    for name in layer.keys() & {*CHANGEABLE, "seed"}:
        raise InputError(f"{flag(name)} changes no forecast: leave it out.")
    chosen, warnings = _choose(laws.series(results(folder), find_runs(folder)), layer, folder)
    usual = sorted(x.config.num_tasks for x in chosen.drifting)[len(chosen.drifting) // 2]
    unused = {
        "tasks",
        "init_from",
        "pmc_window",
        "keep_checkpoints",
        "memory_size",
        *laws.of_tasks(),
    }
    base = {k: x for k, x in chosen.still[0].config.given().items() if k not in unused}
    config = Config.of(base := base | {"task_diversity": usual}, layer)

    evidence = chosen.evidence()
    seeds = min(np.median([len(x.shares) for x in own]) for own in (chosen.still, chosen.drifting))
    law, refits = evidence.fit(), evidence.refits() if seeds >= 2 else []
    warnings += _unlike(config, chosen.still[0].config, layer)
    own, curves = curve(config), _along_diversity(base, layer, law)
    threshold, ends = math.nan, (math.nan, math.nan)
    if curves:
        threshold = law.threshold(curves)
        ends = interval(lambda x: x.threshold(curves), law, refits, log=True)
    cells = chosen.table(law)
    is_fitted = cells["converged"] & (cells["kind"] != "still")
    low, high = np.clip(interval(lambda x: x.predict(own), law, refits), 0, 1).tolist()
    return Forecast(
        config,
        law.predict(own),
        (low, high),
        threshold,
        ends,
        law.window,
        interval(lambda x: x.window, law, refits, log=True),
        law.diversity(own),
        laws.errors(cells[is_fitted].assign(law=evidence.held_out())),
        [*warnings, *_doubts(config, law, cells, threshold, len(refits))],
        cells,
    )


def _choose(found: list[Series], layer: Layer, folder: Any) -> tuple[Series, list[str]]:
    """The series that agrees best with the settings, and of those the largest."""

    def misses(series: Series) -> list[str]:
        config = series.cells[0].config
        return [k for k, x in layer.items() if k not in laws.of_tasks() and getattr(config, k) != x]

    found = [x for x in found if "process" not in misses(x)]
    if not found:
        raise InputError(
            f"{folder} has no finished run of this problem with a share: train a still series over "
            "M, and a few runs under drift."
        )
    found.sort(key=lambda x: (len(misses(x)), x.lacks() is not None, -len(x.cells)))
    best, warnings = found[0], []
    words = " ".join(f"{flag(k).split()[0]} {as_text(x)}" for k, x in best.context.items())
    if lacking := best.lacks():
        raise InputError(f"{folder}{f', with {words},' * bool(words)} lacks {lacking}.")
    if any(len(misses(x)) == len(misses(best)) and not x.lacks() for x in found[1:]):
        warnings.append(f"The folder has several sets of runs. This is of those with {words}.")
    return best, warnings


def _unlike(config: Config, fitted: Config, layer: Layer) -> list[str]:
    """A warning for each setting, beside those of the tasks, that the runs do not share."""
    names = [x for x in dict.fromkeys([*layer, "num_steps"]) if x not in laws.of_tasks()]
    names = [x for x in names if getattr(config, x) != getattr(fitted, x)]
    if any(x.learning_rate != fitted.learning_rate for x in config.stages()):
        names.append("learning_rate")
    return [
        f"Extrapolating: the runs have {flag(name)} {getattr(fitted, name)}, and both the window "
        "and the still runs' shares may change with it."
        for name in dict.fromkeys(names)
    ]


def _along_diversity(base: Layer, layer: Layer, law: Law) -> dict[int, np.ndarray]:
    """The same drift at each M that it allows, up to the still threshold. Phases may fix M."""
    curves = {}
    if not any("task_diversity" in x for x in Config.of(base, layer).phase or ()):
        for size in 2 ** np.arange(int(np.log2(law.diversities[-1])) + 2):
            with contextlib.suppress(InputError):
                curves[int(size)] = curve(Config.of(base, layer | {"task_diversity": int(size)}))
            if (law.shares[law.diversities >= size / 2] > 0.5).all():
                break
    return curves


def _doubts(
    config: Config, law: Law, cells: pd.DataFrame, threshold: float, seeds: int
) -> list[str]:
    size, effective = config.stages()[-1].num_tasks or math.inf, law.diversity(curve(config))
    gain, gains = effective / size, cells["effective_diversity"] / cells["task_diversity"]
    fitted = cells["converged"] & (cells["kind"] != "still")
    least, most = law.diversities[[0, -1]]
    is_moving = gain > 1.01
    lost = cells[~cells["converged"] & (gains <= 3 * gain)]
    doubts = {
        f"Extrapolating: the effective diversity, {effective:.3g}, is outside the still runs' M, "
        f"{least:.0f} to {most:.0f}. Add still runs there.": not 0.99 * least
        <= effective
        <= 1.01 * most,
        "Extrapolating: this drift is faster than any that was fitted.": gain
        > 1.01 * gains[fitted].max(),
        "Extrapolating: no fitted run drifts with so few tasks.": is_moving
        and size < cells["task_diversity"][fitted].min(),
        f"Extrapolating: no fitted run has this kind of drift ({laws.kind_of(config)}).": is_moving
        and laws.kind_of(config) not in set(cells["kind"][fitted]),
        "Nearby runs were like neither reference, so this one may be too.": (
            2 * lost["task_diversity"] > size
        ).any(),
        "Runs near the threshold were like neither reference.": (
            2 * lost["task_diversity"] > threshold
        ).any(),
        "The still runs' share does not cross ½, so no threshold is found: widen their M.": not (
            law.shares.min() <= 0.5 < law.shares[-1]
        ),
        "The drifting runs do not pin the window down: add some whose share is near ½.": not (
            WINDOWS[1] < law.window < config.num_steps
        ),
        "With a pool, a measured share is against the present tasks alone.": any(
            x.pool_size for x in config.stages()
        ),
        "Intervals need two seeds of most still runs, and of most drifting ones: add more.": seeds
        < 2,
    }
    return [text for text, applies in doubts.items() if applies]
