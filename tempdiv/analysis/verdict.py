"""What a model is like, read from the metrics of one evaluation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tempdiv.analysis import misfit
from tempdiv.analysis.failure import has_failed as has_failed
from tempdiv.problems import Roles

_USUAL = Roles()


class Measure(NamedTuple):
    """One of the two numbers behind a reading, and the level at which it speaks of generalising.

    Its threshold's columns in a table start with `prefix`.
    """

    name: str
    level: float
    prefix: str

    def metric(self, roles: Roles) -> str:
        """Its name in an evaluation of a problem with these roles."""
        return f"ood_{roles.share}" if self.name == "share" else f"ood_{self.name}"


SHARE = Measure("share", 0.5, "")
SKILL = Measure("skill", 0.75, "skill_")
MEASURES = (SHARE, SKILL)


def reading(metrics: Mapping[str, Any], dim: int, roles: Roles = _USUAL) -> str | None:
    """What a model is like: the name of a reference, "between" or "neither".

    A model is like "neither" if, on its training tasks, it is further from the line between the
    two references than that line is long (the paper's Appendix D). At large M the line shrinks to
    nothing, so it must also be off by a quarter of the generalising reference's own error.

    Otherwise it is like the generalising reference if, on new tasks, its share is above ½ and its
    skill is at least ¾. It is like the memorising one if both fall short, and "between" if just
    one does.
    Metrics that were stored without `ood_skill` are read by the share alone.

    Where a mixture of references was fitted, its residual stands for the distance from the line.
    Its largest weight then decides if there is a pool, or if it is on a reference with no role.

    Args:
        metrics: Those of one evaluation, as `tempdiv.evaluate` gives them.
        dim: The problem's `scale`, which is D in regression.
        roles: The names of the problem's memorising and generalising references.

    Returns:
        The reading. It is None if the model has no share, as with M = ∞, and if its tasks are
        plainly not from the prior.
    """
    if is_off_prior(metrics):
        return None
    prefix = "ood_weight_"
    weights = {k.removeprefix(prefix): x for k, x in metrics.items() if k.startswith(prefix) and x}
    largest = max(weights, key=weights.__getitem__, default=None)
    share = metrics.get(SHARE.metric(roles))
    off_line = metrics.get("id_residual", metrics.get("id_off_line"))
    if share is None or off_line is None or math.isnan(share):
        return largest if largest and weights[largest] > 0.5 and largest not in roles else None
    own_error = metrics[f"id_mse_{roles.generalising}"] / max(dim, 1)
    if off_line > max(metrics["id_gap"], own_error / 4):
        return "neither"

    has_left_memoriser = share > SHARE.level
    nearest = roles.generalising if has_left_memoriser else roles.memorising
    if largest and (largest not in roles or "ood_weight_pool" in metrics):
        nearest = largest
    if nearest not in roles or "ood_skill" not in metrics:
        return nearest
    if nearest == roles.memorising:
        return "between" if is_skilled(metrics) else nearest
    return nearest if has_left_memoriser and is_skilled(metrics) else "between"


def is_off_prior(metrics: Mapping[str, Any]) -> bool:
    """Whether the training tasks are plainly not from the prior that new tasks come from."""
    return bool((metrics.get("prior_misfit") or 0) > misfit.LIMIT)


def is_skilled(metrics: Mapping[str, Any]) -> bool:
    """Whether the model's skill on new tasks is known, and high enough for it to generalise."""
    skill = metrics.get("ood_skill")
    return skill is not None and bool(skill >= SKILL.level)


def late_spread(
    history: Sequence[Mapping[str, Any]], dim: int, roles: Roles = _USUAL
) -> dict[str, Any] | None:
    """How much a run's verdict varied over the second half of its training, in its last phase.

    Args:
        history: The run's rows of metrics, in order of step.
        dim: The problem's `scale`.
        roles: The names of the problem's memorising and generalising references.

    Returns:
        The number of those `evaluations`, the least and greatest `share` and `skill`, and how many
        of them are `agreeing` with the last one's verdict. It is `on_edge` unless all are. With
        fewer than two evaluations, or tasks that are not from the prior, the result is None.
    """
    evaluations = [row for row in history if "ood_mse" in row]
    late = [
        row
        for row in evaluations
        if 2 * row["step"] > evaluations[-1]["step"]
        and row.get("phase_number") == evaluations[-1].get("phase_number")
    ]
    if len(late) < 2 or is_off_prior(late[-1]):
        return None
    spread: dict[str, Any] = {"evaluations": len(late)}
    for measure in MEASURES:
        values = [row.get(measure.metric(roles)) for row in late]
        known = [value for value in values if value is not None]
        spread[measure.name] = [min(known), max(known)] if known else None
    verdicts = [reading(row, dim, roles) or is_skilled(row) for row in late]
    agreeing = verdicts.count(verdicts[-1])
    return spread | {"agreeing": agreeing, "on_edge": agreeing < len(late)}
