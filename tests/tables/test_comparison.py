import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_run

import tempdiv


@pytest.fixture(scope="module")
def decays(tmp_path_factory):
    """The share is ½ at M = 8 without decay, and at M = 4 with it, ± 0.01 by seed."""
    root = tmp_path_factory.mktemp("decays")
    for m, decay, seed in itertools.product([2, 4, 8, 16], [0, 1], [0, 1]):
        share = 0.2 * np.log2(m) - 0.1 + 0.2 * decay + 0.02 * seed - 0.01
        write_run(root, share, M=m, optimiser="adamw", weight_decay=decay, seed=seed)
    return root


def lines(ax):
    return {x.get_label(): x.get_xydata() for x in ax.lines if not x.get_label().startswith("_")}


def test_a_line_is_the_mean_over_seeds_and_no_other_setting_is_averaged(decays):
    for hue in ["weight-decay", None]:
        found = lines(tempdiv.figure(decays, x="M", y="ood_ridge_share", hue=hue).axes[0])
        assert list(found) == ["weight decay = 0", "weight decay = 1"]
        np.testing.assert_allclose(
            found["weight decay = 1"].T, [[2, 4, 8, 16], [0.3, 0.5, 0.7, 0.9]]
        )


def test_the_command_writes_that_figure_with_its_numbers(decays, command):
    assert command("plot", decays, "--x=weight_decay", "--col=M", "--y=share", "--out=.")[0] == 0
    table = pd.read_csv("share_by_weight_decay_M.csv").set_index(["task_diversity", "weight_decay"])
    assert table.loc[(8, 1), ["share", "sem", "seeds"]].tolist() == pytest.approx([0.7, 0.01, 2])
    assert command("plot", decays, "--x=weight_decay", "--y=threshold", "--out=.")[0] == 0
    table = pd.read_csv("threshold_by_weight_decay.csv")
    assert table["threshold"].tolist() == pytest.approx([8, 4])
    assert ((table["low"] < table["threshold"]) & (table["threshold"] < table["high"])).all()


def test_several_folders_share_a_figure_and_a_still_run_has_its_place(tmp_path):
    cells = {
        "a": ({}, 0.2),
        "b": ({"R": 100}, 0.8),
        "c": ({"gamma": 0.01}, 0.6),
        "d": ({"R": 30}, 0.4),
    }
    for name, (drift, share) in cells.items():
        write_run(tmp_path / name, share, **drift)
    found = lines(tempdiv.figure(*(tmp_path / x for x in "cbada")).axes[0])
    assert list(found) == ["still", "R = 30", "R = 100", "γ = 0.01"]
    np.testing.assert_allclose(found["R = 100"], [[6000, 0.4], [12_000, 0.8]])
    (line,) = tempdiv.figure(*(tmp_path / x for x in "abd"), x="R").axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[1, 0.2], [30, 0.4], [100, 0.8]])


def test_a_line_never_joins_runs_that_differ_in_more_than_its_axis(tmp_path):
    for size, sets in [(2, None), (4, 100), (8, None), (16, 100)]:
        write_run(tmp_path, 0.5, M=size, R=sets)
    found = lines(tempdiv.figure(tmp_path, x="M").axes[0])
    assert {k: x[:, 0].tolist() for k, x in found.items()} == {"still": [2, 8], "R = 100": [4, 16]}


def test_against_a_metric_each_run_is_a_point(decays):
    (points,) = tempdiv.figure(decays, x="ood_loss", y="share").axes[0].collections
    np.testing.assert_allclose(points.get_offsets().sum(axis=1), [2] * 16)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"x": "weight_decy"}, "Did you mean weight_decay"),
        ({"x": "M", "y": "threshold"}, "found over M"),
        ({"y": "id_mse_pool"}, "no setting or metric"),
    ],
)
def test_a_name_that_cannot_be_drawn_is_refused(decays, names, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.figure(decays, **names)


@pytest.mark.slow
def test_a_sweep_gets_a_few_figures_named_after_what_it_varies(decays, tmp_path):
    drawn = {Path(x).stem for x in tempdiv.plot(decays, tmp_path) if x.suffix == ".png"}
    by_setting = {f"runs_{x}_by_M_weight_decay" for x in ["share", "ood_loss", "id_loss"]}
    assert drawn == by_setting | {
        "runs_share_by_step_weight_decay_M",
        "runs_threshold_by_weight_decay",
    }
