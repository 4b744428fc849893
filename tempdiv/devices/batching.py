"""Rules for `vmap` that suit a CPU."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempdiv.devices.tunings import tuning

P = ParamSpec("P")
T = TypeVar("T")


def one_at_a_time(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function that calls LAPACK safe under `vmap`, which on a CPU then loops over it.

    jaxlib gives a batch of matrices to XLA's thread pool and waits for it. With a device on every
    core, all of the pool's threads can be waiting at once, and then they wait for ever. So this
    follows the platform that the program is lowered for, and not the tuning.

    Args:
        function: Such as `jnp.linalg.solve`.

    Returns:
        A function with the same results.
    """
    if jax.default_backend() != "cpu":
        return function

    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        def call(inputs: tuple[tuple, dict]) -> T:
            return function(*inputs[0], **inputs[1])

        looped = jax.custom_batching.sequential_vmap(call)
        return jax.lax.platform_dependent((args, kwargs), cpu=looped, default=call)

    return guarded


def batch_last(function: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` put its axis last, for a `function(shared, *arrays)` that can take it there.

    On a CPU, vector instructions then run across the batch, which is faster where the other axes
    are too short to fill them.
    """
    if not tuning().batch_last:
        return function
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def rule(size: int, is_batched: list, shared: Any, *arrays: Array) -> tuple[T, Any]:
        if any(jax.tree.leaves(is_batched[0])) or not all(is_batched[1:]):
            axes = jax.tree.map(lambda x: 0 if x else None, tuple(is_batched))
            results = jax.vmap(function, axes)(shared, *arrays)
        else:
            results = function(shared, *[jnp.moveaxis(x, 0, -1) for x in arrays])
            results = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results)
        return results, jax.tree.map(lambda _: True, results)

    differentiable = jax.custom_jvp(mapped)  # `custom_vmap` alone has no reverse mode.
    differentiable.defjvp(functools.partial(jax.jvp, function))
    return differentiable
