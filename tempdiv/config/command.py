"""From a configuration back to the flags that give it."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tempdiv.config import plugins, registry
from tempdiv.config.configuration import Config
from tempdiv.config.neutral import simpler
from tempdiv.config.precedence import PRESETS, Layer, parse_layer, preset_layer
from tempdiv.config.specs import ScheduleSpec
from tempdiv.errors import InputError


def drifts(config: Config) -> bool:
    """Whether its tasks move, in any phase. They do not at a neutral rate, such as R = 1."""
    for stage in config.stages():
        settings = stage.given() | simpler(stage.given())
        if settings["nonstat"] != "none" and settings.get("moving_tasks") != 0:
            return True
    return False


def stationary_flags(config: Config) -> list[str] | None:
    """The flags of `train` for the run that differs from this one only in having no drift.

    None if no flags give that run.
    """
    if config.tasks and config.stages()[0].spec(ScheduleSpec).start_size != "task_diversity":
        return None  # The file is a pool, and as a stationary run's tasks it would set another M.
    texts = _from_nearest_preset(_without_drift(config))
    if texts is None:
        return None
    if config.init_from:  # A folder of seeds would otherwise bring them all.
        texts["seed"] = str(config.seed)
    return _words(config, texts, _plugin_files(config))


def repeating_flags(configs: Iterable[Config]) -> Iterator[list[str] | None]:
    """For each of these runs, the flags of `train` that give it again, on any machine.

    None if no flags give that run, as when its plugin is not loaded.
    """
    found: dict[str, dict[str, str] | None] = {}  # Seeds share the search, which is slow.
    for config in configs:
        try:
            sources = [plugins.portable(path) for path in _plugin_files(config)]
        except InputError:
            yield None
            continue
        wanted = config.model_copy(update={"tasks": None, "seed": 0}).given()
        if (key := repr(wanted)) not in found:
            found[key] = _from_nearest_preset(wanted)
        texts = found[key]
        yield None if texts is None else _words(config, texts | {"seed": str(config.seed)}, sources)


def _plugin_files(config: Config) -> list[str]:
    files = plugins.fingerprints(config.specs()).values()
    return list(dict.fromkeys(file["path"] for file in files))


def _words(config: Config, texts: Mapping[str, str], sources: Iterable[str]) -> list[str]:
    """The flags that load these plugins, and that give these `texts` and the run's own tasks."""
    words = []
    for source in sources:
        words += ["--plugin", source]
    known = registry.settings() | registry.of_run(config.given())
    for name, text in texts.items():
        words += ["--preset" if name == "preset" else known[name].flags[-1], text]
    return [*words, "--tasks", config.tasks] if config.tasks else words


def _from_nearest_preset(wanted: Layer) -> dict[str, str] | None:
    """The texts of a preset and of the changes to it that give just these settings."""

    def distance(preset: str) -> tuple[bool, int, bool]:
        own = _settings_of(preset)
        differing = [name for name, value in wanted.items() if own.get(name) != value]
        return "process" in differing, len(differing), preset != "small"

    for preset in sorted(PRESETS, key=distance):
        if (changes := _changes(preset, wanted)) is not None:
            # Without --preset, a run that goes on from a checkpoint takes that one's settings.
            is_implied = preset == "small" and "init_from" not in wanted
            return changes if is_implied else {"preset": preset} | changes
    return None


@functools.cache
def _settings_of(preset: str) -> Layer:
    return Config.of(preset_layer(preset)).given()


def _without_drift(config: Config) -> Layer:
    """The stationary run's settings, but for its file of tasks, which may have gone."""
    left_out = {"tasks", "moving_tasks", *registry.of_drift(config.given())}
    settings = {name: value for name, value in config.given().items() if name not in left_out}
    phases = [
        {name: value for name, value in phase.items() if name not in left_out}
        for phase in settings.pop("phase", ())
    ]
    if any(phase.keys() != {"num_steps"} for phase in phases):
        settings["phase"] = phases
    return Config.of(settings, {"nonstat": "none"}).given()


def _changes(preset: str, wanted: Layer) -> dict[str, str] | None:
    """The flags' texts that turn a preset into just these settings, or None if none do.

    One setting can move another's default, so each attempt is read back as `train` would read it.
    """
    texts: dict[str, str] = {}
    while True:
        try:
            layer = parse_layer(texts)
            found = Config.of(preset_layer(preset, layer), layer).given()
        except InputError:
            return None
        if found == wanted:
            return texts
        more = {
            name: _as_text(name, value)
            for name, value in wanted.items()
            if found.get(name) != value
        }
        if not more:  # The others have dropped all that they can.
            more = {name: "none" for name in found if name not in wanted}
        if more.keys() <= texts.keys():
            return None
        texts |= more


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
