"""A model's verdict in words, for someone who may not have read the papers."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tempdiv
from tempdiv._common.text import paragraph
from tempdiv.analysis.failure import has_failed
from tempdiv.analysis.measures import SCORE, SHARE, SKILL, is_off_prior, with_own_aside
from tempdiv.analysis.verdict import Judgement, judge
from tempdiv.instruments.subject import Subject
from tempdiv.problems import Problem
from tempdiv.problems.base import label

if TYPE_CHECKING:
    from tempdiv.instruments.subject import Measurable

Metrics = Mapping[str, Any]


@dataclasses.dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a model memorises or generalises. Printed, it is a few lines with the evidence.

    Attributes:
        reading: The name of the reference that the model is like, "between" or "neither". It is
            the generalising reference exactly if the score is above ½. It is None where the problem
            has no references, and where the training tasks are plainly not from the prior.
        share: The model's place from the memorising reference, 0, to the generalising one, 1.
        skill: How much of the generalising reference's gain from the context it achieves.
        text: All that in words.
        late: Of the evaluations behind the score: their number, the range of each measure, and the
            score's `margin` of error. It is `on_edge` if it is within that margin of ½.
        score: How far the model has come from memorising, 0, to the generalising reference, 1.
            For a run's folder it is a mean over the last quarter of training, whereas the share
            and the skill are those of the final model.
    """

    reading: str | None
    share: float | None
    skill: float | None
    text: str
    late: dict[str, Any] | None = None
    score: float | None = None

    def __repr__(self) -> str:
        return self.text


def verdict(
    run: "Measurable", *, eval_batch_size: int | None = None, seed: int | None = None
) -> Verdict:
    """Say whether a model memorises its training tasks, or generalises to new ones.

    Args:
        run: A checkpoint, the path of one, or a function that `wrap` has made a subject of.
        eval_batch_size: The sequences to measure on. By default, as many as in the run's own.
        seed: Decides those. By default they are those of the run's own evaluation.

    Returns:
        A `Verdict`, with the `score` and the `reading`. Print it to have it in words.

    Example:
        >>> print(tempdiv.verdict("runs/first"))
        On new tasks:
          score ...
    """
    subject = Subject.of(run)
    metrics = tempdiv.evaluate(subject, eval_batch_size=eval_batch_size, seed=seed)
    report, roles = with_verdict(subject, metrics), subject.problem.roles
    share, skill = (report.get(measure.metric(roles)) for measure in (SHARE, SKILL))
    words = explained(report, subject.problem)
    return Verdict(report["reading"], share, skill, words, report["late"], report["score"])


def with_verdict(subject: Subject, metrics: Metrics) -> dict[str, Any]:
    """The subject's metrics, with the verdict on them and on its run's earlier evaluations."""
    earlier = [row for row in subject.history if row["step"] < subject.step]
    same_step = next((row for row in subject.history if row["step"] == subject.step), {})
    last = {"phase_number": same_step.get("phase_number"), **metrics}
    own_metrics = subject.experiment.measuring.metrics
    return {**metrics, **judge_run([*earlier, last], subject.problem, own_metrics)._asdict()}


def judge_run(history: Sequence[Metrics], problem: Problem, own: Iterable[str]) -> Judgement:
    """A run's `score`, `reading` and `late`. `own` are the names of the user's metrics."""
    rows = [with_own_aside(row, own) for row in history]
    return judge(rows, problem.scale, problem.roles)


def explained(report: Metrics, problem: Problem) -> str:
    """The evidence and the verdict, from a model's metrics and what `judge_run` adds to them."""
    conclusions = filter(None, [in_words(report, problem), closeness(report)])
    return "\n".join([evidence(report, problem), *map(paragraph, conclusions)])


def name_of(reference: str) -> str:
    """A reference as a noun. One that is named for its role is "the generalising rule", say."""
    is_role = reference in ("memorising", "generalising")
    return f"the {reference} rule" if is_role else label(reference)


