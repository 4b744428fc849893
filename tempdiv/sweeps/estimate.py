"""A sweep's dry run: whether each run could start, and how long all would take here."""

import contextlib
import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import cast

from tempdiv.config import Config, ModelSpec
from tempdiv.config.configuration import for_file
from tempdiv.errors import InputError
from tempdiv.runs import signals
from tempdiv.store.folder import RunFolder
from tempdiv.store.seeds import check_place, place_seeds
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps import messages
from tempdiv.sweeps.allocation import Allocation
from tempdiv.sweeps.folder import (
    check_versions,
    packs_left,
    unfinished,
)
from tempdiv.sweeps.packs import shape
from tempdiv.sweeps.pool import Pool

# In multiplications. Beside such a step, moving the tasks and the weights takes next to no time.
_COSTLY_STEP = 2 * 10**9


def dry_run(sweep: Sweep, root: Path, allocation: Allocation, for_cluster: bool = False) -> float:
    """Refuse what is left of `sweep` if a run could not start, or else estimate its seconds here.

    Nothing is written. A sweep `for_cluster` need not fit this machine, and may be under way.
    """
    check_versions(sweep, root)
    to_check = {}
    for name, config in unfinished(sweep, root).items():
        ((folder, _),) = place_seeds(config, root / name)
        check_place(folder, config)
        if not (for_cluster and folder.status().state == "running"):
            # The seeds of a cell start alike, unless they go on from checkpoints.
            is_unlike = config.init_from or folder.has_begun()
            stands_for = folder.path if is_unlike else folder.path.parent
            to_check[stands_for] = folder.path, config
    with signals.deferred(), contextlib.closing(Pool(allocation.shares, sweep.plugins())) as pool:
        if to_check:
            _ask(pool, messages.Check(_stored(dict(to_check.values())), must_fit=not for_cluster))
        return _estimate_seconds(sweep, root, allocation, pool)


def _estimate_seconds(sweep: Sweep, root: Path, allocation: Allocation, pool: Pool) -> float:
    """Deal the packs to the workers as the sweep will. Each compiles a shape when it meets it."""
    left = unfinished(sweep, root)
    packs = [
        {root / name: sweep.runs[name] for name in pack}
        for pack in packs_left(allocation.packs, left, root)
        if sweep.runs[pack[0]].train
    ]
    rates = _time_each_kind(packs, pool, allocation.hardware.platform == "cpu")
    ends = [0.0] * len(allocation.shares)
    compiled = set()
    for pack in packs:
        first = _first(pack)
        compiling, updating, evaluating = rates[_kind(first)]
        worker = ends.index(min(ends))
        if (worker, shape(first)) not in compiled:
            compiled.add((worker, shape(first)))
            ends[worker] += compiling
        steps = first.last_step - min(RunFolder(path).recorded_status().step for path in pack)
        for config in pack.values():
            trained = steps * (config.batch_size + _rollouts_per_step(config) / 2)
            evaluated = math.ceil(steps / config.eval_period) * config.eval_batch_size
            ends[worker] += (updating * trained + evaluating * evaluated) * _sequence_cost(config)
    return max(ends)


def _time_each_kind(
    packs: list[dict[Path, Config]], pool: Pool, is_on_cpu: bool
) -> dict[frozenset, tuple[float, float, float]]:
    """The seconds of compiling, and those for a multiplication in an update and in an evaluation.

    A worker times the smallest model of each kind. Moving the tasks and evaluating dMMSE take time
    in proportion to their number, so it takes the pack that is nearest to the mean number.
    """
    kinds = defaultdict(list)
    for pack in packs:
        kinds[_kind(_first(pack))].append(pack)
    rates = {}
    for kind, alike in kinds.items():
        mean = statistics.fmean(_first(pack).num_tasks for pack in alike)
        ranks = [(_step_cost(run), abs(run.num_tasks - mean)) for run in map(_first, alike)]
        pack = alike[ranks.index(min(ranks))]
        if is_on_cpu:  # An accelerator would be left idle by less work.
            pack = {path: _stand_in(config) for path, config in pack.items()}
        compiling, update, evaluation = cast(
            messages.Timing, _ask(pool, messages.Time(_stored(pack)))
        )
        config = _first(pack)
        evaluation_cost = config.eval_batch_size * _sequence_cost(config)
        rates[kind] = compiling, update / _step_cost(config), evaluation / evaluation_cost
    return rates


def _stand_in(config: Config) -> Config:
    """A run that takes less time to compile and to try, but as much for each multiplication."""
    if _step_cost(config) < _COSTLY_STEP or config.phase:
        return config
    most = {"num_blocks": 2, "batch_size": 32, "eval_batch_size": 64}
    given = config.given()
    return config.model_copy(update={x: min(given[x], most[x]) for x in most if x in given})


def _first(pack: dict[Path, Config]) -> Config:
    return next(iter(pack.values()))


def _kind(config: Config) -> frozenset:
    """Runs of a kind differ only in numbers. They have one problem, drift, mixer and so on."""
    words = {name for name, value in config if isinstance(value, str | bool)}
    return frozenset((name, value) for name, value in shape(config) if name in words)


def _stored(runs: dict[Path, Config]) -> messages.StoredRuns:
    return {path: for_file(config) for path, config in runs.items()}


def _ask(pool: Pool, order: messages.Order) -> messages.Answer:
    """The first worker's answer to an `order` that trains nothing."""
    pool.send(0, order)
    match pool.receive():
        case _, messages.Died() as death:
            raise InputError(f"The dry run failed: {death.cause}.")
        case _, messages.Failed(cause):
            raise InputError(cause)
        case _, answer:
            return answer


def _step_cost(config: Config) -> int:
    return config.batch_size * _sequence_cost(config)


def _sequence_cost(config: Config) -> int:
    return max(1, config.spec(ModelSpec).size(config).multiplications)


def sequences_per_step(config: Config) -> float:
    """Counting measurements: an evaluation's sequence as a third of one, and a rollout as half."""
    evaluated = 2 * config.eval_batch_size / config.eval_period
    return config.batch_size + evaluated / 3 + _rollouts_per_step(config) / 2


def _rollouts_per_step(config: Config) -> float:
    snapshots = 1 / config.pmc_period if config.pmc_period else 0
    if config.pmc_window:
        start, end, period, *sets = config.pmc_window
        num_windows = sets[0] - 1 if sets else 1
        count = (min(end, config.num_steps) - start) / period * num_windows
        snapshots += min(count / config.num_steps, 1)
    return snapshots * (config.pmc_rollouts or 0)
