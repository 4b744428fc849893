"""The parts that have declared themselves, and every setting that follows from them."""

import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

from tempdiv.config.fields import Setting, choose
from tempdiv.config.general import General
from tempdiv.config.names import FIRST_PARTS, FIRST_SETTINGS, RESERVED
from tempdiv.config.part import Declared, Part
from tempdiv.errors import InputError, either, suggest

PARTS: dict[str, dict[str, Any]] = {
    chooser: {}
    for chooser in ["process", "prior", "nonstat", "model", "head_type", "optimiser", "metrics"]
}
"""The specs by name, under the setting that chooses among them."""

TOOLS: dict[str, dict[str, Any]] = {"instrument": {}, "condition": {}}
"""The classes that measure a run, by name. They are no part of its configuration."""

SHIPPED: dict[tuple[str, str], Any] = {}
"""tempdiv's own, by kind and name, even if a plugin has taken that name since."""


def add(new: type[Declared]) -> None:
    """Register a class. One that is defined again, as in a notebook's cell, replaces itself."""
    for method in sorted(new.__abstractmethods__):
        raise InputError(f"The {new.kind} {new.name} has no `{method}`: give it one.")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", new.name):
        raise InputError(f"{new.name!r} cannot name a part: use small letters, digits and -.")
    rivals = declared()[new.chooser]
    old = rivals.get(new.name)
    if new.is_shipped():
        SHIPPED[new.chooser, new.name] = new
        new = old or new
    elif new.name in FIRST_PARTS[new.chooser] or _is_another_plugins(old, new):
        owner = old.__module__ if old else "tempdiv"
        raise InputError(
            f"The {new.kind} {new.name} exists already, in {owner}: choose another name."
        )
    if issubclass(new, Part):
        _check_settings(new)
    replace({new.chooser: rivals | {new.name: new}})


def declared() -> dict[str, dict[str, Any]]:
    """All that is known now. Giving it to `replace` later undoes all that came between."""
    return PARTS | TOOLS


def replace(kinds: Mapping[str, dict[str, Any]]) -> None:
    """Make these the known classes of their kinds."""
    for chooser, classes in kinds.items():
        # Shipped tools are declared when they are first needed, which may have been meanwhile.
        shipped = {name: cls for (kind, name), cls in SHIPPED.items() if kind == chooser}
        table = PARTS if chooser in PARTS else TOOLS
        table[chooser] = shipped | classes
    for cached in (settings, later_settings, aliases):
        cached.cache_clear()


@functools.cache
def settings() -> dict[str, Setting]:
    """Every setting, with those of the parts after the one that chooses them.

    One of the `later_settings` is left out while a plugin has its name.
    """
    every: list[Setting] = []
    for name, field in General.model_fields.items():
        every.append(Setting(name, field, General))
        for spec in PARTS.get(name, {}).values():
            every += _settings_of(spec)
    taken = {word for setting in every if not setting.is_shipped for word in setting.words}
    return {
        setting.name: setting
        for setting in every
        if not (setting.is_shipped and setting.name in taken)
    }


@functools.cache
def later_settings() -> dict[str, Setting]:
    """The shipped settings that give way to a plugin's of the same name."""
    specs = (spec for spec in SHIPPED.values() if issubclass(spec, Part))
    shipped = (setting for spec in specs for setting in _settings_of(spec))
    return {setting.name: setting for setting in shipped if setting.name not in FIRST_SETTINGS}


def is_hidden(name: str) -> bool:
    """Whether a plugin has taken the name of this shipped setting."""
    present = settings().get(name)
    return name in later_settings() and not (present and present.is_shipped)


def is_later_part(chooser: str, name: str) -> bool:
    """Whether tempdiv has a part of this name that gives way to a plugin's."""
    return (chooser, name) in SHIPPED and name not in FIRST_PARTS[chooser]


def uses(spec: type[Part]) -> list[str]:
    """The settings that a user can give this part."""
    hidden = {
        setting.name
        for setting in _settings_of(spec)
        if setting.is_shipped and is_hidden(setting.name)
    }
    return [name for name in spec.uses() if name not in hidden]


@functools.cache
def aliases() -> dict[str, str]:
    """The papers' symbols and the like, which work wherever the long names do."""
    return {
        setting.traits.alias: name for name, setting in settings().items() if setting.traits.alias
    }


def of_parts(chooser: str) -> list[str]:
    """The settings that parts of this kind declare."""
    return [name for name, setting in settings().items() if setting.chooser == chooser]


def of_drift() -> list[str]:
    """The settings that say how tasks move."""
    return ["nonstat", *of_parts("nonstat")]


def users(name: str) -> list[type[Part]]:
    """The parts that have this setting."""
    return [spec for kind in PARTS.values() for spec in kind.values() if name in uses(spec)]


def names(chosen: Any) -> tuple[str, ...]:
    """The parts in a chooser's value, which may be none, one or several."""
    return (chosen,) if isinstance(chosen, str) else tuple(chosen or ())


def parse(name: str, value: Any) -> Any:
    """What a user means by this value of a setting. A ValueError gives the remedy."""
    if name not in PARTS:
        return settings()[name].parse(value)
    try:
        if name != "metrics":
            return choose(value, PARTS[name])
        listed = value if isinstance(value, list | tuple) else str(value).split(",")
        chosen = {choose(str(part).strip(), ["none", *PARTS[name]]) for part in listed}
        return tuple(sorted(chosen - {"none"})) or None
    except ValueError as error:
        raise ValueError(f"{error}. A part of your own needs --plugin") from None


def choices(name: str) -> list[str]:
    """The values of a setting that has a fixed few."""
    return list(map(str, PARTS[name] if name in PARTS else settings()[name].choices))


def describe(name: str) -> str:
    """A setting's help."""
    text = settings()[name].description
    if name not in PARTS:
        return text
    parts = PARTS[name] or ["those of a --plugin"]
    return f"{text}: {either(parts)}."


def flag(name: str) -> str:
    """How messages name a setting: `--task-diversity (--M)`."""
    if name not in settings():
        return "--" + name.replace("_", "-")
    long, *others = settings()[name].flags
    return long + "".join(f" ({other})" for other in others)


def _check_settings(spec: type[Part]) -> None:
    known = settings()
    for new in _settings_of(spec):
        for word in new.words:
            old = known.get(aliases().get(word, word))
            if word in RESERVED or (old is None and hasattr(General, word)):
                raise InputError(f"{word} cannot name a setting of {spec.name}: choose another.")
            if old is None or _identity(old.owner) == _identity(new.owner):
                continue
            one_gives_way = old.is_shipped != new.is_shipped and word not in FIRST_SETTINGS
            if not one_gives_way:
                remedy = f', or use that one with shares = ("{old.name}",)' if old.chooser else ""
                raise InputError(
                    f"{spec.name} declares the setting {word}, which exists already: "
                    f"choose another name{remedy}."
                )
    for name in {*spec.shares, *spec.defaults} - known.keys() - spec.model_fields.keys():
        raise InputError(f"{spec.name} refers to {name}, no setting. {suggest(name, known)}")


def _is_another_plugins(old: type[Declared] | None, new: type[Declared]) -> bool:
    return old is not None and not old.is_shipped() and _identity(old) != _identity(new)


def _settings_of(spec: type[Part]) -> list[Setting]:
    """A field that several specs inherit is one setting."""
    owners = {}
    for base in reversed(spec.__mro__):
        for name in inspect.get_annotations(base):
            owners[name] = base
    return [
        Setting(name, field, owners[name], spec.chooser)
        for name, field in spec.model_fields.items()
    ]


def _identity(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__
