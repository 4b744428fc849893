"""The score, which says how far a model has come towards generalising, and its two parts."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tempdiv.analysis import misfit
from tempdiv.problems import Roles

Metrics = Mapping[str, Any] | Any
"""An evaluation's metrics by name. In a table of many evaluations, each name has a column."""

USUAL_ROLES = Roles()

_RESERVED = re.compile(
    r"(id|ood)_(skill|gap|off_line|residual|from_blind|(delta|gap|weight)_\w+|\w+_share)"
    r"|prior_misfit|score|reading|late|state|checkpoint|memory|shifts|data"
)


class Measure(NamedTuple):
    """A number that rises as a model generalises, and the `level` that it must pass.

    Its threshold's columns in a table start with `prefix`.
    """

    name: str
    level: float
    prefix: str

    def metric(self, roles: Roles) -> str:
        """Its column in a table of runs whose problem has these roles."""
        return {"share": f"ood_{roles.share}", "skill": "ood_skill"}.get(self.name, self.name)


SCORE = Measure("score", 0.5, "")
SKILL = Measure("skill", 0.75, "skill_")
SHARE = Measure("share", 0.5, "share_")
MEASURES = (SCORE, SKILL, SHARE)


def score(metrics: Metrics, roles: Roles = USUAL_ROLES) -> Any:
    """How far a model has come towards the generalising reference, from 0 to 1.

    It is min(share, 1 − √(1 − skill)) on new tasks, or 0 if that is negative. The first term is the
    part of the way that the model has come from the memoriser, and the second is the part from the
    blind rule. Under a cycle, its share of the way from the whole pool's memoriser counts too.

    A share counts only where the memoriser can be told from the generalising reference: see
    `telling_share`.

    Args:
        metrics: Those of one evaluation, as `tempdiv.evaluate` gives them, or a table of many.
        roles: The names of the problem's memorising and generalising references.

    Returns:
        The score, or an array of them. It is NaN where there is no skill, and where the training
        tasks are plainly not from the prior.
    """
    from_blind_rule = 1 - np.sqrt(np.maximum(1 - number(metrics, "ood_skill"), 0))
    from_memorisers = np.fmin(telling_share(metrics, roles), pool_share(metrics, roles))
    least = np.where(from_memorisers < from_blind_rule, from_memorisers, from_blind_rule)
    return np.where(is_off_prior(metrics), np.nan, np.maximum(least, 0))[()]


def telling_share(metrics: Metrics, roles: Roles) -> Any:
    """The share on new tasks, or NaN where it says nothing about memorising.

    As M grows, the memoriser comes ever closer to the generalising reference. Once the Δ between
    them is under half of the model's own Δ to that reference, even a perfect likeness to the
    memoriser could explain only the smaller part of the model's error. The rest of that error
    then decides on which side the model falls.
    """
    return _if_telling(number(metrics, SHARE.metric(roles)), "ood_gap", metrics, roles)


def pool_share(metrics: Metrics, roles: Roles) -> Any:
    """The same for the memoriser of a cycle's whole pool. It is NaN where there is no pool."""
    gap_name = f"ood_gap_pool_{roles.generalising}"
    to_general = number(metrics, f"ood_delta_{roles.generalising}")
    with np.errstate(divide="ignore", invalid="ignore"):
        lead = (number(metrics, "ood_delta_pool") - to_general) / number(metrics, gap_name)
    return _if_telling((1 + lead) / 2, gap_name, metrics, roles)


def is_off_prior(metrics: Metrics) -> Any:
    """Whether the training tasks are plainly not from the prior that new tasks come from."""
    return number(metrics, "prior_misfit") > misfit.LIMIT


def is_reserved(name: str) -> bool:
    """Whether a verdict or a run's report has this name, which a user's metric must not take."""
    return _RESERVED.fullmatch(name) is not None


def with_own_aside(row: Mapping[str, Any], own: Iterable[str]) -> dict[str, Any]:
    """A stored row, with each of a user's `own` metrics that has a reserved name as `metric_NAME`.

    Rows that earlier releases stored have those under their plain names.
    """
    names = {name.replace("-", "_") for name in own}
    aside = {name for name in names if is_reserved(name) and f"metric_{name}" not in row}
    return {f"metric_{name}" if name in aside else name: value for name, value in row.items()}


def number(metrics: Metrics, name: str) -> Any:
    """A metric in float64. It is NaN if it is null or absent."""
    return np.asarray(metrics.get(name), float)[()]


def _if_telling(share: Any, gap_name: str, metrics: Metrics, roles: Roles) -> Any:
    to_general = number(metrics, f"ood_delta_{roles.generalising}")
    return np.where(number(metrics, gap_name) < to_general / 2, np.nan, share)[()]
