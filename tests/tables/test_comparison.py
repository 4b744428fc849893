import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.text import Text
from synthetic import write_rows, write_run

import tempdiv
from tempdiv.analysis import Readout
from tempdiv.studies.families import by_drift
from tempdiv.studies.transition.figures import threshold_figure
from tempdiv.tables.reading import read


@pytest.fixture(scope="module")
def decays(tmp_path_factory):
    """The share is ½ at M = 8 without decay, and at M = 4 with it, ± 0.01 by seed."""
    root = tmp_path_factory.mktemp("decays")
    for m, decay, seed in itertools.product([2, 4, 8, 16], [0, 1], [0, 1]):
        share = 0.2 * np.log2(m) - 0.1 + 0.2 * decay + 0.02 * seed - 0.01
        write_run(root, share, M=m, optimiser="adamw", weight_decay=decay, seed=seed)
    return root


def lines(ax):
    *series, _level = ax.lines
    return {x.get_label(): x.get_xydata() for x in series if not x.get_label().startswith("_")}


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
    assert table["threshold"].tolist() == pytest.approx([8, 4], rel=1e-3)
    assert ((table["low"] < table["threshold"]) & (table["threshold"] < table["high"])).all()


def test_several_folders_share_a_figure_and_a_stationary_run_has_its_place(tmp_path):
    cells = {
        "a": ({}, 0.2),
        "b": ({"R": 100}, 0.8),
        "c": ({"gamma": 0.01}, 0.6),
        "d": ({"R": 30}, 0.4),
    }
    for name, (drift, share) in cells.items():
        write_run(tmp_path / name, share, **drift)
    found = lines(tempdiv.figure(*(tmp_path / x for x in "cbada")).axes[0])
    assert list(found) == ["stationary", "R = 30", "R = 100", "γ = 0.01"]
    np.testing.assert_allclose(found["R = 100"], [[6000, 0.4], [12_000, 0.8]])
    line, _level = tempdiv.figure(*(tmp_path / x for x in "abd"), x="R", y="share").axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[1, 0.2], [30, 0.4], [100, 0.8]])


def test_a_line_never_joins_runs_that_differ_in_more_than_its_axis(tmp_path):
    for size, sets in [(2, None), (4, 100), (8, None), (16, 100)]:
        write_run(tmp_path, 0.5, M=size, R=sets)
    found = lines(tempdiv.figure(tmp_path, x="M").axes[0])
    assert {k: x[:, 0].tolist() for k, x in found.items()} == {
        "stationary": [2, 8],
        "R = 100": [4, 16],
    }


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
def test_a_sweep_gets_a_few_figures_named_after_what_it_varies(decays, tmp_path, figures):
    drawn = {Path(x).stem for x in tempdiv.plot(decays, tmp_path) if x.suffix == ".png"}
    measures = ["score", "skill", "share", "ood_loss", "id_loss"]
    assert drawn == {f"runs_{x}_by_M_weight_decay" for x in measures} | {
        "answer",
        "runs_score_by_step_weight_decay_M",
        "runs_share_threshold_by_weight_decay",
        "runs_skill_threshold_by_weight_decay",
        "runs_threshold_by_weight_decay",
    }


@pytest.fixture(scope="module")
def doubtful(tmp_path_factory):
    """One run at M = 2 is like neither reference, and all at M = 4 and 8 are between the two."""
    root = tmp_path_factory.mktemp("doubtful")
    cells = {2: (0.4, 0.1), 4: (0.6, 0.3), 8: (0.7, 0.65), 16: (0.8, 0.85)}
    for (size, (share, skill)), seed in itertools.product(cells.items(), range(3)):
        off_line = 9 if (size, seed) == (2, 0) else 0
        write_run(root, share + (seed - 1) / 100, off_line, skill, M=size, seed=seed)
    return root


def marks(figure):
    found = {x.get_label(): x.get_offsets().tolist() for x in figure.axes[0].collections}
    return [found.get(f"a run {x}", []) for x in ("between the references", "like neither")]


def test_doubtful_runs_count_towards_every_threshold(doubtful, command):
    table = tempdiv.results(doubtful)
    assert table["reading"].value_counts().to_dict() == {
        "between": 6,
        "ridge": 3,
        "dmmse": 2,
        "neither": 1,
    }
    assert table["converged"].all()
    assert command("plot", doubtful, "--y=skill_threshold", "--out=.")[0] == 0
    (row,) = pd.read_csv("skill_threshold_by_drift.csv").to_dict("records")
    assert row["share_threshold"] == pytest.approx(2 * 2**0.5, 0.06)
    assert [row["threshold"], row["skill_threshold"]] == pytest.approx([8 * 2**0.5] * 2, 0.08)
    line, _level = tempdiv.figure(doubtful, x="M", y="skill").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), [0.1, 0.3, 0.65, 0.85])


