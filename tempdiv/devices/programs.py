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

_LESS_EFFORT: dict[str, dict[str, Any]] = {
    "cpu": {"xla_backend_optimization_level": 1},
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}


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
    """Compile a start or a measurement with less effort, since it runs for only a moment.

    On a CPU that takes under half the compiling. A GPU does not time rival kernels, some of which
    take minutes to compile.
    """
    options = dict(_LESS_EFFORT.get(jax.default_backend(), {}))
    if jax.default_backend() == "cpu" and jax.__version__.startswith("0.10."):
        options["xla_cpu_use_fusion_emitters"] = False  # Later versions have only the slower kind.
    return _jit(function, options)


@functools.cache
def overlapping(compiled: Callable[..., T]) -> Callable[..., T]:
    """Let a GPU run those kernels side by side that do not need each other's results.

    One kernel of a small model's update leaves most of the device idle. Programs that span several
    GPUs keep XLA's own order, since they have not been tried in any other.
    """
    if jax.default_backend() != "gpu" or jax.local_device_count() > 1:
        return compiled
    return _jit(compiled, {"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"})


def _jit(function: Callable[..., T], options: dict[str, Any]) -> Callable[..., T]:
    """The options are XLA's. If the user's `XLA_FLAGS` set one of them, none is applied."""
    is_overruled = any(name in os.environ.get("XLA_FLAGS", "") for name in options)

    def call(*arguments: Any) -> T:
        return function(*arguments)

    call.__name__ = call.__qualname__ = function.__name__  # For JAX's logs and profiles.
    return cast(Any, eqx.filter_jit)(call, compiler_options=None if is_overruled else options)
