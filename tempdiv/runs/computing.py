"""Computing for a run: in a thread of its own, but as its caller would."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

import jax

from tempdiv.runs import signals

T = TypeVar("T")

# JAX's context managers that change what a run computes, and then those that help to debug it.
_MANAGERS = [
    *[jax.default_matmul_precision, jax.default_device, jax.enable_x64],
    *[jax.default_prng_impl, jax.threefry_partitionable],
    *[jax.numpy_dtype_promotion, jax.numpy_rank_promotion],
    *[jax.debug_nans, jax.debug_infs, jax.debug_key_reuse, jax.check_tracer_leaks],
    *[jax.enable_checks, jax.log_compiles, jax.explain_cache_misses],
]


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
            lowered = compute(lambda call=program: cast(Any, call.func).lower(*call.args))
            futures.append(pool.submit(_as_this_thread(lowered.compile)))
    pool.shutdown(wait=False)
    return futures


def _as_this_thread(work: Callable[[], T]) -> Callable[[], T]:
    """No thread sees another's JAX context managers."""
    settings: list[tuple[Any, Any]] = [(manager, manager.value) for manager in _MANAGERS]
    settings.append((jax.disable_jit, jax.config.values["jax_disable_jit"]))

    def wrapped() -> T:
        with contextlib.ExitStack() as stack:
            for manager, value in settings:
                stack.enter_context(manager(value))
            return work()

    return wrapped
