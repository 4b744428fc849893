"""Refusing a run that cannot fit, before anything is allocated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tempdiv.config import Config, ModelSpec, ProblemSpec, ScheduleSpec
from tempdiv.config.build import build
from tempdiv.config.part import Part
from tempdiv.config.registry import of_run, settings
from tempdiv.config.specs import Size
from tempdiv.devices import spreading
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import usable_memory
from tempdiv.devices.tunings import tuning
from tempdiv.errors import TooLarge, either
from tempdiv.store.record import Record
from tempdiv.training.step import micro_batch_size


class _Use(NamedTuple):
    """How many numbers some arrays hold, and the flags that would make them fewer."""

    numbers: int
    flags: str


def size_flags(record: Record) -> str:
    """The flags that may set the size of a run's arrays: those of its own parts too."""
    flags = ["--batch-size", "--num-examples", "--task-diversity"]
    for spec in record.specs():
        flags += _whole_numbers(spec)
    return either(dict.fromkeys(flags))


def _whole_numbers(spec: Part) -> list[str]:
    """The flags of a part's settings that can set a shape."""
    own = (of_run({spec.chooser: spec.name})[name] for name in spec.uses())
    return [setting.flags[0] for setting in own if int in setting.types and not setting.is_traced]


def check_memory(record: Record, num_seeds: int = 1, is_pack: bool = False) -> None:
    """Raise if a rough count of the run's float32 arrays exceeds all the memory it may use."""
    if not (stages := record.stages()):  # Only specs tell the sizes of their parts.
        return
    config = max(stages, key=lambda stage: stage.num_tasks)
    num_devices = jax.local_device_count()
    num_teams = spreading.count_teams(num_seeds, config.batch_size)
    share = math.ceil(config.batch_size * num_teams / num_devices)
    copies = math.ceil(num_seeds / num_teams) if is_pack or tuning().packs else 1
    if jax.default_backend() == "cpu":
        # Every device has its own copy in the one memory, beside each seed's state.
        limit = usable_memory()
        copies *= num_devices
        idle_seeds = num_seeds
    else:
        limit = Hardware.here().memory
        idle_seeds = 0

    model, problem = config.spec(ModelSpec), config.spec(ProblemSpec)
    start_size = config.spec(ScheduleSpec).start_size
    sequences = min(share, micro_batch_size(config.batch_size, config.num_examples))
    pool = 0 if start_size == "task_diversity" else getattr(config, start_size)
    task_numbers = (config.num_tasks + pool) * problem.build(config).task_dim
    of_weights = either(_whole_numbers(model) or ["the model's size"])
    of_tasks = either([settings()[start_size].flags[0], *_whole_numbers(problem)])

    def uses_with(size: Size) -> list[_Use]:
        return [
            _Use(size.weights * (8 * copies + 3 * idle_seeds), of_weights),
            _Use(copies * sequences * size.activations, "--num-examples or --batch-size"),
            _Use(task_numbers * (4 * copies + idle_seeds), of_tasks),
        ]

    uses_of_memory = uses_with(model.size(config))
    if _bytes(uses_of_memory) > limit and not model.is_shipped():
        uses_of_memory = uses_with(_confirmed(model.size(config), config))
    if (needed := _bytes(uses_of_memory)) > limit:
        to_reduce = max(uses_of_memory, key=lambda use: use.numbers).flags
        if num_seeds > 1:
            to_reduce += ", or --pack" if is_pack else ", or --seeds"
        raise TooLarge(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and the device has "
            f"{limit / 1e9:,.1f} GB. Reduce {to_reduce}."
        )


def _bytes(uses_of_memory: list[_Use]) -> int:
    return 4 * sum(use.numbers for use in uses_of_memory)


def _confirmed(size: Size, config: Config) -> Size:
    """A plugin's counts, but no more than tracing its model finds. Nothing is computed."""
    experiment = build(config).during(0)
    posed, process = experiment.posed, experiment.process

    def kept_for_gradient(key: PRNGKeyArray, batch_size: int) -> PyTree:
        keys = jax.random.split(key, batch_size)
        batch = jax.vmap(process.sample)(keys, jax.vmap(posed.new_task)(keys))

        def loss(model: PyTree) -> Array:
            return model.predict(batch.xs, batch.ys).loss(batch.ys).sum()

        return eqx.filter_vjp(loss, experiment.make_model(key))[1]

    def count(function: Callable[..., PyTree], *arguments: int) -> int:
        leaves = jax.tree.leaves(eqx.filter_eval_shape(function, jax.random.key(0), *arguments))
        return sum(leaf.size for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct))

    return size._replace(
        weights=min(size.weights, count(experiment.make_model)),
        activations=min(
            size.activations, count(kept_for_gradient, 2) - count(kept_for_gradient, 1)
        ),
    )
