"""The parts that have declared themselves, and what a name means in a run.

Several parts may each have a setting of one name. A run's chosen parts say which is meant.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

from tempdiv.config.fields import Setting, choose
from tempdiv.config.general import RESERVED, General
from tempdiv.config.part import Declared, Part
from tempdiv.config.values import listed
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

UNLISTED = {
    "process": {"regression", "ou", "volterra", "urn", "markov"},
    "prior": {"gaussian", "student-t", "gennormal", "dirichlet"},
    "nonstat": {"none", "mala", "resample", "equispaced", "cycle"},
    "model": {"transformer"},
    "head_type": {"point", "gaussian", "mog", "categorical"},
    "optimiser": {"adam", "adamw"},
}
"""The parts that a stored run takes for tempdiv's without saying so. This is part of the format."""

Run = Mapping[str, Any]
"""Some of a run's settings, of which those that choose its parts matter here."""

_GENERAL = [Setting(name, field, General) for name, field in General.model_fields.items()]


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
    elif _is_fixed(new) or _is_another_plugins(old, new):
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
    for cached in (_meanings, settings, aliases):
        cached.cache_clear()


def meanings(word: str) -> list[Setting]:
    """The settings that have this name or alias, with tempdiv's first."""
    return _meanings().get(word, [])


@functools.cache
def settings() -> dict[str, Setting]:
    """A setting of each name, for help and labels. `of_run` has those that a run means."""
    named = ([x for x in found if x.name == word] for word, found in _meanings().items())
    return {found[0].name: found[0] for found in named if found}


@functools.cache
def aliases() -> dict[str, str]:
    """The papers' symbols and the like, which work wherever the long names do."""
    return {word: found[0].name for word, found in _meanings().items() if word not in settings()}


def chosen(run: Run) -> list[tuple[str, str]]:
    """The kind and name of each part that a run chooses."""
    return [(chooser, name) for chooser in PARTS for name in names(run.get(chooser))]


def loaded(run: Run) -> list[type[Part]]:
    """The specs of the `chosen` parts, but for those whose plugin is missing."""
    return [PARTS[chooser][name] for chooser, name in chosen(run) if name in PARTS[chooser]]


def candidates(run: Run) -> list[Setting]:
    """The general settings and those of a run's parts, of which two may have one name."""
    specs = loaded(run)
    declared = [setting for spec in specs for setting in spec.declares()]
    shared = [
        meanings(name)[0 if spec.is_shipped() else -1]
        for spec in specs
        for name in spec.shares
        if spec.is_shipped() or all(name != setting.name for setting in declared)
    ]
    return [*_GENERAL, *shared, *declared]


def of_run(run: Run) -> dict[str, Setting]:
    """The settings of a run, by name. One of tempdiv's gives way to a plugin's of the same name."""
    every = candidates(run)
    taken = {word for setting in every if not setting.is_shipped for word in setting.words}
    return {x.name: x for x in every if not (x.is_shipped and x.name in taken)}


def meaning(word: str, run: Run) -> Setting | None:
    """The setting that a name or an alias stands for in this run, if it has one."""
    found = [setting for setting in of_run(run).values() if word in setting.words]
    return min(found, key=lambda setting: setting.is_shipped, default=None)


def check_names(run: Run) -> None:
    """Two settings of a run may have one name only if tempdiv's can keep its default."""
    shared = {name for spec in loaded(run) if spec.is_shipped() for name in spec.shares}
    every = sorted(dict.fromkeys(candidates(run)), key=lambda x: not x.is_shipped)
    holders: dict[str, Setting] = {}
    for setting in every:
        for word in setting.words:
            if old := holders.get(word):
                can_give_way = old.gives_way and old.name not in shared
                if setting.is_shipped or not can_give_way:
                    raise clash(old, setting)
            holders[word] = setting


def clash(first: Setting, second: Setting) -> InputError:
    """The error for two settings of one name that a run needs."""
    return InputError(
        f"{first.owner.__name__} and {second.owner.__name__} each have a setting {second.name}, "
        f'and this run needs both: rename the second, or give it shares = ("{first.name}",).'
    )


def of_parts(chooser: str, run: Run | None = None) -> list[str]:
    """The settings that parts of this kind declare, but for names that `run` gives to a plugin."""
    own = of_run(run).values() if run else ()
    others = {x.name for x in own if x.chooser != chooser and not x.is_shipped}
    declared = dict.fromkeys(name for spec in PARTS[chooser].values() for name in spec.model_fields)
    return [name for name in declared if name not in others]


def of_drift(run: Run | None = None) -> list[str]:
    """The settings that say how tasks move."""
    return ["nonstat", *of_parts("nonstat", run)]


def names(chosen: Any) -> tuple[str, ...]:
    """The parts in a chooser's value, which may be none, one or several."""
    return (chosen,) if isinstance(chosen, str) else tuple(chosen or ())


def parse(name: str, value: Any) -> Any:
    """What a user means by this value of a setting. A ValueError gives the remedy.

    If several settings have the name, the value stays as it is until a run's parts are known.
    """
    if len(meanings(name)) > 1:
        return value
    if name not in PARTS:
        return meanings(name)[0].parse(value)
    try:
        if name != "metrics":
            return choose(value, PARTS[name])
        parts = listed(value)
        chosen = {choose(str(part).strip(), ["none", *PARTS[name]]) for part in parts}
        return tuple(sorted(chosen - {"none"})) or None
    except ValueError as error:
        raise ValueError(f"{error}. A part of your own needs --plugin") from None


def choices(name: str) -> list[str]:
    """The values of a setting that has a fixed few."""
    return list(map(str, PARTS[name] if name in PARTS else settings()[name].choices))


def describe(name: str) -> str:
    """A setting's help."""
    text = " Or: ".join(setting.description for setting in meanings(name))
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


@functools.cache
def _meanings() -> dict[str, list[Setting]]:
    """In the order of the help, where the settings of parts follow the one that chooses them."""
    every: list[Setting] = []
    for general in _GENERAL:
        every.append(general)
        for spec in PARTS.get(general.name, {}).values():
            every += spec.declares()
    by_word: dict[str, list[Setting]] = {}
    for setting in dict.fromkeys(every):
        for word in setting.words:
            by_word.setdefault(word, []).append(setting)
    return {word: sorted(found, key=lambda x: not x.is_shipped) for word, found in by_word.items()}


def _check_settings(spec: type[Part]) -> None:
    """Refuse a name that no run could give to this part."""
    fixed = {word for setting in _GENERAL if not setting.gives_way for word in setting.words}
    for setting in spec.declares():
        for word in (fixed | RESERVED).intersection(setting.words):
            raise InputError(f"{word} cannot name a setting of {spec.name}: choose another.")
    known = settings()
    for name in {*spec.shares, *spec.defaults} - known.keys() - spec.model_fields.keys():
        raise InputError(f"{spec.name} refers to {name}, no setting. {suggest(name, known)}")


def _is_fixed(new: type[Declared]) -> bool:
    """Whether its name must keep tempdiv's meaning. A test condition's is a setting of `eval`."""
    if new.chooser == "condition":
        return new.name in SHIPPED["instrument", "eval"].model_fields
    return new.name in UNLISTED.get(new.chooser, ())


def _is_another_plugins(old: type[Declared] | None, new: type[Declared]) -> bool:
    return old is not None and not old.is_shipped() and _identity(old) != _identity(new)


def _identity(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__
