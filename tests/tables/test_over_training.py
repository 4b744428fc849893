"""The threshold as training goes on."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_rows, write_run

import tempdiv

STEPS = np.arange(500, 12_001, 500)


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
