"""Opening runs: every refusal, the locks, and the state that training goes on from.

A single run, a pack and a dry run all begin here.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import jax

from tempdiv.devices.machine import allow_open_files
from tempdiv.devices.programs import make_room
from tempdiv.errors import InputError, within_memory
from tempdiv.instruments.memory import require_rules
from tempdiv.runs import origin
from tempdiv.runs.building import build_seeds, trace
from tempdiv.runs.capacity import check_memory, size_flags
from tempdiv.store import checkpoint, files, locks, products, versions
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.folder import RunFolder
from tempdiv.store.record import Record
from tempdiv.store.seeds import check_place
from tempdiv.training import Experiment
from tempdiv.training.parts import all_calls, check_draws


@dataclasses.dataclass(frozen=True)
class OpenRun:
    """A run that may train in its folder.

    It goes on from the checkpoint that is `stored` there. A new run has none, and has its
    `initial` experiment, with any weights and tasks from the files that it names.
    """

    folder: RunFolder
    record: Record
    experiment: Experiment
    initial: Experiment | None = None
    stored: Checkpoint | None = None

    def first_state(self) -> Checkpoint:
        """For a new run, this compiles and computes."""
        initial = self.initial or self.experiment
        return self.stored or origin.first_checkpoint(self.experiment, initial, self.record)


@contextlib.contextmanager
def open_runs(
    places: Sequence[tuple[RunFolder, Record]],
    experiment: Experiment | None = None,
    *,
    force_restart: bool = False,
    same_version: bool = False,
    dry_run: bool = False,
    must_fit: bool = True,
) -> Iterator[list[OpenRun]]:
    """Hold the folders of some seeds of one configuration, or refuse before anything is written.

    Without an `experiment`, each is built from its settings. A `dry_run` makes every check, but
    holds no folder and changes none. Unless they `must_fit`, runs may be too large for this
    machine.
    """
    _, record = places[0]
    for folder, own in places:
        check_place(folder, own, force_restart, same_version)
        if dry_run or force_restart or not folder.has_begun():
            files.check_writable(folder.path)
    experiments = [experiment] * len(places) if experiment else _built(places)
    if must_fit:
        allow_open_files(len(places), "--seeds")
        check_memory(record, len(places))
    make_room(experiments[0])

    with within_memory(size_flags(record)), contextlib.ExitStack() as held:
        runs = [OpenRun(*place, own) for place, own in zip(places, experiments, strict=True)]
        runs = [_with_start(run, force_restart) for run in runs]
        if first_new := next((run for run in runs if run.initial), None):
            _check_parts(first_new)
        for run in runs:
            if not dry_run:
                held.enter_context(run.folder.lock())
            elif run.folder.has_begun() and (obstacle := locks.obstacle(run.folder.path)):
                raise InputError(obstacle)
            run.folder.check(run.record, force_restart)  # Another process may have come meanwhile.
        if not force_restart:
            runs = [dataclasses.replace(run, stored=_stored(run)) for run in runs]

        for run in [] if dry_run else runs:
            if force_restart:
                products.discard(run.folder.path)
                run.folder.clear()
                if run.folder.path.name == f"seed-{run.record.seed}":  # Figures of all the seeds.
                    products.discard(run.folder.path.parent / "figures")
            elif same_version:
                versions.declare_same(run.folder, run.record)
            versions.follow_moved_files(run.folder, run.record)
        yield runs


def _built(places: Sequence[tuple[RunFolder, Record]]) -> list[Experiment]:
    return build_seeds([record.config for _, record in places if record.config])


def _with_start(run: OpenRun, force_restart: bool) -> OpenRun:
    """A new run reads the files that it starts from."""
    if run.folder.checkpoint.exists() and not force_restart:
        return run
    return dataclasses.replace(run, initial=origin.started(run.experiment, run.record))


def _check_parts(run: OpenRun) -> None:
    """Parts that do not fit together are found now, when that costs nothing on disk."""
    initial = run.initial or run.experiment
    origin.blank_checkpoint(run.experiment, initial, run.record)
    run.experiment.posed.check_references()
    if run.record.memory_size:
        require_rules(run.experiment.posed)
    if not all(spec.is_shipped() for spec in run.record.specs()):
        trace(initial)
    check_draws(run.experiment, all_calls)


def _stored(run: OpenRun) -> Checkpoint | None:
    """The folder's newest checkpoint, on the host, if it has one."""
    folder, settings = run.folder, run.record.config
    if not folder.checkpoint.exists():
        return None
    head, arrays = folder.take_checkpoint()
    is_other = settings and (not head.config or head.config.towards(settings).differences(settings))
    if is_other or head.seed != run.record.seed:
        raise InputError(
            f"{folder.checkpoint} is from another run than the config.json beside it: "
            "put the right one back, or start over with --force-restart."
        )
    stored = checkpoint.restored(
        folder.checkpoint, head, arrays, None if settings else run.experiment
    )
    stored.check_generator()
    state, in_phase = jax.device_get(stored.state), run.experiment.during(stored.step - 1)
    return dataclasses.replace(stored, experiment=in_phase, state=state, config=settings)
