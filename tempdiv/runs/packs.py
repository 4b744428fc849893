"""Training runs of the same shapes as one vmapped program, each in its own ordinary folder."""

import contextlib
import functools
import gc
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from tempdiv.config import Config
from tempdiv.devices.machine import allow_open_files
from tempdiv.errors import TooLarge, within_memory
from tempdiv.runs import signals, stretches
from tempdiv.runs.building import build_seeds
from tempdiv.runs.capacity import check_memory, size_flags
from tempdiv.runs.opening import open_runs
from tempdiv.runs.recorder import Recorder
from tempdiv.store.seeds import place_seeds
from tempdiv.training import Experiment

_ENDS = ("done", "diverged")
_warn = logging.getLogger("tempdiv").warning


def run_pack(
    runs: Mapping[Path, Config],
    on_progress: Callable[[dict[Path, int]], None],
    on_metrics: Callable[[Path, dict[str, Any]], None],
) -> dict[Path, Exception]:
    """Train or resume these runs, and return the errors of those that had one.

    A run that cannot start leaves the others alone. Finished runs keep their slots, so that the
    rest resume bit for bit. Runs whose shapes turn out to differ are trained in turn, and so are
    the halves of a pack that does not fit in memory.
    """
    errors = _attempt(runs, on_progress, on_metrics)
    if len(runs) == 1 or not any(isinstance(error, TooLarge) for error in errors.values()):
        return errors
    _warn(f"A pack of {len(runs)} runs does not fit in memory, so its halves train in turn.")
    errors.clear()
    gc.collect()  # The errors' tracebacks held the pack's arrays.
    members, middle = list(runs.items()), len(runs) // 2
    for half in members[:middle], members[middle:]:
        errors |= run_pack(dict(half), on_progress, on_metrics)
    return errors


def _attempt(
    runs: Mapping[Path, Config],
    on_progress: Callable[[dict[Path, int]], None],
    on_metrics: Callable[[Path, dict[str, Any]], None],
) -> dict[Path, Exception]:
    errors: dict[Path, Exception] = {}
    groups: list[tuple[Any, list[Recorder]]] = []
    allow_open_files(len(runs), "--pack")
    experiments: dict[Config, Experiment] = {}
    with signals.deferred(), contextlib.ExitStack() as stack:
        for path, config in runs.items():
            try:
                if config not in experiments:
                    seeds = [x for x in runs.values() if _unseeded(x) == _unseeded(config)]
                    experiments |= zip(seeds, build_seeds(seeds), strict=True)
                opening = open_runs(place_seeds(config, path), experiments[config])
                (run,) = stack.enter_context(opening)
                with within_memory(size_flags(config)):
                    _join(groups, Recorder(run, functools.partial(on_metrics, path)))
            except Exception as error:
                errors[path] = error

        for _, group in groups:
            try:
                _train(group, on_progress)
            except Exception as error:
                for recorder in group:
                    if recorder.status.state not in _ENDS:
                        errors[recorder.folder.path] = error
                    will_go_on = isinstance(error, TooLarge) and len(runs) > 1
                    if will_go_on and recorder.status.state == "failed":
                        recorder.set_status(
                            "stopped", "its pack did not fit in memory, and was halved"
                        )
    return errors


def _unseeded(config: Config) -> dict[str, Any]:
    return dict(config) | {"seed": None}


def _join(groups: list[tuple[Any, list[Recorder]]], recorder: Recorder) -> None:
    """Add the run to the group that has its shapes, or else to a new one."""
    signature = _signature(recorder)
    for known, group in groups:
        if known == signature:
            group.append(recorder)
            return
    groups.append((signature, [recorder]))


def _signature(recorder: Recorder) -> Any:
    """What runs must have in common to share a program."""
    experiment = recorder.experiment
    # A state's shapes change with the phase, and then only the files that it began from tell.
    began = sorted(recorder.latest.origin or ()) if experiment.phases else recorder.latest.state
    parts = stretches.unmeasured(experiment), began
    shapes = jax.tree.map(lambda x: (x.shape, x.dtype) if eqx.is_array(x) else x, parts)
    return jax.tree.flatten(shapes)


def _train(group: list[Recorder], on_progress: Callable[[dict[Path, int]], None]) -> None:
    def report() -> None:
        on_progress({recorder.folder.path: recorder.done for recorder in group})

    first = group[0]
    is_pack = len(group) > 1
    check_memory(first.record, len(group), is_pack)
    layout = stretches.Layout.of(len(group), first.experiment.batch_size, is_pack)
    stretches.train(group, layout, report)
