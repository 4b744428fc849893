"""Each cycling run beside its stationary twin, and their means over seeds."""

import math

import pandas as pd

from tempdiv._common.statistics import margin
from tempdiv.tables.runs import Runs

CELL = ["num_steps", "pool_size", "task_diversity", "cycle_period"]
_OWN = ["weight_dmmse", "weight_pool", "weight_ridge", "residual", "gap"]
RANGED_OVER = ["nonstat", *CELL, "mala_step_size", "num_resamples"]
"""The settings in which the runs of one comparison differ."""


def paired(family: Runs) -> pd.DataFrame:
    """A row per finished cycling run: its mixture on new tasks, and its stationary twin's.

    Both are means over the evaluations in the fewest last whole cycles that span a quarter of the
    run. `stationary` is the twin's ridge weight: the same seed, trained on the whole pool at once.
    In any problem, `weight_dmmse` is the memorising reference's and `weight_ridge` the other's.
    """
    histories, roles = family.histories(), family.roles
    weights = [f"ood_weight_{name}" for name in (roles.memorising, "pool", roles.generalising)]
    columns = [*weights, "ood_residual", f"ood_gap_pool_{roles.generalising}"]
    stationary = histories[histories["nonstat"] == "none"]
    rows = []
    for run, own in histories[histories["nonstat"] == "cycle"].groupby("run"):
        first = own.iloc[0]
        total = first["num_steps"]
        cycle_length = first["pool_size"] * first["cycle_period"]
        is_unfinished = own["step"].max() < total
        if is_unfinished or own.get(weights[-1], pd.Series()).isna().all():
            continue
        since = total - cycle_length * math.ceil(total / 4 / cycle_length)
        own = own[own["step"] > since].dropna(subset=weights[-1])

        shared = ["num_steps", "seed", "step"]
        twin_keys = own[shared].assign(task_diversity=first["pool_size"])
        twin = stationary.merge(twin_keys)[f"ood_{roles.share}"]

        row = {"run": run, **first[[*CELL, "seed"]], "whole_cycle": since >= 0}
        for name, column in zip(_OWN, columns, strict=True):
            row[name] = own[column].mean()
        row["stationary"] = twin.mean() if twin.count() == len(own) else math.nan
        rows.append(row)
    return pd.DataFrame(rows)


def summary(pairs: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, and the `rise` in ridge weight with its 95% interval, `low` to `high`.

    A cell is `usable` if it spans a whole cycle, and its residual is under half of `gap`, the Δ
    from the pool's dMMSE to ridge. Elsewhere the weights describe little of the model.
    """
    cells = pairs.assign(rise=pairs["weight_ridge"] - pairs["stationary"]).groupby(CELL)
    table = cells[[*_OWN, "stationary", "rise"]].mean()
    margins = cells["rise"].agg(lambda rises: margin(rises.dropna().to_numpy()))
    return table.assign(
        low=table["rise"] - margins,
        high=table["rise"] + margins,
        seeds=cells.size(),
        usable=cells["whole_cycle"].all() & (table["residual"] < table["gap"] / 2),
    ).reset_index()
