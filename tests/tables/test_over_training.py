"""The threshold as training goes on."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_rows, write_run

import tempdiv
from tempdiv.analysis.measures import SCORE, SHARE, SKILL
from tempdiv.plots.answers import answer
from tempdiv.tables.axes import Axes, measure_of
from tempdiv.tables.comparison import compare
from tempdiv.tables.reading import read

STEPS = np.arange(500, 12_001, 500)


@pytest.fixture(autouse=True)
def in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def score_of(size, step):
    return 0.5 + 0.1 * np.log2(size / (8 + step / 1000))


def test_the_threshold_by_step_is_that_of_late_means_and_is_the_heat_maps_line(command, figures):
    for size, seed in itertools.product([4, 8, 16, 32], range(2)):
        folder = write_run(Path("runs"), 0.5, skill=0.99, M=size, seed=seed)
        last = folder.rows()[-1]
        shares = score_of(size, STEPS) + 0.004 * (-1) ** seed
        rows = [
            last | {"step": int(t), "ood_ridge_share": x}
            for t, x in zip(STEPS, shares, strict=True)
        ]
        write_rows(folder.metrics, rows)

    assert command("plot", "runs", "--x=step", "--y=threshold", "--out=.")[0] == 0
    table = pd.read_csv("threshold_by_step.csv")
    late = [STEPS[(0.75 * step < STEPS) & (step >= STEPS)] for step in STEPS]
    expected = [np.exp(np.log(8 + steps / 1000).mean()) for steps in late]
    assert table["threshold"].tolist() == pytest.approx(expected, rel=0.003)
    assert ((table["low"] < expected) & (table["high"] > expected)).all()

    (line,) = tempdiv.figure("runs", heat="score").axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), table[["threshold", "step"]], rtol=1e-5)
    assert command("plot", "runs", "--y=threshold", "--out=.")[0] == 0
    assert pd.read_csv("threshold_by_drift.csv")["high"].item() == table["high"].iloc[-1]


def write_steady_run(size, seed, threshold, period=500, skill=0.99):
    folder = write_run(Path("runs"), 0.5, skill=0.99, M=size, seed=seed)
    last = folder.rows()[-1] | {"ood_ridge_share": 0.5 + 0.1 * np.log2(size / threshold)}
    if skill is None:
        del last["ood_skill"]
    write_rows(folder.metrics, [last | {"step": t} for t in range(period, 12_001, period)])


def test_a_threshold_by_step_rests_on_every_run_whatever_their_periods(command):
    for size, seed in itertools.product([4, 8, 16, 32], range(2)):
        write_steady_run(size, seed, 10, period=1000 if size == 32 else 3000)
    assert command("plot", "runs", "--x=step", "--y=threshold", "--out=.")[0] == 0
    found = pd.read_csv("threshold_by_step.csv").set_index("step")["threshold"].to_dict()
    assert found == pytest.approx(dict.fromkeys([3000, 6000, 9000, 12_000], 10), rel=0.01)


def test_a_heat_map_of_one_seed_has_no_line_of_all_the_seeds():
    for size, seed in itertools.product([4, 8, 16, 32], range(2)):
        write_steady_run(size, seed, [6, 24][seed], period=3000)
    runs = read(["runs"], most_rows=math.inf)
    assert compare(runs, Axes("task_diversity", "step", heat="score")).crossings is not None
    assert compare(runs, Axes("task_diversity", "step", col="seed", heat="score")).crossings is None


def test_the_memorisers_skill_is_not_the_models():
    names = ["ood_memoriser_skill", "ood_skill", "ood_ridge_share", "score"]
    assert list(map(measure_of, names)) == [None, SKILL, SHARE, SCORE]


def test_one_new_size_does_not_void_the_answer_of_runs_without_a_score():
    for size, seed in itertools.product([4, 8, 16, 32], range(2)):
        write_steady_run(size, seed, 10, period=3000, skill=0.99 if size == 32 else None)
    ((row,),) = answer(read(["runs"], most_rows=math.inf))[1]
    assert row["Threshold M, by share"].startswith("10.0 ")
