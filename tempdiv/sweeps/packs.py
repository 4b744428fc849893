"""Which runs of a sweep train together, as one program. Nothing here starts JAX."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from tempdiv.config import Config, ModelSpec, ScheduleSpec, registry
from tempdiv.config.general import CHANGEABLE, MOST_SEEDS
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.tunings import tuning_for

_MEASURING = {*CHANGEABLE, "eval_batch_size", "pmc_rollouts", "pmc_length"}
_MEASURING |= {"delta_prompt_length", "delta_tail_start"}


def plan(
    runs: Mapping[str, Config], hardware: Hardware, size: int | None = None
) -> list[list[str]]:
    """The runs in even packs of one shape each, of at most `size`, or by default as fits.

    Give it finished runs too, so that a sweep that resumes has the packs that it had.
    """
    shapes = defaultdict(list)
    for name, config in runs.items():
        shapes[shape(config)].append(name)
    packs = []
    for names in shapes.values():
        most = size or _default_size(runs[names[0]], hardware)
        num_packs = math.ceil(len(names) / most)
        edges = [i * len(names) // num_packs for i in range(num_packs + 1)]
        packs += [names[start:stop] for start, stop in itertools.pairwise(edges)]
    places = {name: i for i, name in enumerate(runs)}
    return sorted(packs, key=lambda pack: places[pack[0]])


def shape(config: Config) -> frozenset[tuple[str, Hashable]]:
    """Of a value that is held as an array, or read from a file, only whether it is there."""
    known = registry.settings() | registry.of_run(config.given())
    features = set()
    for name, value in config:
        if name == "seed" or name in _MEASURING or known[name].chooser == "metrics":
            continue
        if known[name].is_traced or name in ("tasks", "init_from"):
            features.add((name, value is None))
        else:
            features.add((name, repr(value)))
    return frozenset(features)


def _default_size(config: Config, hardware: Hardware) -> int:
    """As many as fill half of a device, by a rough count. A model of unknown size goes alone.

    The count need not be right, since a pack that does not fit is halved as it trains.
    """
    model = config.spec(ModelSpec).size(config)
    if not (tuning_for(hardware.platform).packs and model.weights and config.train):
        return 1
    config = max(config.stages(), key=lambda stage: stage.num_tasks)
    tasks = getattr(config, config.spec(ScheduleSpec).start_size) if config.num_tasks else 0
    numbers = 8 * model.weights + config.batch_size * model.activations
    task_size = config.task_dim or (config.vocab_size or 1) ** 2
    numbers += 8 * tasks * task_size
    num_fitting = hardware.memory // 2 // (4 * numbers)
    return min(max(1, num_fitting), MOST_SEEDS)
