"""Computing for a run: in a thread of its own, but as its caller would, and in bounded memory."""

import contextlib
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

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
    """`signals.wait_for`, under this thread's JAX context managers, which no other thread sees."""
    managers = [x for x in vars(jax).values() if isinstance(x, type(jax.debug_nans))]
    settings: list[tuple[Any, Any]] = [(x, x.value) for x in managers]
    settings.append((jax.disable_jit, jax.config.values["jax_disable_jit"]))

    def as_the_caller() -> T:
        with contextlib.ExitStack() as stack:
            for manager, value in settings:
                stack.enter_context(manager(value))
            return work()

    return signals.wait_for(as_the_caller)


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
