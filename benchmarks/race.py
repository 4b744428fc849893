"""Timing contenders side by side, each in a process with its own JAX settings."""

import contextlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Lap = Callable[[], float]
"""Does some work, and returns the seconds per unit of it."""
Contender = Callable[[], Lap]
"""Sets up in a new process."""

_lap: list[Lap] = []


def race(contenders: Mapping[str, Contender], repeats: int) -> dict[str, float]:
    """Each contender's median over interleaved laps, after one lap that compiles."""
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(process(_enter, x)) for name, x in contenders.items()}
        laps = [
            {name: pool.submit(_run_lap).result() for name, pool in pools.items()}
            for _ in range(repeats + 1)
        ]
    return {name: statistics.median(lap[name] for lap in laps[1:]) for name in contenders}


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

    def lap() -> float:
        marks: list[tuple[float, int]] = []

        def mark(done: int, total: int) -> None:
            if done:
                marks.append((time.perf_counter(), done))
                if marks[-1][0] - marks[0][0] > seconds:
                    raise KeyboardInterrupt

        with tempfile.TemporaryDirectory() as out, contextlib.suppress(KeyboardInterrupt):
            tempdiv.run(config, out, seeds=seeds, on_progress=mark)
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


def _run_lap() -> float:
    return _lap[0]()
