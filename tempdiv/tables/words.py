"""Settings and their values as tables and figures write them, and the order of those texts."""

import re
from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from tempdiv.config import registry

STATIONARY = "stationary"
"""The one word for a run whose tasks never change."""


def symbol(name: str) -> str:
    """How figures name a setting or a metric."""
    if name not in registry.settings():
        return name
    traits = registry.settings()[name].traits
    return traits.symbol or traits.alias or name.replace("_", " ")


def short_name(name: str) -> str:
    """A column's alias, if it has one, as it is typed."""
    setting = registry.settings().get(name)
    return (setting and setting.traits.alias) or name


def full_name(typed: str, known: Container[str]) -> str:
    """The column that a user means, who may give its alias, or dashes for its underscores."""
    word = typed if typed in known else typed.replace("-", "_")
    return registry.aliases().get(word, word)


def is_absent(value: Any) -> bool:
    return value is None or value != value  # NaN is unequal to itself.


def as_text(value: Any) -> str:
    if isinstance(value, float) and not np.isnan(value):
        is_count = value.is_integer() and abs(value) < 1e15
        return f"{value:.0f}" if is_count else f"{value:.12g}".replace("inf", "∞")
    return "none" if is_absent(value) else str(value)


def in_words(name: Any, value: Any) -> str:
    stands_alone = name in ("drift", "run", "folder", "process")
    return as_text(value) if stands_alone else f"{symbol(name)} = {as_text(value)}"


def in_order(values: pd.Series) -> pd.Series:
    """A key that sorts "stationary" first, and "R = 30" before "R = 100"."""
    if values.dtype.kind in "fib":
        return values
    texts = values.map(as_text)
    ordered = sorted(set(texts), key=lambda text: (_natural_key(text), text))
    return texts.map({text: rank for rank, text in enumerate(ordered)})


def _natural_key(text: str) -> tuple[bool, list[Any]]:
    comes_later = text not in (STATIONARY, "none")
    # The pattern is one group, so the pieces are words and numbers in turn.
    pieces = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", text)
    return comes_later, [float(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
