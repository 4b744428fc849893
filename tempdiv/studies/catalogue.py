"""The shipped studies, found from their folders. Nothing here starts JAX."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tempdiv.studies.families import Asked, Family
    from tempdiv.tables.runs import Runs

FOLDER = Path(__file__).parent
SCALES = ("small", "medium", "paper")
STUDIES = sorted(path.stem for path in FOLDER.glob("*/small/*.toml"))

_PACKAGES = [f"{__package__}.{x.name}" for x in pkgutil.iter_modules([str(FOLDER)]) if x.ispkg]


def study_files(study: str) -> dict[str, Path]:
    """The study's grid at each of its scales. Every study has the scale "small"."""
    return {scale: path for scale in SCALES for path in FOLDER.glob(f"*/{scale}/{study}.toml")}


def figures() -> list[str]:
    """All that a sweep file may ask for."""
    return [name for package in _PACKAGES for name in importlib.import_module(package).FIGURES]


def reports() -> Iterator[tuple[Callable[["Runs", "Asked"], Iterator["Family"]], dict[str, str]]]:
    """Each study's report, and the captions of its figures by a pattern for their names."""
    for package in _PACKAGES:
        report = importlib.import_module(f"{package}.report").report
        yield report, importlib.import_module(package).CAPTIONS
