"""Rendering figures, which takes most of their time, on several cores.

Workers get whole figures, so they need no plugin. Nothing here imports JAX or pandas.
"""

import io
import multiprocessing
import pickle
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, as_completed
from typing import Any

import loky
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, NullLocator

from tempdiv.devices.machine import usable_cores

# A single run has at most this many figures, which do not repay the start of a worker.
_FEW = 5
# One process makes the figures, and cannot keep more workers than this busy.
_MOST_WORKERS = 4

Rendered = tuple[str, dict[str, bytes]]
"""A figure's name, and its file's content with each suffix."""

# Panels that share an axis refer to each other, so pickling many overflows Python's stack.
_MOST_PICKLED_PANELS = 64


def settings() -> dict[str, Any]:
    """matplotlib's, except the backend, which asking for would start."""
    return {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}


def render_all(
    figures: Mapping[str, Callable[[], Figure]], suffixes: tuple[str, ...]
) -> Generator[Rendered, None, None]:
    """Make and render each of these named figures. Yields them as they are done."""
    workers = min(len(usable_cores()), _MOST_WORKERS)
    may_have_children = not multiprocessing.current_process().daemon
    if len(figures) <= _FEW or workers == 1 or not may_have_children:
        for name, make in figures.items():
            yield _render(make(), name, suffixes)
        return
    # The timeout ends the workers of a process that was killed.
    pool = loky.ProcessPoolExecutor(workers, timeout=30, env={"PYTHONSAFEPATH": "1"})
    waiting: set[Future[Rendered]] = set()
    try:
        for name, make in figures.items():
            if len((figure := make()).axes) > _MOST_PICKLED_PANELS:
                yield _render(figure, name, suffixes)
                continue
            pickled = pickle.dumps(figure)
            waiting.add(pool.submit(_render_pickled, pickled, name, suffixes, settings()))
            done = {future for future in waiting if future.done()}
            waiting -= done
            yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(waiting))
    finally:
        pool.shutdown(kill_workers=True)


def _render_pickled(
    figure: bytes, name: str, suffixes: tuple[str, ...], style: dict[str, Any]
) -> Rendered:
    with matplotlib.rc_context(style):  # pyright: ignore[reportArgumentType]
        return _render(pickle.loads(figure), name, suffixes)


def _render(figure: Figure, name: str, suffixes: tuple[str, ...]) -> Rendered:
    _lay_out(figure)
    return name, {suffix: saved(figure, suffix) for suffix in suffixes}


def saved(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    kind = suffix[1:].lower()
    # With no date in it, a figure that is drawn again has the same bytes.
    figure.savefig(file, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    return file.getvalue()


def _lay_out(figure: Figure) -> None:
    """Once and for all: `savefig` would do it for each format, and draw the figure twice."""
    if (engine := figure.get_layout_engine()) is None:
        return
    # Minor ticks without labels take no room, but much of the time that measuring does.
    locators = {
        axis: axis.get_minor_locator()
        for ax in figure.axes
        for axis in (ax.xaxis, ax.yaxis)
        if isinstance(axis.get_minor_formatter(), NullFormatter)
    }
    for axis in locators:
        axis.set_minor_locator(NullLocator())
    engine.execute(figure)
    for axis, locator in locators.items():
        axis.set_minor_locator(locator)
    figure.set_layout_engine(None)
