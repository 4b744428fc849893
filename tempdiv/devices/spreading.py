"""Spreading work over local devices, whether CPU cores, GPUs or TPU cores.

The devices form teams of equal size. All of a team's members run the same function, and divide
its sums and maps between them (`total`, `gather`). `together` makes all devices one team;
`across_teams` gives different teams different seeds. Counts need not divide evenly.

All such work multiplies matrices in `full_precision`, but for a model's own products.
"""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from tempdiv.devices.tunings import Tuning, tuning_for

P = ParamSpec("P")
T = TypeVar("T")

_TEAMS, _MEMBERS = "tempdiv_teams", "tempdiv_members"

# With fewer sequences each, devices spend longer adding up their gradients than computing them.
_LEAST_SHARE = 8

# Within `full_precision`, the precision that was in force outside it. Programs are cached by it.
_callers_precision = jax.make_user_context(None)


def tuning() -> Tuning:
    """Say how work is cut up on the devices in use.

    Returns:
        The CPU's tuning or the accelerator's.
    """
    return tuning_for(jax.default_backend())


def on_cpu() -> bool:
    """Say what the devices really are, whatever their `tuning`.

    Returns:
        True for CPU cores.
    """
    return jax.default_backend() == "cpu"


def arithmetic(precision: str) -> str:
    """Say what arithmetic matrix products use here.

    Any other format that `jax_default_matmul_precision` asks for goes by the nearest of these.

    Args:
        precision: A value of `--precision`.

    Returns:
        "float32", "tf32" or "bfloat16".
    """
    if precision != "fp32":
        return {"bf16": "bfloat16", "highest": "float32"}[precision]
    asked = jax.config.values["jax_default_matmul_precision"] or "default"
    if asked in ("highest", "float32", "TF32_TF32_F32_X3") or asked.endswith(("X6", "X9")):
        return "float32"
    if asked.isupper():  # An algorithm, which names its operands' format and holds on any device.
        if asked.startswith(("F32", "F64")):
            return "float32"
        return "tf32" if asked.startswith(("TF32", "F16")) or asked.endswith("X3") else "bfloat16"
    if jax.default_backend() == "tpu":
        return "tf32" if asked in ("high", "tensorfloat32") else "bfloat16"
    # NVIDIA's GPUs have TF32 from compute capability 8.0.
    major = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
    return "tf32" if major.isdigit() and int(major) >= 8 else "float32"


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Make the matrix products that are traced within it true float32, on any device.

    tempdiv draws data and measures within it, so a part may multiply with a plain `@`.

    Returns:
        A context manager, which can also decorate a function.
    """
    with _callers_precision(_usual_precision()), jax.default_matmul_precision("highest"):
        yield


@contextlib.contextmanager
def model_precision() -> Iterator[None]:
    """Leave `full_precision` for a model's own products, which take JAX's default precision.

    Returns:
        A context manager.
    """
    with jax.default_matmul_precision(_usual_precision()), _callers_precision(None):
        yield


def _usual_precision() -> str:
    """Never None, with which a product's gradient would take the precision of its surroundings."""
    asked = jax.config.values["jax_default_matmul_precision"]
    return _callers_precision.value or asked or "default"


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
    if not on_cpu():
        return function

    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        def call(inputs: tuple[tuple, dict]) -> T:
            return function(*inputs[0], **inputs[1])

        looped = jax.custom_batching.sequential_vmap(call)
        return jax.lax.platform_dependent((args, kwargs), cpu=looped, default=call)

    return guarded


