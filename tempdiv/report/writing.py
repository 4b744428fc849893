"""Writing the figures and tables that have changed, and no others."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tempdiv
from tempdiv.config import registry
from tempdiv.errors import InputError
from tempdiv.plots import style
from tempdiv.report import saving
from tempdiv.store import files
from tempdiv.store.writing import write_csv, write_text

Drawing = partial[Figure]
"""A figure that is yet to be made. Its arguments are all the data that it shows."""

Product = Drawing | pd.DataFrame | str
"""A figure, a table for a CSV file, or a table in LaTeX."""

RECORD = "drawn.json"
"""Beside the figures: for each, a digest of its files and of all that they were drawn from."""


def write(
    out: Path, products: list[tuple[str, Product]], on_progress: Callable[[int, int], None]
) -> list[Path]:
    """Bring the files of these named products up to date, and return all of them."""
    paths, drawings = [], {}
    for name, product in products:
        files.make_folder(out)
        if isinstance(product, pd.DataFrame):
            paths.append(write_csv(product, out / f"{name}.csv"))
        elif isinstance(product, str):
            paths.append(write_text(product, out / f"{name}.tex"))
        else:
            drawings[out / name] = product
            paths += saving.paths(out / name)
    _draw(out / RECORD, drawings, on_progress)
    return paths


def _draw(
    record: Path, drawings: Mapping[Path, Drawing], on_progress: Callable[[int, int], None]
) -> None:
    tools = _digest(_tools())
    known = {}
    with contextlib.suppress(FileNotFoundError, InputError):
        known = files.read_json(record)
    inputs = {stem: _digest([tools, drawing]) for stem, drawing in drawings.items()}

    def seal(stem: Path) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return _digest([inputs[stem], *(path.read_bytes() for path in saving.paths(stem))])

    stale = {
        stem: drawing
        for stem, drawing in drawings.items()
        if known.get(stem.name, "") != seal(stem)
    }
    if not stale:
        return
    on_progress(0, len(stale))
    try:
        with contextlib.closing(saving.save_all(stale)) as saved:
            for done, stem in enumerate(saved, 1):
                known[stem.name] = seal(stem) or ""
                on_progress(done, len(stale))
    finally:
        files.write_json(record, known)


def _tools() -> list[Any]:
    """What decides a figure beside its data: the code, the style, and the names of parts."""
    return [
        [path.read_bytes() for path in sorted(Path(tempdiv.__file__).parent.rglob("*.py"))],
        matplotlib.__version__,
        saving.settings(),
        [
            (name, style.symbol(name), setting.chooser)
            for name, setting in registry.settings().items()
        ],
        [style.drift_label(kind, 1) for kind in registry.PARTS["nonstat"]],
    ]


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:%b" % (len(piece), piece))
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    """Bytes that depend on the contents alone. A pickle's also depend on what objects share."""
    match value:
        case bytes():
            yield value
        case np.ndarray():
            yield repr((value.dtype, value.shape)).encode()
            yield repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
        case pd.DataFrame():
            yield from _pieces({name: column.to_numpy() for name, column in value.items()})
        case partial():
            yield from _pieces([value.func.__qualname__, value.args, value.keywords])
        case dict():
            yield from _pieces(list(value.items()))
        case list() | tuple():
            yield b"%d" % len(value)
            for item in value:
                yield from _pieces(item)
        case _ if dataclasses.is_dataclass(value):
            yield from _pieces(vars(value))
        case _:
            yield repr(value).encode()
