"""What a run recorded of how it was made, as the columns of a table."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tempdiv.config import Config, command, phases, registry
from tempdiv.config.general import CHANGEABLE
from tempdiv.config.neutral import simpler
from tempdiv.config.values import frozen
from tempdiv.store.record import Record
from tempdiv.tables.words import STATIONARY, as_text, in_words

IN_PHASES = "in phases"
"""The `nonstat` of a run whose only drift is that of its phases."""

_SHIPPED = ["experiment", *(name for name in Config.model_fields if name not in CHANGEABLE)]
_SHIPPED += ["continues", "code_version"]
_SEED = r"(?:^|[/_])seed-?\d+(?=/|$)|/ckpt\.eqx$"


def columns_of(record: Record | None) -> dict[str, Any]:
    """Only a run that was made from parts has an `experiment`.

    A part at its neutral value becomes the default part, as R = 1 is the stationary run.
    """
    values = {} if record is None else _settings_of(record)
    if "score" in values:  # A plugin's setting must not take the place of the run's score.
        values["setting_score"] = values.pop("score")
    return dict.fromkeys(_SHIPPED) | {name: as_meant(value) for name, value in values.items()}


def as_meant(value: Any) -> Any:
    """A setting without the last digits that arithmetic leaves, as in 3 × 0.003 or float32(0.01).

    Training is in float32, so those digits make no other configuration.
    """
    if not isinstance(value, float) or float(f"{value:.12g}") == value:
        return value
    return float(str(np.float32(value)))


def _settings_of(record: Record) -> dict[str, Any]:
    values: dict[str, Any] = dict.fromkeys(_SHIPPED)
    if (config := record.config) is None:
        values |= record.given()
        return values | {"task_diversity": values["task_diversity"] or math.inf}
    settled = dict(config) | simpler(config.given())
    values |= {name: value for name, value in settled.items() if name not in CHANGEABLE}
    if config.phase:
        values["phase"] = _phases_in_words(config)
        if command.drifts(config) and settled["nonstat"] == "none":
            values |= dict.fromkeys(registry.of_drift()) | {"nonstat": IN_PHASES}
    values["extended_from"] = config.extended_from and ", ".join(map(str, config.extended_from))
    # Runs that go on from sibling seeds are seeds of one configuration.
    values["continues"] = config.init_from and re.sub(_SEED, "", config.init_from)
    return values | {"task_diversity": config.stages()[-1].num_tasks or math.inf}


def drift_in_words(columns: Mapping[str, Any]) -> str:
    """The kind of drift and its rate, such as "R = 100"."""
    kind = columns["nonstat"]
    if kind in (None, "none", IN_PHASES):
        return IN_PHASES if columns["phase"] else STATIONARY
    rates = {name: columns.get(name) for name in registry.of_parts("nonstat")}
    words = [in_words(name, value) for name, value in rates.items() if as_text(value) != "none"]
    if kind not in ("mala", "resample"):
        words.insert(0, kind)
    return ", ".join(words)


def _phases_in_words(config: Config) -> str:
    own = list(config.phase or ())
    if "task_diversity" in own[-1]:  # The table's M is then not the one that the others inherit.
        own = [{"task_diversity": config.task_diversity, **phase} for phase in own]
    return phases.in_words(frozen(own))