@pytest.mark.parametrize(
    "axes", [{"x": "M"}, {"x": "M", "y": "share"}, {"hue": "M"}, {"x": "share", "y": "ood_loss"}]
)
def test_every_figure_of_the_share_marks_the_doubtful_runs(doubtful, axes):
    figure = tempdiv.figure(doubtful, **axes)
    labels = [x.get_label() for x in figure.axes[0].collections for _ in x.get_offsets()]
    assert labels.count("a run between the references") == 6
    assert labels.count("a run like neither") == 1


def test_a_mark_stands_at_its_own_run(doubtful):
    ((kind, _, family),) = by_drift(read([doubtful]))
    for figure in tempdiv.figure(doubtful, x="M"), threshold_figure(family, kind):
        between, neither = marks(figure)
        np.testing.assert_allclose(neither, [[2, 1 - 0.9**0.5]])
        np.testing.assert_allclose(np.mean(between, axis=0), [6, 1 - (0.7**0.5 + 0.35**0.5) / 2])


def test_the_default_is_the_score_or_for_an_earlier_release_the_share(tmp_path, figures):
    folder = write_run(tmp_path, 0.2, skill=0.19)
    tempdiv.plot(tmp_path)
    for figure in tempdiv.figure(tmp_path), figures["score"]:
        assert [x.get_ydata()[-1] for x in figure.axes[0].lines] == pytest.approx([0.1, 0.5])
    rows = [{k: x for k, x in row.items() if "skill" not in k} for row in folder.rows()]
    write_rows(folder.metrics, rows)
    assert [x.get_ydata()[-1] for x in tempdiv.figure(tmp_path).axes[0].lines] == [0.2, 0.5]


def test_each_axis_of_the_share_or_the_skill_has_its_level(decays):
    across, upright = tempdiv.figure(decays, x="ood_ridge_share", y="ood_skill").axes[0].lines
    assert (across.get_ydata()[0], upright.get_xdata()[0]) == (0.75, 0.5)


def test_a_mark_has_the_colour_of_its_series(tmp_path):
    for size, sets in itertools.product([2, 4], [None, 100]):
        write_run(tmp_path, 0.6, 9 if sets else 0, 0.3, M=size, R=sets)
    ((kind, _, family),) = by_drift(read([tmp_path]))
    for figure in tempdiv.figure(tmp_path, x="M"), threshold_figure(family, kind):
        ax = figure.axes[0]
        marked = [x for x in ax.collections if x.get_label().startswith("a run")]
        colours = [tuple(x.get_edgecolor()[0]) for x in marked]
        assert colours == [to_rgba(line.get_color()) for line in ax.lines[:2]]


def test_a_legend_reads_in_order_whichever_panel_has_a_series(tmp_path):
    rates = [10, 30, 100, 300, 1000, 3000, 10_000]
    for size, sets in [(2, 10_000), *((4, sets) for sets in [None, *rates])]:
        write_run(tmp_path, 0.2, M=size, R=sets)
    figure = tempdiv.figure(tmp_path, col="M")
    figure.draw_without_rendering()
    boxes = {x.get_text(): x.get_window_extent() for x in figure.legends[0].get_texts()}
    read_out = sorted(boxes, key=lambda text: (-round(boxes[text].y1), boxes[text].x0))
    assert read_out == ["stationary", *(f"R = {x}" for x in rates), "score = 0.5"]


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 2])
def test_only_several_seeds_are_captioned_as_a_mean(tmp_path, figures, seeds):
    for size, seed in itertools.product([2, 4], range(seeds)):
        write_run(tmp_path, size / 6 + seed / 100, M=size, seed=seed)
    tempdiv.plot(tmp_path)
    shown = [figures[f"runs_stationary_{x}"] for x in ("skill", "transition", "threshold")]
    for figure in [*shown, tempdiv.figure(tmp_path, y="threshold")]:
        words = " ".join(x.get_text() for x in figure.findobj(Text))
        assert ("mean" in words or "95%" in words) == (seeds > 1)


def test_the_implicit_prior_is_drawn_beside_the_true_one():
    samples, draws = np.random.default_rng(0).normal([[[0]], [[5]]], 1, (2, 400, 2))
    readout = Readout(samples, samples[:3], np.ones(3) / 3, {}, draws=draws)
    ax = tempdiv.plots.readout_figure(readout).axes[0]
    means = {x.get_label(): x.get_offsets().mean() for x in ax.collections}
    assert means["the true prior"] == pytest.approx(5, abs=0.2)
    assert means["the model's samples"] == pytest.approx(0, abs=0.2)