def batch_last(function: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` put its axis last, for a function that can take it there.

    Under the CPU's tuning, `vmap` over the arrays puts its axis there. Vector instructions then run
    across the batch, which is faster where the other axes are too short to fill them.

    Args:
        function: `function(shared, *arrays)`, whose arrays and results may end in batch axes.

    Returns:
        A function with the same results.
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


def count_teams(num_seeds: int, batch_size: int) -> int:
    """Choose how many teams the devices form.

    Args:
        num_seeds: The seeds to train.
        batch_size: The sequences in an update.

    Returns:
        The fewest teams that give each seed its own, and each device a worthwhile share.
    """
    count = jax.local_device_count()
    sizes = [n for n in range(1, max(1, count // num_seeds) + 1) if count % n == 0]
    return count // min(sizes, key=lambda n: max(math.ceil(batch_size / n), _LEAST_SHARE))


def together(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function to run on all devices as one team, unless a team is running it already.

    Args:
        function: Its calls of `total` and `gather` are divided among the devices.

    Returns:
        The compiled function.
    """

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        if _in_team():
            return function(*args, **kwargs)
        call = eqx.Partial(function, *args, **kwargs)
        return _on_mesh(lambda call: call(), 1, PartitionSpec(), call)

    return eqx.filter_jit(wrapped)


@functools.cache
def lightly(function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function with less effort on a CPU.

    A start or a measurement then takes under half the compiling, and hardly more running.

    Args:
        function: One that is called from the host.

    Returns:
        The compiled function.
    """
    option = "xla_backend_optimization_level"
    applies = jax.default_backend() == "cpu" and option not in os.environ.get("XLA_FLAGS", "")
    options = {option: 1} if applies else None
    if options and jax.__version__.startswith("0.10."):  # Later versions have only the slower kind.
        options["xla_cpu_use_fusion_emitters"] = False

    def call(*arguments: Any) -> T:
        return function(*arguments)

    call.__name__ = call.__qualname__ = function.__name__  # For JAX's logs and profiles.
    return cast(Any, eqx.filter_jit)(call, compiler_options=options)


def across_teams(work: Callable[..., T], num_teams: int, shared: Any, *divided: Any) -> T:
    """Give each team of devices its own slice of some work.

    Args:
        work: It is called in each team as `work(shared, *slices)`.
        num_teams: The number of teams, which must divide the devices and the arrays' first axis.
        shared: What every team gets whole.
        *divided: What is cut along its first axis.

    Returns:
        The teams' results, joined along their first axis.
    """
    return _on_mesh(work, num_teams, PartitionSpec(_TEAMS), shared, *divided)


@full_precision()
def total(work: Callable[[Int[Array, " n"], Float[Array, " n"]], T], count: int, chunk: int) -> T:
    """Sum some work over chunks of `range(count)`, which the team's devices share.

    Chunks are padded to one size. The padding repeats the last index, with weight 0 instead of 1.

    Args:
        work: It is called as `work(indices, weights)`.
        count: The number of indices.
        chunk: The most indices in one call.

    Returns:
        The sum of its results.
    """
    indices = _my_indices(count, chunk)
    chunks = jnp.minimum(indices, count - 1), (indices < count).astype(jnp.float32)
    first = [x[0] for x in chunks]
    if len(indices) == 1:
        result = work(*first)
    else:
        traced = jax.jit(work)  # Once, for both its shape and the loop.
        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), traced.eval_shape(*first))
        result, _ = jax.lax.scan(
            lambda sums, x: (jax.tree.map(jnp.add, sums, traced(*x)), None), zeros, chunks
        )
    if _team_size() == 1:
        return result
    # Devices meet once per array, which for a small model costs as much as its gradient.
    flat, unflatten = ravel_pytree(result)
    return unflatten(jax.lax.psum(flat, _MEMBERS))


@full_precision()
def gather(work: Callable[[Int[Array, " n"]], Array], count: int, chunk: int) -> Array:
    """Compute `work(arange(count))` in chunks, which the team's devices share.

    Args:
        work: A function from some indices to a row for each.
        count: The number of indices.
        chunk: The most indices in one call.

    Returns:
        All the rows, in order.
    """
    results = jax.lax.map(work, jnp.minimum(_my_indices(count, chunk), count - 1))
    if _team_size() > 1:
        results = jax.lax.all_gather(results, _MEMBERS, tiled=True)
    return results.reshape(-1, *results.shape[2:])[:count]


def _my_indices(count: int, chunk: int) -> Int[Array, "chunks n"]:
    """This device's part of `range(count)`, and perhaps a little beyond, in even chunks."""
    share = math.ceil(count / _team_size())
    num_chunks = math.ceil(share / max(1, chunk))
    size = num_chunks * math.ceil(share / num_chunks)
    start = size * jax.lax.axis_index(_MEMBERS) if _team_size() > 1 else 0
    return (start + jnp.arange(size, dtype=jnp.int32)).reshape(num_chunks, -1)


def _in_team() -> bool:
    return _MEMBERS in jax.sharding.get_abstract_mesh().manual_axes


def _team_size() -> int:
    return jax.lax.axis_size(_MEMBERS) if _in_team() else 1


@full_precision()
def _on_mesh(
    work: Callable[..., T], num_teams: int, spec: PartitionSpec, shared: Any, *divided: Any
) -> T:
    arrays, rest = eqx.partition(shared, eqx.is_array)
    return jax.shard_map(
        lambda arrays, *slices: work(eqx.combine(arrays, rest), *slices),
        mesh=Mesh(np.array(jax.local_devices()).reshape(num_teams, -1), (_TEAMS, _MEMBERS)),
        in_specs=(PartitionSpec(), *[spec] * len(divided)),
        out_specs=spec,
        check_vma=False,
    )(arrays, *divided)
