"""The manual's thresholds are the crossings of the curves that it publishes beside them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tempdiv.thresholds.curve import Curve

TABLES = Path(__file__).parent.parent / "docs/tables"
MEASURES = [("share", 0.5, "share_threshold"), ("skill", 0.75, "skill_threshold")]


@pytest.mark.parametrize(("measure", "level", "column"), MEASURES)
@pytest.mark.parametrize("study", ["grid", "medium"])
def test_a_threshold_is_where_its_curve_last_crosses_the_level(study, measure, level, column):
    thresholds = pd.read_csv(TABLES / f"{study}_thresholds.csv")
    curves = pd.read_csv(TABLES / f"{study}_{measure}.csv")
    keys = [key for key in ("process", "drift") if key in thresholds]
    for _, runs in curves.merge(thresholds, on=keys).groupby(keys):
        curve, at = runs.groupby("task_diversity")[measure].mean(), runs[column].iloc[0]
        assert (curve[curve.index > at] > level).all()
        if at:
            there = np.interp(np.log(at), np.log(curve.index), curve)
            assert there == pytest.approx(level, abs=1e-4)


def architecture_runs():
    runs = pd.read_csv(TABLES / "architecture_runs.csv")
    drift = np.where(runs["num_resamples"] == 100, "R = 100", "stationary")
    score = np.minimum(runs["share"], 1 - np.sqrt(1 - runs["skill"])).clip(0)
    return runs.assign(drift=drift, score=score)


@pytest.mark.parametrize("name", ["thresholds", "architecture_thresholds"])
def test_a_threshold_by_score_is_that_of_its_published_runs(name):
    thresholds = pd.read_csv(TABLES / f"{name}.csv")
    runs = (
        pd.read_csv(TABLES / "threshold_runs.csv") if name == "thresholds" else architecture_runs()
    )
    keys = [key for key in ("process", "mixer", "drift") if key in thresholds]
    for _, own in runs.merge(thresholds, on=keys).groupby(keys):
        found = Curve.of(own[["task_diversity", "seed", "score"]].to_numpy(), 0.5).threshold
        assert list(found) == pytest.approx(list(own[["threshold", "low", "high"]].iloc[0]), 1e-3)
