"""Running a sweep on this machine."""

import contextlib
import math
import os
import signal
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tempdiv._common.given import as_path
from tempdiv.config import Config, ModelSpec
from tempdiv.config.configuration import for_file
from tempdiv.config.general import MOST_SEEDS
from tempdiv.config.values import count
from tempdiv.devices import hardware
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import usable_cores, usable_memory
from tempdiv.errors import InputError, explain
from tempdiv.runs import signals
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.seeds import place_seeds
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps.folder import (
    check_versions,
    declare_same_versions,
    has_work,
    located,
    packs_left,
    register,
    unfinished,
)
from tempdiv.sweeps.job import record_failure
from tempdiv.sweeps.packs import plan, shape
from tempdiv.sweeps.workers import Pool, Share, divide_machine


class Division(NamedTuple):
    """A sweep's packs, and each worker's share of the machine.

    Both follow the whole sweep, not what is left of it, so that resuming changes no bit.
    """

    hardware: Hardware
    packs: list[list[str]]
    shares: list[Share]

    @classmethod
    def of(cls, sweep: Sweep, workers: int | None, pack: int | None, device: str) -> "Division":
        size = None if pack is None else count("--pack", pack, 1, MOST_SEEDS)
        hardware.refuse_if_held()
        machine = Hardware.probed(device)
        if machine.platform == "cpu":  # A worker's share of it.
            cores = len(usable_cores())
            machine = machine._replace(num_devices=cores, memory=usable_memory() // cores)
        packs = plan(sweep.runs, machine, size)
        return cls(machine, packs, divide_machine(machine, len(packs), workers))


def run_sweep(
    sweep: Sweep,
    out: str | os.PathLike,
    *,
    workers: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_finish: Callable[[str, Status], None] = lambda name, status: None,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    pack: int | None = None,
    same_version: bool = False,
) -> dict[str, Status]:
    """Train what is left of a sweep on this machine, as `tempdiv sweep` does.

    A run that fails does not stop the others.

    Args:
        sweep: From `read_sweep`.
        out: The sweep's folder.
        workers: The most worker processes. By default, one for each GPU or core.
        on_progress: Is called with the steps that are done, and the steps in all.
        on_finish: Is called with the name and the status of each run as it ends.
        on_metrics: Is called with each new row of metrics, and its `run` and `seed`.
        pack: The most runs of one shape to train as one program.
        same_version: Declares that edits to the runs' plugins or first files alter no result.

    Returns:
        Each run's status, by its name, with its `state`, `step` and `message`.

    Example:
        >>> statuses = tempdiv.run_sweep(tempdiv.read_sweep("grid.toml"), "runs/swept", workers=1)
        >>> {status.state for status in statuses.values()}
        {'done'}
    """
    root = as_path(out)
    sweep = located(sweep, root)
    if same_version:
        declare_same_versions(sweep, root)
    division = Division.of(sweep, workers, pack, "auto")
    return run_divided(sweep, root, division, on_progress, on_finish, on_metrics)


def run_divided(
    sweep: Sweep,
    root: Path,
    division: Division,
    on_progress: Callable[[int, int], None],
    on_finish: Callable[[str, Status], None],
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
) -> dict[str, Status]:
    """`run_sweep`, for a caller that has divided the machine already."""
    sources = sweep.plugins()
    names = {root / name: name for name in sweep.runs}
    register(sweep, root)
    left = unfinished(sweep, root)
    waiting = packs_left(division.packs, left, root)
    ended = {name: RunFolder(root / name).status() for name in sweep.runs}
    lengths = {name: config.last_step or 1 for name, config in sweep.runs.items()}
    steps = lengths | {name: ended[name].step for name in left}
    busy: dict[int, list[str]] = {}

    def under_way() -> list[Path]:
        return [root / name for pack in busy.values() for name in pack]

    with (
        signals.deferred(),
        _blaming_the_launcher(under_way),
        contextlib.closing(Pool(division.shares, sources)) as pool,
    ):
        while waiting or busy:
            idle = [worker for worker in range(len(division.shares)) if worker not in busy]
            for worker in idle[: len(waiting)]:
                busy[worker] = waiting.pop(0)
                runs = {root / name: for_file(sweep.runs[name]) for name in busy[worker]}
                pool.send(worker, runs=runs)
            worker, answer = pool.receive()
            if "steps" in answer:
                steps |= {names[path]: step for path, step in answer["steps"].items()}
                on_progress(sum(steps.values()), sum(lengths.values()))
            elif "row" in answer:
                on_metrics(answer["row"] | {"run": names[answer["path"]]})
            elif answer.get("exit") == -signal.SIGKILL and len(busy.get(worker, [])) > 1:
                # That is how the system ends a process that takes too much of its memory.
                pack = busy.pop(worker)
                middle = len(pack) // 2
                waiting[:0] = [
                    half for half in (pack[:middle], pack[middle:]) if left.keys() & half
                ]
            else:
                for name in busy.pop(worker, []):
                    if name in left:
                        ended[name] = _end(root / name, left[name], answer)
                        steps[name] = lengths[name]
                        on_finish(name, ended[name])
    return ended


@contextlib.contextmanager
def _blaming_the_launcher(under_way: Callable[[], Iterable[Path]]) -> Iterator[None]:
    """If this process fails, as in a callback, its workers are stopped by a signal. Say why."""
    try:
        yield
    except Exception as error:
        for folder in map(RunFolder, under_way()):
            with contextlib.suppress(OSError, InputError):
                if (status := folder.status()).state == "stopped":
                    message = f"the sweep's own process failed with {explain(error)}"
                    folder.write_status(replace(status, message=message))
        raise


def rehearse(sweep: Sweep, root: Path, division: Division, for_cluster: bool = False) -> float:
    """Refuse what is left of `sweep` if a run could not start, or else estimate its seconds here.

    Nothing is written. A sweep `for_cluster` need not fit this machine, and may be under way.
    """
    check_versions(sweep, root)
    to_check = {}
    for name, config in unfinished(sweep, root).items():
        ((folder, _),) = place_seeds(config, root / name)
        if not (for_cluster and folder.status().state == "running"):
            # The seeds of a cell start alike, unless they go on from checkpoints.
            is_unlike = config.init_from or folder.has_begun()
            stands_for = folder.path if is_unlike else folder.path.parent
            to_check[stands_for] = folder.path, config
    with signals.deferred(), contextlib.closing(Pool(division.shares, sweep.plugins())) as pool:
        if to_check:
            _ask(pool, dict(to_check.values()), check=True, must_fit=not for_cluster)
        return _estimate_seconds(sweep, root, division, pool)


def _estimate_seconds(sweep: Sweep, root: Path, division: Division, pool: Pool) -> float:
    """Deal the packs to the workers as the sweep will. Each compiles a shape when it meets it."""
    left = unfinished(sweep, root)
    packs = [
        {root / name: sweep.runs[name] for name in pack}
        for pack in packs_left(division.packs, left, root)
        if sweep.runs[pack[0]].train
    ]
    rates = _time_each_kind(packs, pool)
    ends = [0.0] * len(division.shares)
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
    packs: list[dict[Path, Config]], pool: Pool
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
        compiling, update, evaluation = _ask(pool, pack, trial=True)["timing"]
        config = _first(pack)
        evaluation_cost = config.eval_batch_size * _sequence_cost(config)
        rates[kind] = compiling, update / _step_cost(config), evaluation / evaluation_cost
    return rates


def _first(pack: dict[Path, Config]) -> Config:
    return next(iter(pack.values()))


def _kind(config: Config) -> frozenset:
    """Runs of a kind differ only in numbers. They have one problem, drift, mixer and so on."""
    words = {name for name, value in config if isinstance(value, str | bool)}
    return frozenset((name, value) for name, value in shape(config) if name in words)


def _end(path: Path, config: Config, answer: dict[str, Any]) -> Status:
    """A run's status, after a worker's last answer about its pack."""
    folder = RunFolder(path)
    failure = answer.get("failure") or answer.get("failures", {}).get(path)
    if "exit" in answer and has_work(folder, config):
        failure = record_failure(path, config, _death(answer["exit"]))
    status = folder.status()
    if not failure:
        return status
    # If it is still running, another process has it.
    state = status.state if status.state in ("running", "damaged") else "failed"
    return replace(status, state=state, message=failure)


def _ask(pool: Pool, runs: dict[Path, Config], **order: bool) -> dict[str, Any]:
    """The first worker's answer to an `order` that trains nothing."""
    pool.send(0, runs={path: for_file(config) for path, config in runs.items()}, **order)
    _, answer = pool.receive()
    if "exit" in answer:
        raise InputError(f"The dry run failed: {_death(answer['exit'])}.")
    if "failure" in answer:
        raise InputError(answer["failure"])
    return answer


def _death(status: int) -> str:
    """How a worker ended, from its exit status."""
    if status == -signal.SIGKILL:
        return "its worker was killed, as happens when memory runs out"
    if status < 0:
        return f"its worker died of {signal.Signals(-status).name}"
    return f"its worker died with status {status}"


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
