"""Differences from controls, on made-up runs."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic import write_run

import tempdiv
from tempdiv.store.folder import Status

SIZES, RATES, SEEDS = [4, 16], [1, 30, 100], range(4)
NOISE = np.random.default_rng(0).normal(0, 0.02, (2, 3, 4))


def share(size, rate, seed):
    """The seeds differ far more than the runs of one seed, so an unpaired interval would not do."""
    return size / 100 + rate / 1000 + seed / 10 + NOISE[SIZES.index(size), RATES.index(rate), seed]


def scipy_interval(size, rate, control=1, seeds=SEEDS, scale=1):
    one, other = ([scale * share(size, x, seed) for seed in seeds] for x in (rate, control))
    return list(stats.ttest_rel(one, other).confidence_interval())


def write_grid(root):
    return {
        (size, rate, seed): write_run(root, share(size, rate, seed), M=size, R=rate, seed=seed)
        for size, rate, seed in itertools.product(SIZES, RATES, SEEDS)
    }


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    write_grid(root := tmp_path_factory.mktemp("grid"))
    return root


@pytest.fixture
def plotted(command, figures):
    def table(*words):
        status, output, errors = command("plot", *words, "--out=figures")
        assert status == 0, errors
        return pd.read_csv(next(x for x in output.split() if x.endswith(".csv")))

    return table


@pytest.mark.parametrize("control", ["R=1", "gamma=0", "drift=stationary", "nonstat=none"])
def test_the_intervals_are_scipys(grid, plotted, control):
    table = plotted(grid, f"--versus={control}")
    assert table["series"].tolist() == ["R = 30", "R = 30", "R = 100", "R = 100"]
    expected = [scipy_interval(size, rate) for rate in (30, 100) for size in SIZES]
    np.testing.assert_allclose(table[["low", "high"]], expected, 1e-4)
    np.testing.assert_allclose(table["difference"], np.mean(expected, axis=1), 1e-4)
    np.testing.assert_allclose(table["score"] - table["control"], table["difference"], 1e-3)
    assert set(table["pairs"]) == {4}


def test_the_figure_draws_those_intervals_about_zero(grid):
    (ax,) = tempdiv.figure(grid, versus={"R": 100}, where={"R": [30, 100]}).axes
    (bars,) = ax.containers
    ends = [segment[:, 1] for segment in bars.lines[2][0].get_segments()]
    np.testing.assert_allclose(ends, [scipy_interval(size, 30, 100) for size in SIZES])
    assert list(ax.lines[-1].get_ydata()) == [0, 0]
    assert ax.get_ylabel() == "difference in score from R = 100"
    assert ax.figure.legends[0].get_texts()[0].get_text() == "R = 30"


def test_over_the_steps_each_step_is_paired(grid, plotted):
    table = plotted(grid, "--versus=R=1", "--x=step", "--y=share", "--where=M=4", "--where=R=1,30")
    expected = [scipy_interval(4, 30, scale=scale) for scale in (0.5, 1)]
    np.testing.assert_allclose(table[["low", "high"]], expected, 1e-4)


def test_a_heat_map_colours_the_differences(grid):
    figure = tempdiv.figure(grid, versus="R=1", heat="skill", y="R")
    cells = figure.axes[0].collections[0]
    expected = [[np.mean(scipy_interval(size, rate)) for size in SIZES] for rate in (30, 100)]
    np.testing.assert_allclose(cells.get_array(), expected)
    assert cells.norm(0) == 0.5


def test_the_table_is_printed_and_typeset_and_python_writes_the_same(grid, command, figures):
    low, high = scipy_interval(16, 100)
    output = command("plot", grid, "--versus=R=1", "--latex", "--out=a")[1]
    assert f"{low:.4f}   {high:.4f}" in output.splitlines()[-1]
    assert (
        rf"${(low + high) / 2:.2f} \pm {(high - low) / 2:.2f}$"
        in next(Path("a").glob("*.tex")).read_text()
    )
    table = tempdiv.plot(grid, "b", versus={"R": 1})[-1]
    assert table.read_text() == Path("a", table.name).read_text()


def test_a_pair_with_a_run_that_diverged_is_counted_as_lost(tmp_path, plotted, figures, caplog):
    folders = write_grid(tmp_path / "runs")
    folders[4, 1, 1].write_status(Status("diverged", 6000))
    for axes in [["--x=M"], ["--x=step", "--col=M"]]:
        table = plotted("runs", "--versus=R=1", *axes).query("task_diversity == 4").iloc[-1]
        assert (table["pairs"], table["lost"]) == (3, 1)
        expected = scipy_interval(4, 100, seeds=[0, 2, 3])
        assert table[["low", "high"]].tolist() == pytest.approx(expected, rel=1e-4)
    assert "1 of the 24 runs diverged or failed, such as small_M4_resample_R1/seed-1" in caplog.text


def test_a_run_whose_control_is_missing_is_left_out_and_counted(tmp_path, plotted, figures, caplog):
    shutil.rmtree(write_grid(tmp_path / "runs")[4, 1, 1].path)
    table = plotted("runs", "--versus=R=1").query("task_diversity == 4").iloc[-1]
    assert (table["pairs"], table["lost"]) == (3, 0)
    assert "2 of the 16 runs to compare cannot be paired" in caplog.text
    assert all("2 with no pair" in figure.get_suptitle() for figure in figures.values())


def test_seeds_that_no_control_has_cannot_be_paired(tmp_path):
    write_run(tmp_path, 0.2, seed=0)
    write_run(tmp_path, 0.4, R=100, seed=1)
    with pytest.raises(tempdiv.InputError, match=r"No run can be paired.*with seed 1"):
        tempdiv.figure(tmp_path, versus="R=1")


def test_one_pair_has_a_difference_and_no_interval(grid, plotted, figures):
    table = plotted(grid, "--versus=R=1", "--where=seed=2")
    assert table["difference"].count() == 4 and table[["low", "high"]].isna().all(axis=None)
    (figure,) = figures.values()
    assert not figure.legends[0].get_title().get_text()


@pytest.mark.parametrize(
    ("control", "other", "versus", "refusal"),
    [
        ({}, {"optimiser": "adamw", "weight_decay": 1}, "optimiser=adam", None),
        ({}, {"prior": "student-t", "nu": 3}, "prior=gaussian", None),
        ({}, {"R": 100, "moving_tasks": 2}, "R=1", None),
        ({"R": 100}, {"gamma": 0.1}, "drift=R=100", None),
        ({"R": 100}, {"gamma": 0.1}, "R=100", "in nonstat, mala_step_size too"),
        ({"R": 100}, {"R": 30, "nonstat": "equispaced"}, "R=100", "in nonstat too"),
        ({"R": 100}, {"R": 30, "moving_tasks": 2}, "R=100", "in moving_tasks too"),
        ({}, {"R": 100, "learning_rate": 0.1}, "R=1", "in learning_rate too"),
    ],
    ids=str,
)
def test_a_control_differs_only_in_what_comes_with_its_setting(
    tmp_path, plotted, command, control, other, versus, refusal
):
    write_run(tmp_path / "runs", 0.2, **control)
    write_run(tmp_path / "runs", 0.3, **other)
    if refusal:
        assert refusal in command("plot", "runs", f"--versus={versus}")[2]
    else:
        assert plotted("runs", f"--versus={versus}")["difference"].tolist() == [0.1]


def test_of_two_controls_neither_is_picked(tmp_path):
    for settings in [{}, {"R": 30}, {"R": 100}]:
        write_run(tmp_path, 0.2, **settings)
    with pytest.raises(tempdiv.InputError, match=r"several controls.*differ in num_resamples"):
        tempdiv.figure(tmp_path, versus="nonstat=resample")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"versus": "R=1", "y": "threshold"}, "a threshold is found from all the seeds"),
        ({"versus": "R=1", "x": "ood_loss"}, "needs a measured number as --y"),
        ({"versus": "R=1", "y": "M", "x": "R"}, "needs a measured number as --y"),
        ({"versus": "R=7"}, "R = 7, which none of these runs has: give 1, 30 or 100"),
        ({"versus": "R=1,30"}, "the one setting and value"),
        ({"versus": ["R=1", "M=4"]}, "the one setting and value"),
        ({"versus": "R"}, "give NAME=VALUE"),
        ({"versus": "skill=1"}, "no setting of these runs"),
        ({"versus": "seed=0"}, "pairs the runs by their seeds"),
        ({"versus": "R=1", "where": "R=1"}, "Every run is a control"),
    ],
    ids=str,
)
def test_what_has_no_paired_difference_is_refused(grid, asked, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.figure(grid, **asked)
