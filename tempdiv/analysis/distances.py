"""A predictor's loss, and its distance to the references (Effiezal Aswadi et al. 2026, eq. 6)."""

import functools
import itertools
from collections.abc import Callable, Collection, Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from tempdiv.analysis.mixtures import nearest_mixture
from tempdiv.analysis.skill import blind, skill
from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.predictors import AbstractPredictor, Recorded, Reference, predict_drawn
from tempdiv.problems import Roles
from tempdiv.processes import Sequence

# Below this Δ between the references, float32 cannot place a model between them.
_LEAST_GAP = 1e-6

_USUAL = Roles()
_UNREPORTED = "between"
_ACHIEVED, _POSSIBLE = f"{_UNREPORTED}:achieved", f"{_UNREPORTED}:possible"
_BY_MEMORISER = f"{_UNREPORTED}:achieved by the memoriser"


def _gap_name(one: str, other: str, roles: Roles) -> str:
    """That of the Δ between two references. `pool` memorises a schedule's whole pool."""
    pair = {one, other}
    if pair == set(roles):
        return "gap"
    if "pool" in pair and (rest := min(pair - {"pool"})) in roles:
        return f"gap_pool_{rest}"
    return ":".join([_UNREPORTED, *sorted(pair)])


def is_distance(name: str) -> bool:
    """Whether this one of `compare`'s results is a Δ."""
    return name.startswith(("delta_", "gap", "from_blind", _UNREPORTED))


def _blended(names: Collection[str], roles: Roles, blend: Collection[str]) -> list[str]:
    """Those of the references `names` that a model is fitted as a mixture of, if any."""
    ordered = dict.fromkeys([roles.memorising, "pool", roles.generalising, *blend])
    found = [x for x in ordered if x in names]
    return found if len(found) > 1 and (blend or len(found) == 3) else []


def compare(
    predictor: AbstractPredictor | Recorded,
    references: Mapping[str, Reference],
    draw: Callable[[Int[Array, ""]], Sequence],
    count: int,
    roles: Roles = _USUAL,
    blend: Collection[str] = (),
    is_exact: bool = True,
) -> dict[str, Float[Array, " K"]]:
    """A predictor beside some references at each position, as means over `count` drawn sequences.

    The means are the metrics of the manual, without `id_` or `ood_`, and what else `summarise`
    needs. The model is fitted as a mixture of the references in `blend`. If the generalising
    reference `is_exact`, the gains behind the skill are falls in the distance to it. A model may
    beat a mere baseline, so otherwise they are falls in the error.
    """

    def measure(indices: Int[Array, " n"], weights: Float[Array, " n"]) -> dict[str, Array]:
        batch = jax.vmap(draw)(indices)
        prediction = predict_drawn(predictor, batch.xs, batch.ys, indices)
        mean, right, apart = prediction.mean(), prediction.as_mean(batch.ys), prediction.distance
        # Vector labels are averaged below. Scalar ones may have inputs of no columns.
        dim = max(batch.xs.shape[-1], 1) if mean.ndim == 2 else 1
        others = {name: jax.vmap(rule)(batch.xs, batch.ys) for name, rule in references.items()}

        errors = {"loss": prediction.loss(batch.ys), "mse": apart(mean, right)}
        errors |= {k: x for k, x in prediction.scores(mean, batch.ys).items() if k == "accuracy"}
        for name, other in others.items():
            errors[f"mse_{name}"] = apart(other, right)
            errors[f"delta_{name}"] = apart(mean, other) / dim
            errors |= {f"{k}_{name}": x for k, x in prediction.scores(other, batch.ys).items()}
        paired = [x for x in others if x in (*roles, "pool", *blend)]
        for one, other in itertools.combinations(paired, 2):
            errors[_gap_name(one, other, roles)] = apart(others[one], others[other]) / dim
        if roles.generalising in references:
            general = others[roles.generalising]
            without_context = functools.partial(blind, references[roles.generalising])
            target = general if is_exact else right
            blind_guess = jax.vmap(without_context)(batch.xs, batch.ys)
            blind_error = apart(blind_guess, target)
            errors["from_blind"] = apart(mean, blind_guess) / dim
            errors[_ACHIEVED] = blind_error - apart(mean, target)
            errors[_POSSIBLE] = blind_error - apart(general, target)
            if roles.memorising in references:
                errors[_BY_MEMORISER] = blind_error - apart(others[roles.memorising], target)
        return part_of_mean(errors, weights, count)

    length = jax.eval_shape(draw, jnp.int32(0)).xs.shape[0]
    return spreading.total(measure, count, tuning().evaluation_examples // length)


def part_of_mean(values: PyTree, weights: Float[Array, " n"], count: int) -> PyTree:
    """What a chunk adds to means over `count` sequences: each (n, K, *label) array becomes (K,)."""

    def part(x: Float[Array, "n K *label"]) -> Float[Array, " K"]:
        return (x.reshape(*x.shape[:2], -1).mean(axis=2) * weights[:, None]).sum(axis=0) / count

    return jax.tree.map(part, values)


def summarise(
    curves: Mapping[str, Float[Array, " K"]],
    by_position: bool = False,
    roles: Roles = _USUAL,
    blend: Collection[str] = (),
) -> dict[str, Float[Array, "*K"]]:
    """An evaluation's metrics from the result of `compare`, either `by_position` or as means.

    It adds the share, the skills and `off_line` and, with a pool or a `blend`, the best mixture.
    """
    metrics = {name: x if by_position else x.mean() for name, x in curves.items()}
    if "gap" in metrics:
        to_memory, to_general = (metrics[f"delta_{name}"] for name in roles)
        metrics[roles.share], metrics["off_line"] = ridge_share(
            to_memory, to_general, metrics["gap"]
        )
    if _POSSIBLE in curves:
        metrics["skill"] = skill(curves[_ACHIEVED], curves[_POSSIBLE], by_position)
    if _BY_MEMORISER in curves:
        metrics["memoriser_skill"] = skill(curves[_BY_MEMORISER], curves[_POSSIBLE], by_position)
    names = _blended([x.removeprefix("delta_") for x in metrics], roles, blend)
    if names and not by_position:
        deltas = jnp.stack([metrics[f"delta_{name}"] for name in names])
        apart = [[0 if a == b else metrics[_gap_name(a, b, roles)] for a in names] for b in names]
        products = (deltas[:, None] + deltas[None] - jnp.array(apart)) / 2
        weights, metrics["residual"] = nearest_mixture(products)
        metrics |= {f"weight_{name}": x for name, x in zip(names, weights, strict=True)}
    return {name: x for name, x in metrics.items() if not name.startswith(_UNREPORTED)}


def ridge_share(
    delta_dmmse: Float[Array, "*K"], delta_ridge: Float[Array, "*K"], gap: Float[Array, "*K"]
) -> tuple[Float[Array, "*K"], Float[Array, "*K"]]:
    """Place a model on the line from the memorising reference, 0, to the generalising one, 1.

    Args:
        delta_dmmse: Its Δ to the memorising reference.
        delta_ridge: Its Δ to the generalising one.
        gap: The Δ between those two.

    Returns:
        The share, which is the relative distance of Wurgaft et al. (2025), and the model's Δ to
        that point of the line. Both are NaN where the references coincide.
    """
    along = (delta_dmmse - delta_ridge + gap) / (2 * jnp.where(gap > _LEAST_GAP, gap, jnp.nan))
    share = jnp.clip(along, 0, 1)
    return share, jnp.maximum(delta_dmmse - share * (2 * along - share) * gap, 0)
