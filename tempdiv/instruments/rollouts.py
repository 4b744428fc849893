"""The checks that `tempdiv pmc` makes of a subject's rollouts, and what they mean."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray

from tempdiv._common import text
from tempdiv.analysis import martingale, pmc
from tempdiv.devices import spreading
from tempdiv.devices.precision import full_precision
from tempdiv.devices.programs import jit_quickly
from tempdiv.devices.tunings import tuning
from tempdiv.instruments.base import Report
from tempdiv.instruments.subject import Subject
from tempdiv.keys import Stream
from tempdiv.predictors import AbstractPredictor
from tempdiv.problems import Problem
from tempdiv.processes import Sequence

_CHECKS = {
    "martingale_gap": "later predictions do not average to earlier ones",
    "rollout_drift": "rollouts do not settle on one task",
}


@full_precision()
def checked(
    subject: Subject, outside: Callable | None, prompt: Sequence | None, count: int, length: int
) -> dict[str, Any]:
    """The checks' metrics. `outside` predicts for a wrapped function.

    There are none if rollouts are too short to branch, or if no exact rule can be set beside them.
    """
    problem = subject.problem
    key = jax.random.fold_in(Stream.ROLLOUTS.key(subject.key, subject.step), 3)
    if length < 4 or (rule := pmc.rule_for_prior(problem, key)) is None:
        return {}
    shared = key, problem, problem.prompt() if prompt is None else prompt, count, length
    exact = jit_quickly(_of_predictor)(rule, *shared)
    if outside:
        go_on = functools.partial(pmc.continue_outside, outside)
        own = martingale.branch_statistics(go_on, lambda *batch: outside(*batch).mean(), *shared)
    else:
        own = jit_quickly(_of_predictor)(subject.model, *shared)
    return martingale.checks(own, exact)


@spreading.together
def _of_predictor(
    predictor: AbstractPredictor, key: PRNGKeyArray, problem: Problem, *sizes: Any
) -> martingale.Statistics:
    def in_chunks(work: Callable[..., Array], *batch: Array) -> Array:
        chunk = tuning().rollout_examples // problem.process.num_examples
        return spreading.gather(lambda i: work(*(x[i] for x in batch)), len(batch[0]), chunk)

    go_on = functools.partial(in_chunks, jax.vmap(predictor.rollout))
    predict = functools.partial(in_chunks, lambda xs, ys: predictor.predict(xs, ys).mean())
    return martingale.branch_statistics(go_on, predict, key, problem, *sizes)


def in_words(report: Report) -> str:
    """A table of the checks, and a sentence on whether to trust the samples."""
    if not (names := [name for name in _CHECKS if name in report]):
        return "The rollouts are not checked: they are too short, or there is no exact rule."
    rows = [(x, report[x], report[f"{x}_floor"], report[f"{x}_limit"]) for x in names]
    verdict = "The rollouts pass, so the samples can be read as the model's prior."
    if faults := [_CHECKS[x] for x in names if report[x] > report[f"{x}_limit"]]:
        verdict = (
            f"Trust the samples only as a rough guide: the model's {', and its '.join(faults)}."
        )
    table = text.table(["check of the rollouts", "model", "floor", "limit"], rows)
    return text.blocks(table, text.paragraph(verdict))
