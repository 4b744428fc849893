"""An experiment: everything that defines a run but its seed."""

import bisect
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import problems
from tempdiv.errors import InputError
from tempdiv.predictors import AbstractPredictor, Reference
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess
from tempdiv.schedules import AbstractSchedule, Start, TaskDistribution
from tempdiv.schedules.base import Step, schedule_step
from tempdiv.training.matrices import ranks
from tempdiv.training.optimiser import AbstractOptimiser

Metric = Callable[[AbstractPredictor, Float[Array, "M dim"]], Float[ArrayLike, ""]]
"""The model and the present tasks in, one number out."""

_References = Callable[[AbstractPrior, AbstractProcess, Array], Mapping[str, Reference]]


class Measuring(eqx.Module):
    """When a run is measured, and on how much. None of this affects training.

    Attributes:
        eval_period: The steps between evaluations.
        eval_batch_size: The sequences of training tasks in an evaluation, and those of new tasks.
        pmc_period: The steps between snapshots of the implicit prior, or None for no snapshots.
        pmc_window: (start, end, period), a stretch of steps with snapshots of its own. A fourth
            number R counts that stretch from each of the changes between R equally spaced task
            sets.
        pmc_rollouts: The rollouts in a snapshot.
        pmc_length: The examples in a rollout. By default, K.
        metrics: More numbers for each evaluation, by name.
        pmc_span: The steps that those R sets are spread over. By default, the run's.
        delta_prompt_length: If given, every Δ is over only this many first positions.
        delta_tail_start: If given, the positions from this one on have a `delta_tail_<name>` too.
    """

    eval_period: int = eqx.field(static=True, default=1000)
    eval_batch_size: int = eqx.field(static=True, default=1024)
    pmc_period: int | None = eqx.field(static=True, default=None)
    pmc_window: tuple[int, ...] | None = eqx.field(static=True, default=None)
    pmc_rollouts: int = eqx.field(static=True, default=5000)
    pmc_length: int | None = eqx.field(static=True, default=None)
    metrics: Mapping[str, Metric] = eqx.field(default_factory=dict)
    pmc_span: int | None = eqx.field(static=True, default=None)
    delta_prompt_length: int | None = eqx.field(static=True, default=None)
    delta_tail_start: int | None = eqx.field(static=True, default=None)


class Trained(eqx.Module):
    """A `make_model` that gives this model, whatever the key.

    Attributes:
        model: The model to start from.
    """

    model: AbstractPredictor

    def __call__(self, key: PRNGKeyArray) -> AbstractPredictor:
        return self.model


class Scaled(eqx.Module):
    """A `make_model` whose matrices are another's times `scale`. Biases and norms are the same.

    Attributes:
        make_model: The other.
        scale: The factor.
    """

    make_model: Callable[[PRNGKeyArray], AbstractPredictor]
    scale: Float[ArrayLike, ""]

    def __call__(self, key: PRNGKeyArray) -> AbstractPredictor:
        model = self.make_model(key)
        matrices = {path for path, rank in ranks(model).items() if rank >= 2}
        return jax.tree.map_with_path(
            lambda path, x: x * self.scale if path in matrices else x, model
        )


class Phase(eqx.Module):
    """What takes over in the course of a run. None keeps the one before, just where it is.

    Attributes:
        step: The number of finished updates at which it begins.
        schedule: It starts from the present tasks.
        optimiser: It inherits the state of the one before.
        same_drift: Whether the schedule is the same drift on another set, and so keeps any clock
            that the one before had.
        process: It may have another length, which the model must be able to read.
    """

    step: int = eqx.field(static=True)
    schedule: AbstractSchedule | None = None
    optimiser: AbstractOptimiser | optax.GradientTransformation | None = None
    same_drift: bool = eqx.field(static=True, default=False)
    process: AbstractProcess | None = None


