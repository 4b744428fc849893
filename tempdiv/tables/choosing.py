"""The runs that a user means by NAME=VALUE."""

import contextlib
import os
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from tempdiv._common.given import as_list
from tempdiv.config import registry
from tempdiv.config.general import CHANGEABLE
from tempdiv.errors import InputError, either, suggest
from tempdiv.tables.runs import INCIDENTAL, Runs
from tempdiv.tables.settings import as_meant
from tempdiv.tables.words import as_text, full_name, in_order, short_name

Choice = Mapping[str, Any] | Collection[str] | None
"""Each name with its value or a list of them, as a mapping or as words NAME=VALUE[,VALUE…]."""

_MOST_LISTED = 12


def pairs(given: Choice, flag: str) -> list[tuple[str, Any]]:
    """Each name as it was typed, with what was given for it."""
    if isinstance(given, Mapping):
        return [(str(name), value) for name, value in given.items()]
    found = []
    for word in [] if given is None else as_list(given):
        name, _, value = str(word).partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"{flag} is {word}: give NAME=VALUE, such as R=1.")
        found.append((name.strip(), value.strip()))
    return found


def chosen(runs: Runs, where: Choice, ignoring: Collection[str] = ()) -> Runs:
    """Those that have, for each name, one of its values. Every value must be some run's."""
    conditions = []
    for typed, given in pairs(where, "--where"):
        name = column_named(typed, "--where", [*runs.settings, *INCIDENTAL, "drift", "state"])
        if name in ignoring:
            continue
        each = [having(runs, name, value, "--where") for value in values_in(runs, name, given)]
        conditions.append(pd.concat(each, axis=1).any(axis=1))
    kept = runs.where(*conditions)
    if not kept:
        raise InputError(
            f"--where leaves no run, since none has {' and '.join(as_words(where))} at once. "
            "For either of two values, give NAME=VALUE,VALUE."
        )
    return kept


def as_words(where: Choice) -> list[str]:
    """As on the command line."""
    return [f"{name}={','.join(map(str, _listed(x)))}" for name, x in pairs(where, "--where")]


def column_named(typed: str, flag: str, known: list[str]) -> str:
    """The one of the `known` columns that a user means."""
    name = full_name(typed, known)
    if name in CHANGEABLE and name not in known:
        raise InputError(
            f"{flag} names {typed}, which may change while a run trains, and so tells no runs "
            "apart. Give a setting that is a column of results.csv."
        )
    if name not in known:
        spellings = [*known, *map(short_name, known)]
        hint = suggest(name, spellings, "`tempdiv status --all` shows those that differ.")
        raise InputError(f"{flag} names {typed}, which is no setting of these runs. {hint}")
    return name


def values_in(runs: Runs, name: str, given: Any) -> list[Any]:
    """The values in a list, or between commas, unless the whole is a value, as a `drift` may be."""
    values = _listed(given)
    if not values:
        raise InputError(f"There is no value for {name}: give one, or several.")
    is_one_value = isinstance(given, str) and len(values) > 1 and _matches(runs, name, given).any()
    return [given] if is_one_value else values


def having(runs: Runs, name: str, value: Any, flag: str) -> pd.Series:
    """Whether each run has this value, which at least one must."""
    matches = _matches(runs, name, value)
    if not matches.any():
        column = runs[name].mask(_is_neutral(runs, name), _neutral(name))
        ordered = column.sort_values(key=in_order, na_position="first")
        present = list(dict.fromkeys(map(as_text, ordered)))
        if len(present) > _MOST_LISTED:
            present[_MOST_LISTED:] = ["another in results.csv"]
        raise InputError(
            f"{flag} asks for {short_name(name)} = {value}, which none of these runs has: "
            f"give {either(present)}."
        )
    return matches


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [word.strip() for word in given.split(",")]
    return [os.fspath(x) if isinstance(x, os.PathLike) else x for x in as_list(given)]


def _matches(runs: Runs, name: str, value: Any) -> pd.Series:
    """A value may be written as its flag takes it or, failing that, as tables and figures do."""
    meanings = []
    with contextlib.suppress(TypeError, ValueError):
        meanings.append(float(value))
    if name in registry.settings() and value is not None:
        with contextlib.suppress(TypeError, ValueError):
            meanings.append(registry.settings()[name].parse(value))
    meanings = list(map(as_meant, meanings))
    matches = runs[name].map(lambda own: own in meanings).astype(bool)
    if _neutral(name) in meanings:
        matches |= _is_neutral(runs, name)
    if matches.any():
        return matches
    return runs[name].map(_roughly) == _roughly(value)


def _neutral(name: str) -> float | None:
    setting = registry.settings().get(name)
    return setting.traits.neutral if setting else None


def _is_neutral(runs: Runs, name: str) -> pd.Series:
    """Whether each run stands at this setting's neutral value, as a stationary one at R = 1."""
    if _neutral(name) is None:
        return pd.Series(False, runs.table.index)
    if (chooser := registry.settings()[name].chooser) is None:
        return runs[name].isna()
    return runs[chooser] == registry.settings()[chooser].default


def _roughly(value: Any) -> str:
    """Without spaces, and with a fraction to six digits."""
    if isinstance(value, float) and not value.is_integer():
        value = float(f"{value:g}")
    return as_text(value).replace(" ", "")
