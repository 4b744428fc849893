"""A subject's implicit prior or posterior: what `tempdiv pmc` measures."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import tempdiv
from tempdiv._common import text
from tempdiv._common.progress import OnProgress
from tempdiv.config import setting
from tempdiv.config.general import MOST_ROLLOUTS
from tempdiv.config.values import check_rollout_length
from tempdiv.errors import InputError
from tempdiv.instruments.base import Instrument, Report, floats
from tempdiv.instruments.subject import Subject

if TYPE_CHECKING:
    from tempdiv.analysis import Readout
    from tempdiv.instruments.base import Files
    from tempdiv.instruments.outside import Outside
    from tempdiv.instruments.subject import Measurable
    from tempdiv.processes import Sequence

_ROLLOUTS = 5000
_TARGETS = {"tasks": "the training tasks", "prior": "the true prior"}


def pmc(
    run: Measurable,
    *,
    rollouts: int | str = _ROLLOUTS,
    length: int | str | None = None,
    prompt: Any = None,
    seed: int | str | None = None,
) -> Readout:
    """Sample the prior over tasks that a model has learned, by predictive Monte Carlo.

    The model continues a sequence with labels that it draws itself, and the task that best fits
    that rollout is one sample.

    Args:
        run: A checkpoint, the path of one, or a function that `wrap` has made a subject of.
        rollouts: The number of tasks to sample.
        length: The new examples in a rollout. By default, all that the prompt leaves of K.
        prompt: Examples to start from, which make the samples those of the posterior. Give
            `(xs, ys)`, a list of tokens, or the path of an .npz file that holds them.
        seed: Decides the rollouts. By default, the run's own seed does.

    Returns:
        An `analysis.Readout`, with the `samples`, the training `tasks` and their `weights`. Its
        `metrics` are `energy_to_tasks` and `energy_to_prior`, the same for `wasserstein`, and for
        each a `_floor`, which is what the exact rule scores. `martingale_gap` and `rollout_drift`
        check the rollouts. Each has a `_floor` too, and fails if it is above its `_limit`.

    Example:
        >>> readout = tempdiv.pmc("runs/first", rollouts=200)
        >>> len(readout.samples)
        200
    """
    return tempdiv.measure(run, "pmc", rollouts=rollouts, length=length, prompt=prompt, seed=seed)


class PredictiveMonteCarlo(Instrument):
    """Sample the prior that a model has learned.

    It uses predictive Monte Carlo: the model continues sequences with labels that it draws itself,
    and a task is fitted to each. With a prompt, the samples are from its posterior.

    Example: tempdiv pmc runs/first --rollouts 1000
    """

    name = "pmc"
    rollouts: int = setting("The tasks to sample.", _ROLLOUTS, between=(2, MOST_ROLLOUTS))
    length: int | None = setting(
        "L, the new examples in a rollout: above D + 1.",
        None,
        between=(0, 2**31),
        shown="K, less the prompt",
    )
    prompt: Any = setting(
        "Arrays xs (P, D) and ys (P,), or tokens (P,), to sample the posterior.",
        None,
        parse=lambda given: given,  # The problem checks it.
        placeholder="FILE.npz",
    )

    def file_name(self) -> str:
        return "prior" if self.prompt is None else "posterior"

    def measure(self, subject: Subject, on_progress: OnProgress) -> Readout:
        import jax
        import numpy as np

        from tempdiv.instruments import rollouts

        problem, process = subject.problem, subject.experiment.process
        problem.require("estimate_task")
        prompt = self._read_prompt(subject)
        used = 0 if prompt is None else len(prompt.xs)
        length = process.num_examples - used if self.length is None else self.length
        check_rollout_length("--length", length, process.dim, process.num_examples, used)
        if prompt is not None:
            problem.check_possible(prompt, subject.tasks)

        outside = subject.outside and _with_distributions(subject.outside)
        if outside:
            readout = self._read_out(subject, outside, length, prompt)
        else:
            sized = subject.sized(pmc_rollouts=self.rollouts, pmc_length=length).experiment
            model: Any = subject.model
            step = np.int32(subject.step)
            readout = tempdiv.training.snapshot(
                sized, subject.key, model, subject.tasks, step, prompt
            )
        readout = jax.device_get(readout)
        _check_defined(readout, is_prompted=prompt is not None)
        checks = rollouts.checked(subject, outside, prompt, self.rollouts, length)
        return dataclasses.replace(
            readout, metrics=readout.metrics | _wasserstein(readout) | checks
        )

    def report(self, subject: Subject, result: Readout) -> Report:
        return floats(result.metrics)

    def text(self, subject: Subject, report: Report) -> str:
        from tempdiv.instruments import rollouts

        if not report.keys() & {"energy_to_tasks", "energy_to_prior"}:
            return (
                "There is no distance: this run has no task set, and its prior no exact posterior."
            )
        parts = [
            self._distances(report, "energy", "energy"),
            self._distances(report, "wasserstein", "sliced Wasserstein"),
            "The floor is what the exact Bayes predictor scores with the same rollouts.",
        ]
        if self.prompt is None and report.keys() >= {"energy_to_tasks", "energy_to_prior"}:
            parts.append(_nearer(report))
        return text.blocks(*parts, rollouts.in_words(report))

    def files(self, subject: Subject, result: Readout) -> Files:
        from tempdiv.plots.priors import readout_figure

        title = f"Implicit {self.file_name()} of {subject.title}"
        return {
            "samples": {
                "samples": result.samples,
                "tasks": result.tasks,
                "weights": result.weights,
            },
            "picture": readout_figure(result, title, f"the true {self.file_name()}"),
        }

    def _read_prompt(self, subject: Subject) -> Sequence | None:
        from tempdiv._common.arrays import read_named

        given = self.prompt
        if isinstance(given, str | os.PathLike):
            given = read_named(given, subject.problem.prompt_arrays, "prompt")
        return None if given is None else subject.problem.prompt(given)

    def _read_out(
        self, subject: Subject, predict: Callable, length: int, prompt: Sequence | None
    ) -> Readout:
        """`training.snapshot`, for a wrapped function."""
        import numpy as np

        from tempdiv.analysis.pmc import roll_out_outside
        from tempdiv.devices.programs import jit_quickly
        from tempdiv.keys import Stream
        from tempdiv.training.snapshots import judge_samples

        step, problem = np.int32(subject.step), subject.problem
        key = Stream.ROLLOUTS.key(subject.key, step)
        with cast("Outside", subject.outside).counting(self.rollouts, passes=length):
            samples = roll_out_outside(predict, key, problem, self.rollouts, length, prompt)
        judge = jit_quickly(judge_samples)
        known = subject.tasks, subject.experiment.chances(subject.tasks)
        return judge(np.asarray(samples), *known, subject.key, step, problem, length, prompt)

    def _distances(self, report: Report, kind: str, title: str) -> str:
        given = "" if self.prompt is None else ", given the prompt"
        rows = [
            (f"to {words}{given}", report[name], report[f"{name}_floor"])
            for target, words in _TARGETS.items()
            if (name := f"{kind}_to_{target}") in report
        ]
        heading = f"{title} distance from the implicit {self.file_name()}"
        return text.table([heading, "model", "floor"], rows)


def _with_distributions(function: Outside) -> Callable:
    """The function on sequences whose later labels are not drawn yet. Means alone will not do."""

    def predict(xs: Any, ys: Any) -> Any:
        prediction = function.predict_undrawn(xs, ys)
        if isinstance(prediction, tempdiv.distributions.Point):
            raise InputError(
                f"The function {function.name} returns only means, from which no label can be "
                "drawn: for rollouts, return (means, variances)."
            )
        return prediction

    return predict


def _wasserstein(readout: Readout) -> dict[str, Any]:
    """Beside each energy distance and its floor, the sliced Wasserstein distance."""
    import numpy as np

    targets: dict[str, Any] = {
        "prior": (readout.draws, None),
        "tasks": (readout.tasks, readout.weights),
    }
    distances = {}
    for name, exact in readout.exact.items():
        for ending, samples in {"": readout.samples, "_floor": exact}.items():
            distance = tempdiv.analysis.sliced_wasserstein(samples, *targets[name])
            distances[f"wasserstein_to_{name}{ending}"] = np.float32(distance)
    return distances


def _check_defined(readout: Readout, is_prompted: bool) -> None:
    import numpy as np

    samples = np.reshape(readout.samples, (len(readout.samples), -1))
    if lost := int((~np.isfinite(samples).all(axis=1)).sum()):
        raise InputError(
            f"{lost} of the {len(samples)} rollouts gave NaN or ∞ for a task, so no distance is "
            "defined. `tempdiv eval` shows whether this model's training has failed."
        )
    if is_prompted and not np.isfinite(readout.weights).all():
        raise InputError("The tasks have no posterior given this --prompt: give a likelier one.")


def _nearer(report: Report) -> str:
    """Which of the two the implicit prior is nearer, and why that need not match the verdict."""
    excess = {
        words: report[f"energy_to_{name}"] - report[f"energy_to_{name}_floor"]
        for name, words in _TARGETS.items()
    }
    return text.paragraph(
        f"The implicit prior is nearer {min(excess, key=excess.__getitem__)}, by energy distance "
        "above the floor. It is what the model expects before any evidence, while the verdict of "
        "`train` is about how it follows the examples of a new task. So the two can differ: even a "
        "model that generalises may expect its training tasks at first."
    )
