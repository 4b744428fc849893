"""Whether a model memorises or generalises, read from its late evaluations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from tempdiv._common.statistics import margin
from tempdiv.analysis.measures import (
    SCORE,
    SHARE,
    SKILL,
    USUAL_ROLES,
    is_off_prior,
    number,
    pool_share,
    score,
    telling_share,
)
from tempdiv.problems import Roles

Row = Mapping[str, Any]

LATE = 0.25
"""The last part of training, over which a run's score is a mean."""

# All of a run's evaluations use the same sequences of new tasks, so their spread hides the error
# that comes from those. With a preset's 512 sequences, its standard deviation is up to half this.
_SEQUENCES_MARGIN = 0.02


class Judgement(NamedTuple):
    """A run's `score` and its `reading`, and how steady its `late` evaluations were."""

    score: float | None
    reading: str | None
    late: dict[str, Any] | None


def reading(metrics: Row, dim: int, roles: Roles = USUAL_ROLES) -> str | None:
    """What a model is like in one evaluation: the name of a reference, "between" or "neither".

    It is like the generalising reference exactly if its score is above ½. Otherwise, the first of
    these applies:

    - It is like "neither" if, on its training tasks, it is nearer the blind rule than either
      reference. So it is if it is further from the line between the references than that line is
      long (the paper's Appendix D). At large M the line shrinks to nothing, so it must then also be
      off by a quarter of the generalising reference's own error.
    - Where a mixture of references was fitted, it is like one with no role that has most weight.
    - It is like a memoriser if it has come at most half of the way from it.
    - It is "between".

    Metrics that were stored without `ood_skill` have no score, and are read by the share.

    Args:
        metrics: Those of one evaluation, as `tempdiv.evaluate` gives them.
        dim: The problem's `scale`, which is D in regression.
        roles: The names of the problem's memorising and generalising references.

    Returns:
        The reading. It is None if the model has neither a score nor a share, and if its tasks are
        plainly not from the prior.
    """
    return judge([metrics], dim, roles).reading


def judge(history: Sequence[Row], dim: int, roles: Roles) -> Judgement:
    """Judge a run by the `late_evaluations` among its rows of metrics, which are in order of step.

    Under drift a model's score wanders with its present tasks, so one evaluation is a noisy draw.
    """
    late = late_evaluations(history)
    if not late:
        return Judgement(None, None, None)
    names = [name for name, value in late[-1].items() if _is_number(value)]
    table = np.array([list(map(row.get, names)) for row in late], float)
    columns = dict(zip(names, table.T, strict=True))
    means = {name: _mean(column) for name, column in columns.items()}
    scores = np.atleast_1d(score(columns, roles))
    if np.isnan(scores[-1]):
        means["prior_misfit"] = number(late[-1], "prior_misfit")
        return Judgement(None, _without_score(means, dim, roles), None)

    scores = _known(scores)
    mean = float(scores.mean())
    generalises = mean > SCORE.level
    like = roles.generalising if generalises else _short_of_generalising(means, dim, roles)
    uncertainty = math.hypot(np.nan_to_num(margin(scores)), _SEQUENCES_MARGIN)
    steadiness = {
        "evaluations": len(scores),
        SCORE.name: _range(scores),
        **{x.name: _range(number(columns, x.metric(roles))) for x in (SHARE, SKILL)},
        "agreeing": int(np.sum((scores > SCORE.level) == generalises)),
        "margin": uncertainty,
        "on_edge": abs(mean - SCORE.level) < uncertainty,
    }
    return Judgement(mean, like, steadiness)


def late_evaluations(history: Sequence[Row]) -> list[Row]:
    """Those in the last quarter of the steps so far, and in the last phase."""
    last = next(filter(_is_evaluation, reversed(history)), None)
    if last is None:
        return []
    end, phase = last.get("step", 0), last.get("phase_number")
    earlier = [
        row
        for row in history
        if (1 - LATE) * end < row.get("step", 0) < end and row.get("phase_number") == phase
    ]
    return [*filter(_is_evaluation, earlier), last]


def late_means(
    steps: Int[np.ndarray, " n"], scores: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """At each evaluation of one phase, the score that its run would have if it ended there."""
    ends = np.arange(1, len(steps) + 1)
    starts = np.minimum(np.searchsorted(steps, (1 - LATE) * steps, side="right"), ends - 1)
    totals = np.append(0, np.cumsum(scores))
    return (totals[ends] - totals[starts]) / (ends - starts)


def _short_of_generalising(metrics: Row, dim: int, roles: Roles) -> str:
    if _is_like_neither(metrics, dim, roles):
        return "neither"
    prefix = "ood_weight_"
    weights = {k.removeprefix(prefix): x for k, x in metrics.items() if k.startswith(prefix)}
    heaviest = max(weights, key=weights.__getitem__, default=None)
    if heaviest and heaviest not in roles:
        return heaviest
    if telling_share(metrics, roles) <= SHARE.level:
        return roles.memorising
    return "pool" if pool_share(metrics, roles) <= SHARE.level else "between"


def _is_like_neither(metrics: Row, dim: int, roles: Roles) -> bool:
    to_nearer = np.fmin(*(number(metrics, f"id_delta_{name}") for name in roles))
    off_line = metrics.get("id_residual", number(metrics, "id_off_line"))
    own_error = number(metrics, f"id_mse_{roles.generalising}") / max(dim, 1)
    is_off_line = off_line > np.maximum(number(metrics, "id_gap"), own_error / 4)
    return is_off_line or number(metrics, "id_from_blind") <= to_nearer


def _without_score(metrics: Row, dim: int, roles: Roles) -> str | None:
    share = number(metrics, SHARE.metric(roles))
    if is_off_prior(metrics) or np.isnan(share):
        return None
    like = _short_of_generalising(metrics, dim, roles)
    was_stored_without_skill = "ood_skill" not in metrics
    if like == "between" and was_stored_without_skill:
        return roles.generalising if share > SHARE.level else roles.memorising
    return like


def _is_evaluation(row: Row) -> bool:
    """Other rows have only a snapshot of the implicit prior."""
    return "ood_loss" in row or any(name.startswith("ood_") for name in row)


def _is_number(value: Any) -> bool:
    """JSON has null for NaN. Reports also hold tables and words."""
    return not isinstance(value, str | list | Mapping)


def _known(values: ArrayLike) -> Float[np.ndarray, " known"]:
    return np.extract(~np.isnan(values), values)


def _mean(values: ArrayLike) -> float:
    return float(known.mean()) if len(known := _known(values)) else math.nan


def _range(values: ArrayLike) -> list[float] | None:
    return [float(known.min()), float(known.max())] if len(known := _known(values)) else None
