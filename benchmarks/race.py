"""Timing contenders side by side, each in a process with its own JAX settings."""

import contextlib
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

Lap = Callable[[], float]
"""Does some work, and returns the seconds per unit of it."""
Contender = Callable[[], Lap]
"""Sets up in a new process."""

_lap: list[Lap] = []


class Result(NamedTuple):
    """The median, least and most seconds of the laps, and the process's peak memory in GB."""

    seconds: float
    least: float
    most: float
    peak: float


def race(contenders: Mapping[str, Contender], repeats: int) -> dict[str, Result]:
    """Run interleaved laps, after one each that compiles. Those first laps run side by side."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # They share one GPU.
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(process(_enter, x)) for name, x in contenders.items()}
        for first_lap in [pool.submit(_run_lap) for pool in pools.values()]:
            first_lap.result()
        laps = [
            {name: pool.submit(_run_lap).result() for name, pool in pools.items()}
            for _ in range(repeats)
        ]
        times = {name: [lap[name] for lap in laps] for name in contenders}
        return {
            name: Result(statistics.median(x), min(x), max(x), pools[name].submit(_peak).result())
            for name, x in times.items()
        }


def show(title: str, results: Mapping[str, Result]) -> None:
    """Print each time, also as a multiple of the first."""
    first, *_ = results.values()
    for name, x in results.items():
        print(
            f"{title:10} {name:16} {1e3 * x.seconds:10.3f} ms {x.seconds / first.seconds:7.2f}× "
            f"(laps {1e3 * x.least:.4g} to {1e3 * x.most:.4g} ms, peak {x.peak:.2f} GB)",
            flush=True,
        )


def process(setup: Callable[..., None] | None = None, *args: Any) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), setup, args)


def timed(work: Callable[[], Any], units: float) -> Lap:
    """The lap of a JAX computation."""
    import jax

    def lap() -> float:
        began = time.perf_counter()
        jax.block_until_ready(work())
        return (time.perf_counter() - began) / units

    return lap


def command_steps(preset: str, seconds: float, seeds: int | None = None, **settings: Any) -> Lap:
    """The seconds per seed-step of what `tempdiv train` calls, measurements and saves included."""
    import tempdiv

    tempdiv.use_all_cores()
    config = tempdiv.configure(preset, **settings)

    return _stepping(
        lambda out, mark: tempdiv.run(config, out, seeds=seeds, on_progress=mark), seconds
    )


def packed_steps(preset: str, seconds: float, count: int) -> Lap:
    """The same for what a sweep's worker calls, on a pack of runs with other seeds and rates."""
    import tempdiv
    from tempdiv.runs.packs import run_pack

    tempdiv.use_all_cores()
    configs = [
        tempdiv.configure(preset, seed=i, learning_rate=3e-3 / (1 + i)) for i in range(count)
    ]

    def train(out: str, mark: Callable[[int], None]) -> None:
        runs = {Path(out, str(x.seed)): x for x in configs}
        for error in run_pack(runs, lambda x: mark(sum(x.values())), lambda *_: None).values():
            raise error

    return _stepping(train, seconds)


def _stepping(train: Callable[[str, Callable[..., None]], object], seconds: float) -> Lap:
    """The pace from the first report of steps done, which leaves out starting."""

    def lap() -> float:
        marks: list[tuple[float, int]] = []

        def mark(done: int, total: int = 0) -> None:
            if done:
                marks.append((time.perf_counter(), done))
                if marks[-1][0] - marks[0][0] > seconds:
                    raise KeyboardInterrupt

        with tempfile.TemporaryDirectory() as out, contextlib.suppress(KeyboardInterrupt):
            train(out, mark)
        return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])

    return lap


def command_rollouts(preset: str, count: int, **settings: Any) -> Lap:
    """The seconds per rollout of what `tempdiv pmc` calls, floors and distances included."""
    import tempdiv

    run = untrained(preset, **settings)
    return timed(lambda: tempdiv.pmc(run, rollouts=count), count)


def untrained(preset: str, **settings: Any) -> Any:
    """A checkpoint at step 0, on all cores."""
    import jax

    import tempdiv
    from tempdiv import training

    tempdiv.use_all_cores()
    experiment = tempdiv.experiment(preset, **settings)
    return tempdiv.Checkpoint(experiment, training.init(experiment, jax.random.key(0)), 0, 0)


def _enter(contender: Contender) -> None:
    _lap.append(contender())


def _peak() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _run_lap() -> float:
    return _lap[0]()
