"""Paths and lists, in the forms in which a notebook or a script gives them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def as_path(path: str | os.PathLike) -> Path:
    """With a leading ~ as the home folder, as a shell reads it."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, which would take ./~ for ~.


def as_list(given: Any) -> list[Any]:
    """The items of a list, an array or a column. A lone word, path or number is one item."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    is_lone = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    return [given] if is_lone else list(given)


def as_paths(given: Any) -> list[Path]:
    """One path or several, which may be in lists."""
    return [as_path(path) for item in as_list(given) for path in as_list(item)]
