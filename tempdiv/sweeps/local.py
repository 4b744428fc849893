"""Running a sweep on this machine."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tempdiv.config import Config, ModelSpec
from tempdiv.errors import InputError
from tempdiv.runs import signals
from tempdiv.runs.folder import RunFolder, Status
from tempdiv.sweeps.folder import register, unfinished
from tempdiv.sweeps.grid import Sweep
from tempdiv.sweeps.job import record_failure
from tempdiv.sweeps.workers import Pool, divide_machine


def run_sweep(
    sweep: Sweep,
    out: str | os.PathLike,
    *,
    workers: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_finish: Callable[[str, Status], None] = lambda name, status: None,
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
) -> dict[str, Status]:
    """Train what is left of `sweep` in the folder `out`, and return each run's status.

    A run that fails does not stop the others. `on_progress` gets steps done and steps in all, and
    `on_metrics` each new row of metrics, with its `run` and `seed`.
    """
    root = Path(out)
    # Shares follow the whole sweep, not what is left of it, so that resuming changes no bit.
    shares = divide_machine(len(sweep.runs), workers)
    sources = sweep.plugins()
    register(sweep, root)
    waiting = list(unfinished(sweep, root))
    ended = {name: RunFolder(root / name).status() for name in sweep.runs}
    steps = {name: config.last_step or 1 for name, config in sweep.runs.items()}
    total = sum(steps.values())
    steps |= {name: ended[name].step for name in waiting}
    busy: dict[int, str] = {}

    with signals.deferred(), contextlib.closing(Pool(shares, sources)) as pool:
        while waiting or busy:
            for worker in sorted(set(range(len(shares))) - busy.keys())[: len(waiting)]:
                name = busy[worker] = waiting.pop(0)
                pool.send(worker, path=str(root / name), config=sweep.runs[name].model_dump())
            worker, answer = pool.receive()
            if "step" in answer:
                steps[busy[worker]] = answer["step"]
                on_progress(sum(steps.values()), total)
            elif "row" in answer:
                on_metrics(answer["row"] | {"run": busy[worker]})
            elif (name := busy.pop(worker, None)) is not None:
                config, failure = sweep.runs[name], answer.get("failure")
                if "exit" in answer:
                    cause = f"its worker died with status {answer['exit']}"
                    failure = record_failure(root / name, config, cause)
                status = RunFolder(root / name).status()
                if failure:  # If it is still running, another process has it.
                    state = "running" if status.state == "running" else "failed"
                    status = replace(status, state=state, message=failure)
                ended[name] = status
                steps[name] = config.last_step or 1
                on_finish(name, ended[name])
    return ended


def estimate_seconds(sweep: Sweep, out: str | os.PathLike, workers: int | None = None) -> float:
    """How long this machine would take over what is left of `sweep`. Writes nothing.

    One worker times a few steps of the smallest run of each model.
    The others are scaled by their arithmetic.
    """
    shares, left = divide_machine(len(sweep.runs), workers), unfinished(sweep, Path(out))
    if not left:
        return 0.0
    rates = {}
    for config in sorted(left.values(), key=_step_cost):
        if config.model not in rates:
            rates[config.model] = _trial(config, Pool(shares, sweep.plugins())) / _step_cost(config)
    seconds = [
        rates[config.model]
        * _sequence_cost(config)
        * _sequences_per_step(config)
        * (config.last_step - RunFolder(Path(out, name)).recorded_status().step)
        for name, config in left.items()
    ]
    return max(sum(seconds) / len(shares), *seconds)


def _trial(config: Config, pool: Pool) -> float:
    with signals.deferred(), contextlib.closing(pool):
        pool.send(0, config=config.model_dump())
        _, answer = pool.receive()
    if "seconds" not in answer:
        raise InputError(answer.get("failure") or "The trial run died: reduce the sweep's sizes.")
    return answer["seconds"]


def _step_cost(config: Config) -> int:
    return config.batch_size * _sequence_cost(config)


def _sequence_cost(config: Config) -> int:
    return config.spec(ModelSpec).size(config).multiplications


def _sequences_per_step(config: Config) -> float:
    """Counting measurements: an evaluation's sequence as a third of one, and a rollout as half."""
    snapshots = 1 / config.pmc_period if config.pmc_period else 0
    if config.pmc_window:
        start, end, period = config.pmc_window
        snapshots += (min(end, config.num_steps) - start) / period / config.num_steps
    evaluated = 2 * config.eval_batch_size / config.eval_period
    return config.batch_size + evaluated / 3 + snapshots * (config.pmc_rollouts or 0) / 2
