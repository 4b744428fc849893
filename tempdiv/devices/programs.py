"""Compiled programs: the options that suit them, and keeping their number within bounds."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import equinox as eqx
import jax
from jaxtyping import PyTree

T = TypeVar("T")

_MOST_SHAPES = 24
# Each compiled kernel takes a few mappings, and by default Linux allows a process 65,530.
_MOST_MAPPINGS = 30_000
_shapes: list[Any] = []


def make_room(experiment: PyTree) -> None:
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


@functools.cache
def jit_quickly(function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function of the host's with less effort on a CPU.

    A start or a measurement then takes under half the compiling, and hardly more running.
    """
    option = "xla_backend_optimization_level"
    applies = jax.default_backend() == "cpu" and option not in os.environ.get("XLA_FLAGS", "")
    options = {option: 1} if applies else None
    if options and jax.__version__.startswith("0.10."):  # Later versions have only the slower kind.
        options["xla_cpu_use_fusion_emitters"] = False
    return _jit(function, options)


@functools.cache
def overlapping(compiled: Callable[..., T]) -> Callable[..., T]:
    """Let a GPU run those kernels side by side that do not need each other's results.

    One kernel of a small model's update leaves most of the device idle. Programs that span several
    GPUs keep XLA's own order, since they have not been tried in any other.
    """
    option = "xla_gpu_command_buffer_scheduling_mode"
    has_one_gpu = jax.default_backend() == "gpu" and jax.local_device_count() == 1
    if not has_one_gpu or option in os.environ.get("XLA_FLAGS", ""):
        return compiled
    return _jit(compiled, {option: "CONCURRENT"})


def _jit(function: Callable[..., T], options: dict[str, Any] | None) -> Callable[..., T]:
    def call(*arguments: Any) -> T:
        return function(*arguments)

    call.__name__ = call.__qualname__ = function.__name__  # For JAX's logs and profiles.
    return cast(Any, eqx.filter_jit)(call, compiler_options=options)
