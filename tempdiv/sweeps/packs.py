"""Which runs of a sweep train together, as one program. Nothing here starts JAX."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from tempdiv.config import Config, ModelSpec, ScheduleSpec, registry
from tempdiv.config.general import CHANGEABLE, MOST_SEEDS
from tempdiv.hardware import Hardware
from tempdiv.tuning import tuning_for

_MEASURING = {*CHANGEABLE, "eval_batch_size", "pmc_rollouts", "pmc_length"}
_MEASURING |= {"delta_prompt_length", "delta_tail_start"}


def plan(
    runs: Mapping[str, Config], hardware: Hardware, size: int | None = None
) -> list[list[str]]:
    """The runs in even packs of one shape each, of at most `size`, or by default as fits.

    Give it finished runs too: a pack with the same members resumes bit for bit.
    """
    shapes = defaultdict(list)
    for name, config in runs.items():
        shapes[_shape(config)].append(name)
    packs = []
    for names in shapes.values():
        count = math.ceil(len(names) / (size or _default_size(runs[names[0]], hardware)))
        packs += [
            names[i * len(names) // count : (i + 1) * len(names) // count] for i in range(count)
        ]
    places = {name: i for i, name in enumerate(runs)}
    return sorted(packs, key=lambda pack: places[pack[0]])


def _shape(config: Config) -> Hashable:
    """Of a value that is held as an array, or read from a file, only whether it is there."""
    known = registry.settings()
    return frozenset(
        (name, x is None if known[name].is_traced or name in ("tasks", "init_from") else repr(x))
        for name, x in config
        if name != "seed" and name not in _MEASURING and known[name].chooser != "metrics"
    )


def _default_size(config: Config, hardware: Hardware) -> int:
    """As many as fill half of a device, by a rough count. A model of unknown size goes alone."""
    model = config.spec(ModelSpec).size(config)
    if not (tuning_for(hardware.platform).packs and model.weights and config.train):
        return 1
    config = max(config.stages(), key=lambda x: x.num_tasks)
    tasks = getattr(config, config.spec(ScheduleSpec).start_size) if config.num_tasks else 0
    numbers = 8 * model.weights + config.batch_size * model.activations
    numbers += 8 * tasks * (config.task_dim or (config.vocab_size or 1) ** 2)
    return min(max(1, hardware.memory // 2 // (4 * numbers)), MOST_SEEDS)