class Experiment(eqx.Module):
    """Everything that defines a run but its seed, as a PyTree of parts.

    `experiment` makes one from a preset.

    Attributes:
        schedule: The task set, its prior, and how it moves.
        process: What a task generates.
        make_model: A function from a key to a new model.
        optimiser: `Adam`, `Sgd`, or any of Optax's.
        num_steps: T, the updates.
        batch_size: The sequences in an update.
        measuring: When the run is measured, and on how much.
        references: If given, a function of the prior, the process and the present tasks, whose
            named references replace the problem's.
        reweight: κ, with which a sequence's loss is weighted by π(θ)^(−κ).
        sequences_per_task: If given, training sees only this many frozen sequences of each task.
        start: The first tasks, if they are not drawn.
        problem: The class that has the references and their roles. By default it is the shipped one
            that fits the process.
        clip_norm: A longer gradient is shortened to this.
        phases: Those after the first.
        zipf: A, with which the task in place r = 1, 2, … is drawn with a chance ∝ r^(−A).
        present: The task distribution in force, which `at` sets.
        ema: The decay of a moving average of the weights, which is then the run's model.
    """

    schedule: AbstractSchedule
    process: AbstractProcess
    make_model: Callable[[PRNGKeyArray], AbstractPredictor]
    optimiser: AbstractOptimiser | optax.GradientTransformation
    num_steps: int = eqx.field(static=True)
    batch_size: int = eqx.field(static=True)
    measuring: Measuring = Measuring()
    references: _References | None = eqx.field(static=True, default=None)
    reweight: Float[ArrayLike, ""] | None = None
    sequences_per_task: int | None = eqx.field(static=True, default=None)
    start: Start | None = None
    problem: type[problems.Problem] | None = eqx.field(static=True, default=None)
    clip_norm: Float[ArrayLike, ""] | None = None
    phases: tuple[Phase, ...] | None = None
    zipf: Float[ArrayLike, ""] | None = None
    present: TaskDistribution | None = None
    ema: Float[ArrayLike, ""] | None = None

    @property
    def boundaries(self) -> list[int]:
        """The numbers of finished updates at which a later phase begins."""
        return [x.step for x in self.phases or ()]

    def phase_of(self, t: int) -> int:
        """The phase of update t = 0, 1, …, where the first phase is 0."""
        return bisect.bisect_right(self.boundaries, t)

    def during(self, t: int) -> "Experiment":
        """With no phases, and the schedule, the process and the optimiser of update `t`."""
        if not self.phases:
            return self
        changes = {
            name: getattr(phase, name)
            for phase in self.phases[: self.phase_of(t)]
            for name in ("schedule", "process", "optimiser")
            if getattr(phase, name) is not None
        }
        return dataclasses.replace(self, **changes, phases=None)

    def at(
        self, task_state: Any, t: Step, start: Start | None = None
    ) -> tuple["Experiment", Float[Array, "rows dim"]]:
        """As it stands in update `t`, with the schedule's prior and chances, and its tasks then."""
        present = self.schedule.task_distribution(task_state, schedule_step(t, start))
        if len(present.tasks) % max(self.schedule.num_tasks, 1):
            raise InputError(
                f"The distribution of {type(self.schedule).__name__} has {len(present.tasks)} "
                f"tasks: give one set of M = {self.schedule.num_tasks}, or several."
            )
        return dataclasses.replace(self, present=present), present.tasks

    @property
    def prior(self) -> AbstractPrior:
        """The prior in force."""
        return (self.present or self.schedule).prior

    @property
    def posed(self) -> problems.Problem:
        """The problem, under this experiment's prior and process."""
        return problems.pose(self.prior, self.process, self.problem)

    def chances(self, tasks: Float[Array, "rows dim"]) -> Float[Array, " rows"] | None:
        """The chance that a sequence has each of the present tasks, or None if they are equal."""
        weights = self.present.chances if self.present else None
        if self.zipf is not None and len(tasks):
            ranks = jnp.arange(len(tasks), dtype=jnp.float32) % self.schedule.num_tasks + 1
            weights = (1 if weights is None else weights) / ranks**self.zipf
        return None if weights is None else weights / weights.sum()

    def pick(self, key: PRNGKeyArray, tasks: Float[Array, "rows dim"]) -> Float[Array, "*n dim"]:
        """The task of one training sequence, or its several tasks, for `process.sample`."""
        chances, has_several = self.chances(tasks), self.process.tasks_per_sequence is not None
        if not len(tasks) and (has_several or self.schedule.has_own_distribution):
            return self.posed.new_task(key)
        if has_several:
            equal = jnp.full(len(tasks), 1 / len(tasks), jnp.float32)
            return tasks[self.process.choose_tasks(key, equal if chances is None else chances)]
        if chances is None:
            return self.schedule.pick(key, tasks)
        return jax.random.choice(key, tasks, p=chances)

    def eval_steps(self) -> Int[np.ndarray, " n"]:
        """The numbers of finished updates at which to evaluate."""
        return np.union1d(self._every(self.measuring.eval_period), self.boundaries).astype(int)

    def pmc_steps(self) -> Int[np.ndarray, " n"]:
        """The numbers of finished updates at which to run predictive Monte Carlo."""
        period, window = self.measuring.pmc_period, self.measuring.pmc_window
        steps = self._every(period) if period else np.zeros(0, int)
        if window:
            start, end, period, *sets = window
            origins = self._changes_of_set(sets[0]) if sets else [0]
            offsets = np.arange(start, min(end, self.num_steps) + 1, period)
            dense = np.add.outer(origins, offsets)
            steps = np.union1d(steps, dense[dense <= self.num_steps])
        return steps[steps > 0]

    def _changes_of_set(self, sets_per_span: int) -> Int[np.ndarray, " n"]:
        """The steps at which one of these equally spaced task sets gives way to the next."""
        span = self.measuring.pmc_span or self.num_steps
        sets_in_run = _divide_rounding_up(sets_per_span * self.num_steps, span)
        return _divide_rounding_up(np.arange(1, sets_in_run) * span, sets_per_span)

    def _every(self, period: int) -> Int[np.ndarray, " n"]:
        return np.append(np.arange(period, self.num_steps, period), self.num_steps)


def _divide_rounding_up(numerator: Any, denominator: int) -> Any:
    """The ceiling of the quotient, for an integer or an array of them, with no rounding error."""
    return -(-numerator // denominator)
