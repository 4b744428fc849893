"""The one writer of figures, tables and samples. It writes only those that have changed."""

import contextlib
import dataclasses
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tempdiv
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.config import registry
from tempdiv.plots import rendering
from tempdiv.store.csv_files import as_csv
from tempdiv.store.products import OutputFolder
from tempdiv.tables.runs import Runs
from tempdiv.tables.words import symbol

Drawing = partial[Figure]
"""A figure that is yet to be made. Its arguments are all the data that it shows."""


@dataclasses.dataclass(frozen=True)
class Webpage:
    """It is made last, from the folder that by then has the figures."""

    make: Callable[[Path], str]


Product = Drawing | Figure | pd.DataFrame | dict[str, Any] | str | Webpage
"""A figure, a table for a CSV file, arrays by name for an NPZ file, a table in LaTeX, or a page."""

Named = tuple[str, Product]
"""A product, with the name of its files less their suffix."""

Put = Callable[[str, bytes, str], object]
"""It takes a file's name, its content, and a digest of what that was drawn from."""

PICTURES = (".png", ".pdf")


def write(
    out: Path,
    products: Iterable[Named],
    on_progress: OnProgress = ignore,
    *,
    pictures: tuple[str, ...] = PICTURES,
    named: str | None = None,
    flag: str = "--out",
) -> list[Path]:
    """Bring the files of these products up to date, and return all of them.

    Each figure is saved with each suffix of `pictures`. No file of the user's is replaced, but the
    one that they `named`: the refusal says to choose another `flag`.
    """
    by_file = {
        name + suffix: (name, product)
        for name, product in products
        for suffix in suffixes(product, pictures)
    }
    folder = OutputFolder(out)
    # A copy may lack the record of what tempdiv wrote. A file that would not change is then ours.
    if unknown := folder.unknown([file for file in by_file if file != named]):
        _put_each(
            folder, {file: by_file[file] for file in unknown}, partial(folder.adopt, flag=flag)
        )
    _put_each(folder, by_file, folder.put, on_progress)
    return [out / file for file in by_file]


def _put_each(
    folder: OutputFolder, by_file: Mapping[str, Named], put: Put, on_progress: OnProgress = ignore
) -> None:
    drawings, pages = {}, {}
    for file, (_, product) in by_file.items():
        if isinstance(product, partial):
            drawings[file] = product
        elif isinstance(product, Webpage):
            pages[file] = product
        else:
            put(file, _content(product, Path(file).suffix), "")
    _draw(folder, drawings, put, on_progress)
    for file, page in pages.items():
        html = ""
        with contextlib.suppress(FileNotFoundError):  # Its figures are yet to be drawn.
            html = page.make(folder.path)
        put(file, html.encode(errors="replace"), "")  # A folder's name may be no UTF-8.


def file_name(words: Iterable[str]) -> str:
    """These words as one name, which is shortened if a file could not have it."""
    name = "_".join(words).replace("/", "-")
    if len(encoded := os.fsencode(name)) > 200:  # A file's name has at most 255 bytes.
        name = f"{name[:45]}_{hashlib.sha256(encoded).hexdigest()[:12]}"
    return name


def suffixes(product: Product, pictures: tuple[str, ...]) -> tuple[str, ...]:
    match product:
        case pd.DataFrame():
            return (".csv",)
        case dict():
            return (".npz",)
        case str():
            return (".tex",)
        case Webpage():
            return (".html",)
    return pictures


def _content(product: Figure | pd.DataFrame | dict[str, Any] | str, suffix: str) -> bytes:
    match product:
        case pd.DataFrame():
            return as_csv(product).encode()
        case dict():
            file = io.BytesIO()
            np.savez(file, **product)
            return file.getvalue()
        case str():
            return product.encode()
    return rendering.saved(product, suffix)


def _draw(
    folder: OutputFolder, by_file: Mapping[str, Drawing], put: Put, on_progress: OnProgress
) -> None:
    """Those whose files are missing, or were drawn from something else."""
    tools = _digest(_tools()) if by_file else ""
    drawings = {Path(file).stem: drawing for file, drawing in by_file.items()}
    sources = {name: _digest([tools, drawing]) for name, drawing in drawings.items()}
    files = [Path(file) for file in by_file if folder.source_of(file) != sources[Path(file).stem]]
    if not (stale := {file.stem: drawings[file.stem] for file in files}):
        return
    on_progress(0, len(stale))
    pictures = tuple(dict.fromkeys(file.suffix for file in files))
    with contextlib.closing(rendering.render_all(stale, pictures)) as rendered:
        for done, (name, contents) in enumerate(rendered, 1):
            for suffix, content in contents.items():
                if name + suffix in by_file:
                    put(name + suffix, content, sources[name])
            on_progress(done, len(stale))


def _tools() -> list[Any]:
    """What decides a figure beside its data: the code, the style, and the names of parts."""
    return [
        [path.read_bytes() for path in sorted(Path(tempdiv.__file__).parent.rglob("*.py"))],
        matplotlib.__version__,
        rendering.settings(),
        [(name, symbol(name), setting.chooser) for name, setting in registry.settings().items()],
        list(registry.PARTS["nonstat"]),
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
        case Runs():
            yield from _pieces(value.table)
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
