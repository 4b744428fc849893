"""Spreading work over local devices, whether CPU cores, GPUs or TPU cores.

The devices form teams of equal size. All of a team's members run the same function, and divide
its sums and maps between them (`total`, `gather`). `together` makes all devices one team;
`across_teams` gives different teams different seeds. Counts need not divide evenly.

All such work multiplies matrices in `full_precision`, but for a model's own products.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from tempdiv.devices.precision import full_precision

P = ParamSpec("P")
T = TypeVar("T")

_TEAMS, _MEMBERS = "tempdiv_teams", "tempdiv_members"

# With fewer sequences each, devices spend longer adding up their gradients than computing them.
_LEAST_SHARE = 8


def count_teams(num_seeds: int, batch_size: int) -> int:
    """The fewest teams that give each seed its own, and each device a worthwhile share."""
    count = jax.local_device_count()
    sizes = [n for n in range(1, max(1, count // num_seeds) + 1) if count % n == 0]
    return count // min(sizes, key=lambda n: max(math.ceil(batch_size / n), _LEAST_SHARE))


def together(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function to run on all devices as one team, unless a team is running it already."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        if _in_team():
            return function(*args, **kwargs)
        call = eqx.Partial(function, *args, **kwargs)
        return _on_mesh(lambda call: call(), 1, PartitionSpec(), call)

    return eqx.filter_jit(wrapped)


def across_teams(work: Callable[..., T], num_teams: int, shared: Any, *divided: Any) -> T:
    """Call `work(shared, *slices)` in each team, and join the results along their first axis.

    The slices are cut from `divided` along its first axis, which `num_teams` must divide.
    """
    return _on_mesh(work, num_teams, PartitionSpec(_TEAMS), shared, *divided)


@full_precision()
def total(work: Callable[[Int[Array, " n"], Float[Array, " n"]], T], count: int, chunk: int) -> T:
    """The sum of `work(indices, weights)` over chunks of `range(count)`, which the team shares.

    Chunks are padded to one size. The padding repeats the last index, with weight 0 instead of 1.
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
    """The rows of `work(arange(count))`, computed in chunks that the team's devices share."""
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
