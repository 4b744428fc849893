"""Running a sweep on this machine."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tempdiv._common.given import as_path
from tempdiv.config import Config
from tempdiv.config.configuration import for_file
from tempdiv.errors import InputError, explain
from tempdiv.runs import signals
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps import messages
from tempdiv.sweeps.allocation import Allocation
from tempdiv.sweeps.folder import (
    declare_same_versions,
    has_work,
    located,
    packs_left,
    register,
    unfinished,
)
from tempdiv.sweeps.job import record_failure
from tempdiv.sweeps.pool import Pool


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
    allocation = Allocation.of(sweep, workers, pack, "auto")
    return run_allocated(sweep, root, allocation, on_progress, on_finish, on_metrics)


def run_allocated(
    sweep: Sweep,
    root: Path,
    allocation: Allocation,
    on_progress: Callable[[int, int], None],
    on_finish: Callable[[str, Status], None],
    on_metrics: Callable[[dict[str, Any]], None] = lambda row: None,
    kept: Pool | None = None,
) -> dict[str, Status]:
    """`run_sweep`, for a caller that has its `allocation` already.

    A `kept` pool outlasts the call unless that fails, so that its workers compile only once.
    """
    pool = kept or Pool(allocation.shares, sweep.plugins())
    names = {root / name: name for name in sweep.runs}
    register(sweep, root)
    left = unfinished(sweep, root)
    waiting = packs_left(allocation.packs, left, root)
    ended = {name: RunFolder(root / name).status() for name in sweep.runs}
    lengths = {name: config.last_step or 1 for name, config in sweep.runs.items()}
    steps = lengths | {name: ended[name].step for name in left}
    busy: dict[int, list[str]] = {}

    def under_way() -> list[Path]:
        return [root / name for pack in busy.values() for name in pack]

    with signals.deferred(), _blaming_the_launcher(under_way), contextlib.ExitStack() as closing:
        closing.callback(pool.close)
        while waiting or busy:
            idle = [worker for worker in range(len(allocation.shares)) if worker not in busy]
            for worker in idle[: len(waiting)]:
                busy[worker] = waiting.pop(0)
                runs = {root / name: for_file(sweep.runs[name]) for name in busy[worker]}
                pool.send(worker, messages.Train(runs))
            worker, answer = pool.receive()
            is_pack = len(busy.get(worker, [])) > 1
            match answer:
                case messages.Progress(reached):
                    steps |= {names[path]: step for path, step in reached.items()}
                    on_progress(sum(steps.values()), sum(lengths.values()))
                case messages.Measured(path, row):
                    on_metrics(row | {"run": names[path]})
                case messages.Died(status) if status == -signal.SIGKILL and is_pack:
                    # That is how the system ends a process that takes too much of its memory.
                    pack = busy.pop(worker)
                    halves = pack[: len(pack) // 2], pack[len(pack) // 2 :]
                    waiting[:0] = [half for half in halves if left.keys() & half]
                case messages.Finished() | messages.Failed() | messages.Died():
                    for name in (name for name in busy.pop(worker, []) if name in left):
                        ended[name] = _end(root / name, left[name], answer)
                        steps[name] = lengths[name]
                        on_finish(name, ended[name])
        if kept:
            closing.pop_all()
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


def _end(
    path: Path, config: Config, answer: messages.Finished | messages.Failed | messages.Died
) -> Status:
    """A run's status, after a worker's last answer about its pack."""
    folder = RunFolder(path)
    match answer:
        case messages.Finished(failures):
            failure = failures.get(path)
        case messages.Failed(cause):
            failure = cause
        case messages.Died():
            failure = has_work(folder, config) and record_failure(path, config, answer.cause)
    status = folder.status()
    if not failure:
        return status
    # If it is still running, another process has it.
    state = status.state if status.state in ("running", "damaged") else "failed"
    return replace(status, state=state, message=failure)
