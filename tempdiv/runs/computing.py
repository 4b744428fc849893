"""Computing for a run: in a thread of its own, but as its caller would, and in bounded memory."""

import contextlib
import functools
import gc
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import equinox as eqx
import jax

from tempdiv.runs import signals
from tempdiv.training import Experiment

T = TypeVar("T")

_MOST_SHAPES = 24
# Each compiled kernel takes a few mappings, and by default Linux allows a process 65,530.
_MOST_MAPPINGS = 30_000
_shapes: list[Any] = []


def compute(work: Callable[[], T]) -> T:
    """`signals.wait_for`, under this thread's JAX context managers."""
    return signals.wait_for(_as_this_thread(work))


def compile_ahead(*programs: functools.partial) -> list[Future]:
    """Compile these calls side by side. Any error is left for the real call to raise."""
    if jax.config.values["jax_disable_jit"]:
        return []
    pool = ThreadPoolExecutor(len(programs))
    futures = []
    for program in programs:
        # Tracing holds Python's lock, so each is traced while those before it compile.
        with contextlib.suppress(Exception):
            lowered = compute(lambda x=program: cast(Any, x.func).lower(*x.args))
            futures.append(pool.submit(_as_this_thread(lowered.compile)))
    pool.shutdown(wait=False)
    return futures


def make_room(experiment: Experiment) -> None:
    """Before a new shape compiles, forget the compiled programs if there are very many."""
    shape = jax.tree.flatten(jax.tree.map(lambda x: getattr(x, "shape", x), experiment))
    if shape in _shapes:
        return
    mappings = Path("/proc/self/maps").read_bytes().count(b"\n") if sys.platform == "linux" else 0
    if len(_shapes) >= _MOST_SHAPES or mappings > _MOST_MAPPINGS:
        _shapes.clear()
        eqx.clear_caches()
        jax.clear_caches()
        gc.collect()
    _shapes.append(shape)


def _as_this_thread(work: Callable[[], T]) -> Callable[[], T]:
    """No thread sees another's JAX context managers."""
    managers = [x for x in vars(jax).values() if isinstance(x, type(jax.debug_nans))]
    settings: list[tuple[Any, Any]] = [(x, x.value) for x in managers]
    settings.append((jax.disable_jit, jax.config.values["jax_disable_jit"]))

    def wrapped() -> T:
        with contextlib.ExitStack() as stack:
            for manager, value in settings:
                stack.enter_context(manager(value))
            return work()

    return wrapped
