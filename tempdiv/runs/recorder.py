"""One seed's progress through a run: what is measured and saved, and when."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tempdiv import training
from tempdiv.config.registry import flag
from tempdiv.devices.programs import jit_quickly
from tempdiv.errors import within_memory
from tempdiv.instruments.base import floats
from tempdiv.keys import is_key
from tempdiv.runs.capacity import size_flags
from tempdiv.runs.computing import compute
from tempdiv.runs.opening import OpenRun
from tempdiv.runs.reports import final_report
from tempdiv.schedules.mala import LOW_ACCEPTANCE
from tempdiv.store import checkpoint, files, launches
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.folder import State, Status
from tempdiv.store.record import Record
from tempdiv.training import Experiment, TrainState
from tempdiv.training.phases import last_renewal

_warn = logging.getLogger("tempdiv").warning


class Recorder:
    """Holds a seed's newest finite state, on the host, and keeps its locked folder up to date.

    Whenever the process dies, the folder has a checkpoint and every row before that checkpoint's
    step. Later rows are dropped on resuming and made again, with the same bits.
    """

    def __init__(self, run: OpenRun, on_metrics: Callable[[dict[str, Any]], None]):
        """Find the run's first state. Nothing is written until `begin`."""
        self.folder = folder = run.folder
        self.experiment = experiment = run.experiment
        self.record = record = run.record
        self.on_metrics = on_metrics
        self.evaluations = set(experiment.eval_steps().tolist())
        self.snapshots = set(experiment.pmc_steps().tolist())
        self.kept = kept_steps(record)
        self.size_flags = size_flags(record)
        self.events = np.array(sorted(self.evaluations | self.snapshots | self.kept))
        self.status = folder.recorded_status()
        self.saved_at = time.monotonic()
        self.warned_of_weights = self.warned_of_walk = False
        self.latest = run.first_state()

        steps = [row["step"] for row in folder.rows() if row["step"] <= self.step]
        self.measured = self.step in steps
        self.num_rows = len(steps)
        if lost := folder.lost_rows(self.status):
            _warn(f"{folder.metrics} has lost rows. Only --force-restart measures them all again.")
        finished = self.step == experiment.num_steps and self.measured and not folder.lacks(record)
        self.active = self.status.state != "diverged" and not finished
        if finished and (lost or self.status.state not in ("done", "diverged")):
            self._finish()

    @property
    def step(self) -> int:
        return self.latest.step

    @property
    def done(self) -> int:
        """The steps that need no more work: all of them, if the run has diverged."""
        return self.step if self.active else self.experiment.num_steps

    def begin(self, pack: str | None) -> None:
        """Record this launch, and finish what the last one left undone at its last step.

        All the runs that are launched as one `pack` record the same name for it.
        """
        files.check_writable(self.folder.path)
        self.saved_at = time.monotonic()  # It may have waited for other seeds.
        before = self.folder.config()
        if before and before.num_steps < self.record.num_steps:  # First, lest it seem finished.
            self.set_status("running")
            self.folder.forget_final()
        self.folder.write_config(self.record)
        self.folder.write_references(self.experiment.posed.roles, self.experiment.posed.scale)
        self.folder.rewind(self.step)
        launches.add(self.folder, self.experiment, self.record, self.step, pack)
        self.save("running")
        self._measure_and_save()

    @property
    def phase(self) -> int:
        """That of the next update."""
        return self.experiment.phase_of(self.step)

    def next_start(self) -> Checkpoint:
        """What the next update starts from. At a boundary, `latest` is of the phase before."""
        now, whole = self.latest, self.experiment
        if self.step not in whole.boundaries:
            return now
        state = compute(lambda: jax.device_get(training.enter(whole, now.key, now.state, now.step)))
        return dataclasses.replace(now, experiment=whole.during(self.step), state=state)

    def steps_to_next_event(self) -> int:
        period = self.record.checkpoint_period
        event = int(self.events[np.searchsorted(self.events, self.step, side="right")])
        return min(event - self.step, period - self.step % period)

    def accept(self, state: TrainState, step: int) -> None:
        """Take the state that training has reached, unless it is no longer finite."""
        # Some of Optax's states hold ∞ on purpose.
        moments = state.opt_state if isinstance(self.experiment.optimiser, training.Adam) else None
        numbers = jax.tree.leaves((state.loss, state.weights, moments))
        if not all(np.isfinite(x).all() for x in numbers if not is_key(x)):
            self.save("diverged", f"not finite by step {step:,}")
            return
        experiment, since = self.experiment.during(step - 1), last_renewal(self.experiment, step)
        self.measured = False
        self.latest = dataclasses.replace(
            self.latest, experiment=experiment, state=state, step=step, since=since
        )
        self._measure_and_save()

    def save(self, state: State, message: str = "") -> None:
        checkpoint.save(self.folder.checkpoint, self.latest)
        self.status = dataclasses.replace(self.status, rows=self.num_rows)
        self.set_status(state, message)

    def set_status(self, state: State, message: str = "") -> None:
        now = time.monotonic()
        seconds = round(self.status.seconds + now - self.saved_at, 2)
        self.saved_at = now
        self.status = Status(state, self.step, seconds, message, self.status.rows)
        self.active = state == "running"
        self.folder.write_status(self.status)

    def _measure_and_save(self) -> None:
        if self.step in self.kept:
            checkpoint.save(self.folder.kept_checkpoint(self.step), self.latest)
        if not self.measured and (self.step in self.evaluations or self.step in self.snapshots):
            row = self._measure()
            files.append_json(self.folder.metrics, row)
            self.measured = True
            self.num_rows += 1
            self.on_metrics(row | {"seed": self.record.seed})
        if self.step == self.experiment.num_steps:
            if not self.folder.failure():
                self._measure_once()
            self._finish()
        elif self._is_save_due():
            self.save("running")

    def _is_save_due(self) -> bool:
        has_moved_on = self.step > self.status.step
        if has_moved_on and self.step % self.record.checkpoint_period == 0:
            return True
        return time.monotonic() - self.saved_at >= self.record.checkpoint_seconds

    def _finish(self) -> None:
        if cause := self.folder.failure():
            self.save("diverged", cause)
        else:
            self.save("done", self._stuck_walk(self.folder.lines().last()))

    def _stuck_walk(self, metrics: dict[str, Any]) -> str:
        """What to say if the tasks' walk rejects most of its proposals."""
        rate = metrics.get("acceptance_rate")
        is_a_users = "acceptance_rate" in self.experiment.measuring.metrics
        if rate is None or rate >= LOW_ACCEPTANCE or is_a_users:
            return ""
        return (
            f"the walk accepts only {rate:.1%} of its proposals, so its tasks move far less than "
            "γ says, if at all. Try a lower --gamma."
        )

    def _measure(self) -> dict[str, Any]:
        now = self.latest
        metrics: dict[str, Any] = {"train_loss": now.state.loss}
        if self.experiment.phases:
            metrics["phase_number"] = np.asarray(self.experiment.phase_of(self.step - 1) + 1)
        if self.step in self.evaluations:
            with within_memory(f"--eval-batch-size, {self.size_flags}"):
                metrics |= compute(lambda: jax.device_get(evaluation(now)()[0]))
            self._watch_weights(metrics.get("effective_sample_size"))
            self._watch_walk(metrics)
        if self.step in self.snapshots:
            with within_memory("--pmc-rollouts or --pmc-length"):
                readout = compute(lambda: jax.device_get(training.snapshot(*_measured(now))))
            with files.replacing(self.folder.snapshot(self.step)) as file:
                np.savez(file, step=self.step, samples=readout.samples, tasks=readout.tasks)
            metrics |= readout.metrics
        return {"step": self.step, **floats(metrics)}

    def _measure_once(self) -> None:
        if self.folder.lacks(self.record):
            self.save("running")
        while lacking := self.folder.lacks(self.record):
            name = min(lacking)
            held = self.folder.final()
            measure = functools.partial(final_report, self.latest, name, self.record, held)
            size_flag = flag(name) if name.endswith("_size") else "--eval-batch-size"
            with within_memory(f"{size_flag}, {self.size_flags}"):
                self.folder.add_final(compute(measure))

    def _watch_weights(self, effective: Any) -> None:
        size = self.experiment.batch_size
        if effective is not None and effective < size / 8 and not self.warned_of_weights:
            self.warned_of_weights = True
            _warn(
                f"In {self.folder.path}, reweighting leaves a batch of {size} worth only "
                f"{effective:.1f} sequences. A lower --reweight would use more of them."
            )

    def _watch_walk(self, metrics: dict[str, Any]) -> None:
        """Warn once while there is time to stop. At its end, a run's status says the same."""
        is_early = self.step < self.experiment.num_steps
        if is_early and not self.warned_of_walk and (message := self._stuck_walk(metrics)):
            self.warned_of_walk = True
            _warn(f"In {self.folder.path}, {message}")


def evaluation(run: Checkpoint) -> functools.partial:
    """The call that measures a row."""
    return functools.partial(jit_quickly(training.evaluate), *_measured(run), run.state.pool)


def _measured(run: Checkpoint) -> tuple[Experiment, Any, Any, Any, np.int32]:
    """The first arguments of an evaluation or a snapshot."""
    now, tasks = run.present()
    return now, run.key, run.model, tasks, np.int32(run.step)


def kept_steps(record: Record) -> set[int]:
    """The steps of `--keep-checkpoints`. A count of them ends at the last."""
    if record.keep_checkpoints is None:
        return set()
    spacing, numbers = record.keep_checkpoints.split(":")
    if spacing == "at":
        return set(map(int, numbers.split(",")))
    last = record.num_steps
    count = int(numbers)
    if spacing == "log":
        steps = np.geomspace(last, 1, count)
    else:
        steps = np.linspace(last, 0, count, endpoint=False)
    return set(np.maximum(np.rint(steps), 1).astype(int).tolist())
