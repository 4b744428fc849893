"""From a configuration back to the flags that give it."""

import json
from collections.abc import Mapping
from typing import Any

from tempdiv.config import plugins, registry
from tempdiv.config.configuration import Config
from tempdiv.config.precedence import PRESETS, preset_layer
from tempdiv.config.rules import simpler
from tempdiv.config.specs import ScheduleSpec


def drifts(config: Config) -> bool:
    """Whether its tasks move, in any phase. They do not at a neutral rate, such as R = 1."""
    for stage in config.stages():
        settings = stage.given() | simpler(stage.given())
        if settings["nonstat"] != "none" and settings.get("moving_tasks") != 0:
            return True
    return False


def stationary_flags(config: Config) -> list[str]:
    """The flags of `train` for a run that differs from this one only in having no drift."""
    of_drift = {"moving_tasks", *registry.of_drift()}
    settings = {name: value for name, value in config.given().items() if name not in of_drift}
    if config.stages()[0].spec(ScheduleSpec).start_size != "task_diversity":
        settings.pop("tasks", None)  # They are a pool, and would set another M.
    phases = [
        {name: value for name, value in phase.items() if name not in of_drift}
        for phase in settings.pop("phase", ())
    ]
    if any(phase.keys() != {"num_steps"} for phase in phases):
        settings["phase"] = phases

    words = min((_over_preset(preset, settings) for preset in ["small", *PRESETS]), key=len)
    files = plugins.fingerprints(config.specs()).values()
    plugin_words = []
    for path in dict.fromkeys(file["path"] for file in files):
        plugin_words += ["--plugin", path]
    return [*plugin_words, *words]


def _over_preset(preset: str, settings: Mapping[str, Any]) -> list[str]:
    usual = Config.of(preset_layer(preset)).given()
    # Without --preset, a run that goes on from a checkpoint takes that one's settings.
    words = [] if preset == "small" and "init_from" not in settings else ["--preset", preset]
    for name in usual.keys() - settings.keys() - {"nonstat"}:
        if name in ("shift", "pmc_window"):
            words += [registry.settings()[name].flags[-1], "none"]
        elif name in registry.of_drift():
            words += ["--nonstat", "none"]
    for name, value in settings.items():
        if usual.get(name) != value:
            words += [registry.settings()[name].flags[-1], _as_text(name, value)]
    return words


def _as_text(name: str, value: Any) -> str:
    if name == "phase":
        return "[" + ", ".join(_inline_table(phase) for phase in value) + "]"
    if isinstance(value, tuple):
        separator = ":" if name == "pmc_window" else ","
        return separator.join(map(str, value))
    return str(value)


def _inline_table(phase: Mapping[str, Any]) -> str:
    entries = [f"{name} = {json.dumps(value)}" for name, value in phase.items()]
    return "{" + ", ".join(entries) + "}"
