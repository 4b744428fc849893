"""How layers of settings combine: the preset, a file and the flags. Later layers win."""

from collections.abc import Mapping, Sequence
from typing import Any

from tempdiv.config import registry
from tempdiv.config.registry import PARTS, flag
from tempdiv.errors import InputError

# The numbers of the layers. A setting that nobody gave counts as of layer 0.
YIELDING = -1
"""That of a value that is dropped, with no error, wherever it does not apply."""
PRESET = 1


class Stack:
    """The settings so far as `values`, and the `layer_of` each.

    A setting that the chosen parts would ignore is dropped if a later layer chose them, and is an
    error otherwise.
    """

    def __init__(self, layers: Sequence[Mapping[str, Any]]):
        self.values: dict[str, Any] = {
            chooser: registry.settings()[chooser].default for chooser in PARTS
        }
        self.layer_of: dict[str, int] = {}
        self.depth = 0
        self.preset: dict[str, Any] = {}
        self.last_chosen = {name: x[name] for x in layers for name in PARTS if name in x}
        for layer in layers:
            self.push(layer)

    def push(self, settings: Mapping[str, Any]) -> None:
        given = dict(settings)
        drift = list(filter(self._is_drift, given))
        if drift and "nonstat" not in given:
            given["nonstat"] = self._schedule_with(drift)
        self.depth += 1
        self.values |= given
        self.layer_of |= dict.fromkeys(given, self.depth)
        if self.depth == PRESET:
            self.preset = dict(self.values)

    def spec(self, chooser: str) -> Any:
        return PARTS[chooser][self.values[chooser]]

    def needs_discrete(self, chooser: str) -> bool:
        """Tasks that are probabilities need such a prior, and tokens or classes such a head."""
        problem = self.spec("process")
        return problem.discrete or (chooser == "head_type" and problem.classifies)

    def is_plugins(self, name: str) -> bool:
        """Whether the run gives this name to a plugin. tempdiv's own rules then leave it alone."""
        setting = registry.meaning(name, self.values)
        return setting is not None and not setting.is_shipped

    def set(self, name: str, value: Any, layer: int) -> None:
        self.values[name] = value
        self.layer_of[name] = layer

    def drop(self, name: str, chooser: str, remedy: str) -> None:
        """Remove a setting that the value of `chooser` rules out, or refuse with the `remedy`."""
        if name not in self.values or self.is_plugins(name):
            return
        value = self.values.pop(name)
        if self.layer_of[name] >= self.layer_of.get(chooser, 0):
            shown = ":".join(map(str, value)) if isinstance(value, tuple) else value
            chosen = self.values[chooser]
            if chooser == "metrics":
                chosen = ",".join(chosen or ["none"])
            raise InputError(
                f"{flag(name)} {shown} does not apply with {flag(chooser)} {chosen}: "
                f"leave it out, or {remedy}."
            )

    def _is_drift(self, word: str) -> bool:
        """Whether a schedule has a setting of this name, and no other part of the run keeps it."""
        of_schedules = [x for x in registry.meanings(word) if x.chooser == "nonstat"]
        if not of_schedules:
            return False
        of_run = registry.candidates(self.values | self.last_chosen)
        others = [x for x in of_run if word in x.words and x.chooser != "nonstat"]
        is_in_preset = self.depth == 0
        if is_in_preset or of_schedules[-1].is_shipped:
            return not others
        return all(setting.gives_way for setting in others)

    def _schedule_with(self, words: list[str]) -> str:
        """The present schedule if it has these settings, or else one that declares them."""
        schedules = PARTS["nonstat"].values()
        latest = registry.meanings(words[0])[-1]
        specs = [self.spec("nonstat"), *(x for x in schedules if latest in x.declares())]

        def has(spec: Any) -> list[bool]:
            return [registry.meaning(word, {"nonstat": spec.name}) is not None for word in words]

        return max([*specs, *schedules], key=has).name
