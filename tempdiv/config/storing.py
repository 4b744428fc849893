"""A configuration as a file holds it, whichever release wrote that file.

A plugin may have a name that tempdiv shipped later, as `names.py` explains. So a file lists the
later names that it uses in tempdiv's own sense. Any that it does not list are a plugin's, and are
said to be *taken*. A setting goes by its name, and a part by its kind and name: "model lstm".
"""

from collections.abc import Collection, Mapping
from typing import Any

from tempdiv.config import plugins, registry, values
from tempdiv.config.registry import PARTS

SHIPPED_NAMES = "shipped names"
"""The key of that list. No setting can have a space in its name."""


def chosen(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The kind and name of each part that these settings choose."""
    return [(kind, name) for kind in PARTS for name in registry.names(settings.get(kind))]


def later_names(settings: Mapping[str, Any]) -> set[str]:
    """The names among these settings and their parts that could be tempdiv's or a plugin's."""
    parts = {" ".join(part) for part in chosen(settings) if registry.is_later_part(*part)}
    return parts | {name for name in registry.later_settings() if settings.get(name) is not None}


def taken_now(settings: Mapping[str, Any]) -> frozenset[str]:
    """Those of the `later_names` that belong to a chosen part of a plugin that is loaded."""
    plugins_names = set()
    for kind, name in chosen(settings):
        if (spec := PARTS[kind].get(name)) and not spec.is_shipped():
            plugins_names.add(f"{kind} {name}")
            plugins_names.update(filter(registry.is_hidden, registry.uses(spec)))
    return frozenset(later_names(settings) & plugins_names)


def written(settings: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The fields of a file."""
    shipped = sorted(later_names(settings) - set(taken))
    return dict(settings) | ({SHIPPED_NAMES: shipped} if shipped else {})


def read(fields: Mapping[str, Any]) -> tuple[dict[str, Any], frozenset[str]]:
    """A file's settings, with defaults for those added since, and the names that are taken.

    A ValueError means that this tempdiv did not write it.
    """
    plugins.load_installed()
    known, later = registry.settings(), registry.later_settings()
    settings = {kind: known[kind].default for kind in PARTS}
    settings |= {name: values.frozen(value) for name, value in fields.items()}
    unlisted = later_names(settings) - set(settings.pop(SHIPPED_NAMES, ()))

    has_plugin = any(
        part not in registry.SHIPPED or " ".join(part) in unlisted for part in chosen(settings)
    )
    taken = frozenset(unlisted - _undisputed(settings) if has_plugin else ())
    shipped = {name: setting for name, setting in known.items() if setting.is_shipped} | later
    if not has_plugin and (unknown := settings.keys() - shipped.keys()):
        raise ValueError(min(unknown))

    for name in shipped.keys() - PARTS.keys() - taken:
        if settings.get(name) is not None:
            settings[name] = shipped[name].parse(settings[name])
    for name in later.keys() - taken:
        # A hidden setting is left out at its default, as it is from a new configuration.
        is_spare = registry.is_hidden(name) and settings.get(name) == later[name].default
        if is_spare or settings.get(name) is None:
            settings.pop(name, None)
    return settings | _missing(settings), taken


def _undisputed(settings: Mapping[str, Any]) -> set[str]:
    """The later settings at tempdiv's default that the chosen parts, all loaded, leave to it."""
    if any(name not in PARTS[kind] for kind, name in chosen(settings)):
        return set()
    later = registry.later_settings()
    at_default = {name for name, setting in later.items() if settings.get(name) == setting.default}
    return at_default - taken_now(settings)


def _missing(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of the settings that apply, and that a file does not have."""
    specs = (PARTS[kind].get(name) for kind, name in chosen(settings))
    used = {name for spec in specs if spec for name in registry.uses(spec)}
    defaults = {}
    for name, setting in registry.settings().items():
        if name not in settings and (setting.chooser is None or name in used):
            if setting.field.is_required() and setting.is_shipped:
                raise ValueError(name)
            defaults[name] = setting.default
    return defaults