def evidence(metrics: Metrics, problem: Problem) -> str:
    """The numbers that a verdict rests on, each with its scale."""
    memory, general = map(name_of, problem.roles)
    errors = [
        f"{_number(metrics[f'ood_mse_{x}'], '.3g')} for {name_of(x)}"
        for x in problem.roles
        if f"ood_mse_{x}" in metrics
    ]
    beside = f"mean squared error, against {' and '.join(errors)}" if errors else "mean squared"
    lines = []
    if late := metrics["late"]:
        count = late["evaluations"]
        basis = f"the mean of the last {count} evaluations, " if count > 1 else ""
        lines.append(f"score {_number(metrics['score']):6} {basis}where above 0.5 is generalising")
    lines.append(f"error {_number(metrics['ood_mse'], '.3g'):6} {beside}")
    if (share := SHARE.metric(problem.roles)) in metrics:
        lines.append(f"share {_number(metrics[share]):6} where 0 is {memory}, and 1 is {general}")
    if "ood_skill" in metrics:
        scale = f"where 0 is ignoring the context, and 1 is {general}"
        lines.append(f"skill {_number(metrics['ood_skill']):6} {scale}")
    return "\n  ".join(["On new tasks:", *lines])


def in_words(metrics: Metrics, problem: Problem) -> str:
    """The verdict on a model, from its metrics and what `judge_run` adds to them."""
    reading = metrics["reading"]
    if has_failed(metrics):
        return "Training has failed: the model's error is far above any reference's."
    if is_off_prior(metrics):
        return (
            "There is no verdict: the training tasks are plainly not from the prior, so the new "
            "tasks and the generalising reference are of another problem. Choose the prior that "
            "they come from or, if it moves, have the schedule's `task_distribution` give it."
        )
    if reading is None:
        return _without_reading(metrics, problem)

    roles = problem.roles
    memory, general = map(name_of, roles)
    if reading == roles.generalising and metrics["score"] is None:
        return (
            f"The model is nearer {general} than {memory}, but it was measured without skill, so "
            "that may not mean that it generalises: `tempdiv eval` gives the verdict."
        )
    if metrics["score"] is None and "ood_skill" in metrics and reading == "between":
        return f"The model has left {memory}. {_no_skill(general)}"
    verdicts = {
        **{name: f"is nearest {label(name)}: {text}" for name, text in problem.blend.items()},
        roles.memorising: f"is nearer {memory}: it has memorised its training tasks",
        "pool": f"is nearest the whole pool's {label(roles.memorising)}: it has memorised the pool",
        roles.generalising: "generalises to new tasks: its score is above 0.5",
        "between": "is in between: its score is not above 0.5, but it is not like a memoriser",
        "neither": f"is like neither {memory} nor {general}, even on its training tasks. If it is "
        "still learning, it may need more steps, or slower drift",
    }
    words = f"The model {verdicts[reading]}."
    if reading in (roles.generalising, "between") and not problem.generalises_exactly:
        return (
            f"{words} That is only a comparison with a baseline, {general}, which is not known to "
            "be the best predictor for this problem."
        )
    return words


def closeness(report: Metrics) -> str:
    """A line that says so if the verdict is too close to call, and otherwise ""."""
    if not (report["late"] and report["late"]["on_edge"]):
        return ""
    found = f"{report['score']:.2f} ± {report['late']['margin']:.2f}"
    return f"It is too close to call: the score is {found}, and the line is at {SCORE.level:g}."


def _without_reading(metrics: Metrics, problem: Problem) -> str:
    if "ood_skill" in metrics:
        return _no_skill(name_of(problem.roles.generalising))
    if baseline := metrics.get("ood_mse_last_value"):
        ratio = (metrics["ood_mse"] or math.nan) / baseline
        return f"On new tasks the model's error is {ratio:.2f} times that of the last value."
    return "There is no score, which takes a generalising reference and the skill against it."


def _no_skill(general: str) -> str:
    return (
        f"There is no score, since {general} gains too little from the context to define a skill."
    )


def _is_undefined(value: float | None) -> bool:
    return value is None or math.isnan(value)


def _number(value: float | None, form: str = ".2f") -> str:
    return "-" if _is_undefined(value) else format(value, form)
