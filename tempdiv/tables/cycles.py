"""Cycling runs against stationary training on the same pool (Effiezal Aswadi et al. 2026, §6.5)."""

import math

import pandas as pd

from tempdiv import analysis
from tempdiv.tables import families
from tempdiv.tables.groups import independent, training

CELL = ["num_steps", "pool_size", "task_diversity", "cycle_period"]
_OWN = ["weight_dmmse", "weight_pool", "weight_ridge", "residual", "gap"]
RANGED_OVER = ["nonstat", *CELL, "mala_step_size", "num_resamples"]
"""The settings in which the runs of one comparison differ."""


def paired(histories: pd.DataFrame) -> pd.DataFrame:
    """A row per finished cycling run: its mixture on new tasks, and its stationary twin's.

    Both are means over the evaluations in the fewest last whole cycles that span a quarter of the
    run. `stationary` is the twin's ridge weight: the same seed, trained on the whole pool at once.
    In any problem, `weight_dmmse` is the memorising reference's and `weight_ridge` the other's.
    """
    histories = independent(histories)
    rows, roles = [], families.roles_of(histories)
    weights = [f"ood_weight_{x}" for x in (roles.memorising, "pool", roles.generalising)]
    columns = [*weights, "ood_residual", f"ood_gap_pool_{roles.generalising}"]
    still = histories[histories["nonstat"] == "none"]
    for run, own in histories[histories["nonstat"] == "cycle"].groupby("run"):
        first = own.iloc[0]
        total, length = first["num_steps"], first["pool_size"] * first["cycle_period"]
        if own["step"].max() < total or own.get(weights[-1], pd.Series()).isna().all():
            continue
        since = total - length * math.ceil(total / 4 / length)
        own = own[own["step"] > since].dropna(subset=weights[-1])
        same = own[[*training(histories, but=RANGED_OVER), "num_steps", "seed", "step"]].assign(
            task_diversity=first["pool_size"]
        )
        twin = still.merge(same)[f"ood_{roles.share}"]
        rows.append(
            {"run": run, **first[[*CELL, "seed"]], "whole_cycle": since >= 0}
            | {name: own[column].mean() for name, column in zip(_OWN, columns, strict=True)}
            | {"stationary": twin.mean() if twin.count() == len(own) else math.nan}
        )
    return pd.DataFrame(rows)


def summary(pairs: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, and the `rise` in ridge weight with its 95% interval, `low` to `high`.

    A cell is `usable` if it spans a whole cycle, and its residual is under half of `gap`, the Δ
    from the pool's dMMSE to ridge. Elsewhere the weights describe little of the model.
    """
    cells = pairs.assign(rise=pairs["weight_ridge"] - pairs["stationary"]).groupby(CELL)
    table = cells[[*_OWN, "stationary", "rise"]].mean()
    margins = cells["rise"].agg(lambda x: analysis.margin(x.dropna().to_numpy()))
    return table.assign(
        low=table["rise"] - margins,
        high=table["rise"] + margins,
        seeds=cells.size(),
        usable=cells["whole_cycle"].all() & (table["residual"] < table["gap"] / 2),
    ).reset_index()
