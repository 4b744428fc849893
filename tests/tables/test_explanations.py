"""The tables of `cycle`, and of a stored folder of `window`, on made-up runs."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import toml
from scipy import stats
from synthetic import write_rows

import tempdiv
from tempdiv.store.folder import RunFolder, Status
from tempdiv.sweeps.folder import register

STEPS = range(500, 12_001, 500)


def make_up(tmp_path, settings, grids, row, final=lambda config: {}):
    path = tmp_path / "study.toml"
    path.write_text(toml(**settings) + "".join(f"[[grid]]\n{toml(**x)}" for x in grids))
    sweep = tempdiv.read_sweep(path)
    register(sweep, tmp_path)
    usual = {"id_mse": 1, "id_mse_ridge": 1, "id_gap": 1, "id_off_line": 0}
    for name, config in sweep.runs.items():
        folder = RunFolder(tmp_path / name)
        folder.write_config(config)
        folder.write_status(Status("done", 12_000))
        folder.add_final(final(config))
        write_rows(folder.metrics, [{"step": t, **usual, **row(config, t)} for t in STEPS])


@pytest.mark.slow
def test_a_cycle_is_compared_with_its_own_seeds_stationary_run_over_whole_cycles(tmp_path):
    rises = [0.1, 0.16, 0.12]

    def row(config, t):
        still = config.seed / 10 + t / 1e5
        if config.nonstat == "none":
            return {"ood_ridge_share": still + (config.num_tasks != 8)}
        return {
            "ood_weight_ridge": still + rises[config.seed],
            "ood_weight_pool": t,
            "ood_weight_dmmse": 0,
            "ood_residual": 0.6 if config.cycle_period == 11 else 0.4,
            "ood_gap_pool_ridge": 1,
        }

    grids = [{"M": [2, 8]}, {"M": 2, "pool_size": 8, "cycle_period": [11, 250, 2000]}]
    make_up(tmp_path, {"seeds": 3, "figures": ["cycle"]}, grids, row)
    tempdiv.plot(tmp_path)
    table = pd.read_csv(tmp_path / "figures/study_cycle_weights.csv")
    interval = stats.ttest_1samp(rises, 0).confidence_interval()
    np.testing.assert_allclose(table[["low", "high"]], [interval] * 3, 1e-4)
    # 35 cycles of 88 steps, two of 2,000, and less than one of 16,000.
    assert table["weight_pool"].tolist() == [10_500, 10_250, 6250]
    assert table["usable"].tolist() == [False, True, False]


@pytest.mark.slow
def test_a_stored_folder_of_the_study_window_plots_its_measured_thresholds(tmp_path):
    def row(config, t):
        seen = config.num_tasks * (2 if config.num_resamples else 1)
        share = 0.5 + np.log(seen / 20) / 10 + (config.seed - 1) / 1000
        return {"ood_ridge_share": share, "ood_gap": 1}

    def final(config):
        return {"memory": {"window": 8, "effective_diversity": 4.1}} if config.memory_size else {}

    grids = [{"M": [4, 32]}, {"M": [4, 32], "R": 21, "memory_size": 8}]
    make_up(tmp_path, {"seeds": 3}, grids, row, final)
    listing = tmp_path / "sweeps/study.json"
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"figures": ["window"]}))

    assert tmp_path / "figures/study_resample_threshold.png" in tempdiv.plot(tmp_path)
    table = pd.read_csv(tmp_path / "figures/study_resample_threshold.csv")
    assert table["share_threshold"].tolist() == pytest.approx([20, 10], rel=0.01)
    assert tempdiv.results(tmp_path)["window"].dropna().tolist() == [8] * 6
