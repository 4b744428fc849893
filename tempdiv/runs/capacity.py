"""Refusing a run that cannot fit, before anything is allocated."""

import math

import jax

from tempdiv import devices
from tempdiv.config import Config, ModelSpec, ProblemSpec, ScheduleSpec
from tempdiv.config.part import Part
from tempdiv.config.registry import settings, uses
from tempdiv.errors import InputError, either
from tempdiv.hardware import Hardware
from tempdiv.machine import usable_memory
from tempdiv.store.parts import Recipe
from tempdiv.training.step import micro_batch_size


def sizes(config: Recipe) -> str:
    """The flags that may set the size of a run's arrays: those of its own parts too."""
    flags = ["--batch-size", "--num-examples", "--task-diversity"]
    for spec in config.specs() if isinstance(config, Config) else []:
        flags += _whole_numbers(spec)
    return either(dict.fromkeys(flags))


def _whole_numbers(spec: Part) -> list[str]:
    """The flags of a part's settings that can set a shape."""
    own = (settings()[name] for name in uses(type(spec)))
    return [x.flags[0] for x in own if int in x.types and not x.is_traced]


def check_memory(config: Config, num_seeds: int = 1, is_pack: bool = False) -> None:
    """Raise if a rough count of the run's float32 arrays exceeds all the memory it may use."""
    config, count = max(config.stages(), key=lambda x: x.num_tasks), jax.local_device_count()
    num_teams = devices.count_teams(num_seeds, config.batch_size)
    share = math.ceil(config.batch_size * num_teams / count)
    copies = math.ceil(num_seeds / num_teams) if is_pack or devices.tuning().packs else 1
    if jax.default_backend() == "cpu":
        # Every device has its own copy in the one memory, beside each seed's state.
        limit, copies, idle_seeds = usable_memory(), count * copies, num_seeds
    else:
        limit, idle_seeds = Hardware.here().memory, 0

    model, problem = config.spec(ModelSpec), config.spec(ProblemSpec)
    size, held = model.size(config), config.spec(ScheduleSpec).start_size
    sequences = min(share, micro_batch_size(config.batch_size, config.num_examples))
    pool = 0 if held == "task_diversity" else getattr(config, held)
    task_numbers = (config.num_tasks + pool) * problem.build(config).task_dim
    of_weights = either(_whole_numbers(model) or ["the model's size"])
    of_tasks = either([settings()[held].flags[0], *_whole_numbers(problem)])
    numbers = {
        of_weights: size.weights * (8 * copies + 3 * idle_seeds),
        "--num-examples or --batch-size": copies * sequences * size.activations,
        of_tasks: task_numbers * (4 * copies + idle_seeds),
    }
    if (needed := 4 * sum(numbers.values())) > limit:
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and the device has "
            f"{limit / 1e9:,.1f} GB. Reduce {max(numbers, key=numbers.__getitem__)}"
            + (f", or {'--pack' if is_pack else '--seeds'}." if num_seeds > 1 else ".")
        )
