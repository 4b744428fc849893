"""A mean is over independent seeds of one thing, and each run stands where it belongs."""

import dataclasses
import itertools
import shutil

import numpy as np
import optax
import pandas as pd
import pytest
from helpers import PURE
from synthetic import stationary_share, write_rows, write_run

import tempdiv
from tempdiv.store import files
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.record import Parts


@pytest.fixture
def sweep(tmp_path):
    for size, sets, seed in itertools.product([4, 16, 64], [None, 31], range(3)):
        share = stationary_share(size * (2 if sets else 1)) + 0.02 * (seed - 1)
        write_run(tmp_path / "runs/first", share, M=size, R=sets, seed=seed)
    return tmp_path / "runs"


def plotted(command, *words):
    """The figure's table, which is of the share unless the `words` name another --y."""
    status, output, errors = command("plot", "--y=share", *words, "--out=figures")
    assert status == 0, errors
    return pd.read_csv(output.splitlines()[2])


@pytest.mark.parametrize("axes", [["--y=threshold"], ["--x=M"], ["--hue=M"]])
@pytest.mark.slow
def test_a_copy_of_a_sweep_changes_no_mean_and_no_interval(sweep, command, caplog, axes):
    before = plotted(command, sweep, *axes)
    shutil.copytree(sweep / "first", sweep / "second")
    for folders in [[sweep], [sweep / "first", sweep / "second"]]:
        caplog.clear()
        pd.testing.assert_frame_equal(plotted(command, *folders, *axes), before)
        assert caplog.text.count("18 of the 36 runs repeat a seed") == 1


def test_a_copy_changes_no_forecast_and_keeps_its_row(sweep):
    before = tempdiv.forecast(sweep, M=8, R=20).share_interval
    shutil.copytree(sweep / "first", sweep / "second")
    assert tempdiv.forecast(sweep, M=8, R=20).share_interval == before
    copies = tempdiv.results(sweep).dropna(subset="same_seed_as")
    assert len(copies) == 18
    assert list(copies["same_seed_as"]) == [x.replace("second", "first") for x in copies["run"]]
    assert "18 repeating a seed" in tempdiv.figure(sweep, x="M").get_suptitle()


@pytest.mark.slow
def test_a_copy_changes_none_of_a_sweeps_own_tables(sweep, tmp_path):
    def tables():
        written = tempdiv.plot(sweep, tmp_path / "figures")
        own = [x for x in written if x.name.endswith(("summary.csv", "threshold.csv"))]
        return [x.read_text() for x in own]

    before = tables()
    shutil.copytree(sweep / "first", sweep / "second")
    assert len(before) == 2 and tables() == before


def test_one_run_written_in_three_ways_is_one_seed(tmp_path, command):
    for share, settings in [(0.2, {}), (0.2, {"R": 1}), (0.2, {"gamma": 0})]:
        write_run(tmp_path, share, **settings)
    write_run(tmp_path, 0.4, R=1, seed=1)
    (point,) = plotted(command, tmp_path, "--x=M").to_dict("records")
    assert (point["seeds"], point["share"]) == (2, pytest.approx(0.3))


def test_the_copy_counts_if_the_original_is_excluded_or_unfinished(tmp_path, command):
    first, _ = (write_run(tmp_path / name, share) for name, share in [("a", 0.2), ("b", 0.3)])
    assert plotted(command, tmp_path, "--x=M", "--exclude=a")["share"].tolist() == [0.3]
    first.write_status(Status("stopped", 6000))
    assert plotted(command, tmp_path, "--x=M")["share"].tolist() == [0.3]


def test_the_copy_of_a_flagged_run_is_flagged_too(tmp_path, command):
    for seed in range(4):
        folder = write_run(tmp_path / "runs/a", 0.3 if seed else 0.9, seed=seed)
        rows = [folder.rows()[-1] | {"step": 1000 * x} for x in range(1, 13)]
        rows[9]["id_mse"] *= 1 if seed else 5
        write_rows(folder.metrics, rows)
    shutil.copytree("runs/a", "runs/b")
    (point,) = plotted(command, "runs", "--x=M", "--exclude=flagged").to_dict("records")
    assert (point["seeds"], point["share"]) == (3, pytest.approx(0.3))


def test_of_two_repeats_the_one_that_measured_more_counts(tmp_path, command):
    old = write_run(tmp_path / "a", 0.2)
    rows = [{k: x for k, x in row.items() if "skill" not in k} for row in old.rows()]
    write_rows(old.metrics, rows)
    write_run(tmp_path / "b", 0.2)
    assert plotted(command, tmp_path, "--x=M", "--y=skill")["skill"].tolist() == [0.45]


def test_experiments_that_differ_only_within_optax_are_no_repeats(tmp_path):
    for rate in (1e-3, 1e-2):
        experiment = dataclasses.replace(tempdiv.experiment(**PURE), optimiser=optax.adam(rate))
        folder = RunFolder(tmp_path / f"{rate}/mine")
        folder.write_config(Parts.of(experiment, "mine", {}))
        folder.write_status(Status("stopped"))
    assert tempdiv.results(tmp_path)["same_seed_as"].tolist() == [None, None]


def test_a_run_that_has_lost_its_settings_keeps_a_row_and_spoils_no_other(tmp_path):
    _, lost = (write_run(tmp_path, 0.2, seed=seed) for seed in range(2))
    launch_with(lost, "a")
    (lost.path / "config.json").unlink()
    assert tempdiv.results(tmp_path)["share"].fillna(0).tolist() == [0.2, 0]


def launch_with(folder, digest):
    plugins = {"optimiser mine": {"path": "mine.py", "sha256": digest * 64}}
    files.append_json(folder.launches, {"step": 0, "plugins": plugins})


def test_seeds_of_two_versions_of_a_plugin_share_no_mean_until_declared_the_same(tmp_path, command):
    for seed, digest in enumerate("aa"):
        launch_with(write_run(tmp_path / "runs/old", 0.2, seed=seed), digest)
    assert tempdiv.results("runs")["code_version"].isna().all()

    launch_with(edited := write_run(tmp_path / "runs/new", 0.8, seed=2), "b")
    for folders in [["runs"], ["runs/old", "runs/new"]]:
        parted = plotted(command, *folders, "--x=M").set_index("series")["share"].to_dict()
        assert parted == {"code_version = aaaaaaaa": 0.2, "code_version = bbbbbbbb": 0.8}
        assert plotted(command, *folders, "--x=step")["seeds"].max() == 2

    files.write_json(edited.same_versions, {"same": [["a" * 64, "b" * 64]]})
    assert plotted(command, "runs", "--x=M")["share"].tolist() == [pytest.approx(0.4)]


def test_a_threshold_is_the_crossing_of_the_curve_with_every_seed(tmp_path, command):
    """One poor seed is like neither at M = 8, and all are at M = 4, with high shares."""
    cells = {
        4: [(0.9, 2, 0.19)] * 3,
        8: [(0.6, 0, 0.9), (0.6, 0, 0.9), (0.0, 2, 0.0)],
        16: [(0.7, 0, 0.95)] * 3,
    }
    for size, seeds in cells.items():
        for seed, (share, off_line, skill) in enumerate(seeds):
            write_run(tmp_path / "runs", share, off_line, skill, M=size, R=100, seed=seed)
    assert plotted(command, "runs", "--x=M")["share"].tolist() == pytest.approx([0.9, 0.4, 0.7])
    line, _level = tempdiv.figure("runs", x="M").axes[0].lines
    assert line.get_ydata() == pytest.approx([0.1, 0.4, 0.7])
    (row,) = plotted(command, "runs", "--y=threshold").to_dict("records")
    assert row["threshold"] == pytest.approx(8 * 2 ** (1 / 3), rel=0.02)


def test_the_stationary_threshold_stands_at_the_start_of_the_axis_of_drift(sweep, command):
    table = plotted(command, sweep, "--x=R", "--y=threshold")
    assert table["num_resamples"].tolist() == [1, 31] and table["series"].isna().all()
    assert table["threshold"].tolist() == pytest.approx([16, 8], rel=0.02)


def test_a_failed_seed_enters_no_mean(tmp_path, command):
    for seed in range(2):
        write_run(tmp_path / "runs", 0.3, seed=seed)
    failed = write_run(tmp_path / "runs", 1.0, seed=2)
    write_rows(failed.metrics, [row | {"id_mse": 1e9} for row in failed.rows()])
    assert plotted(command, "runs", "--x=M")["share"].tolist() == [0.3]
    curves = plotted(command, "runs", "--x=step").fillna({"series": ""})
    assert curves.groupby("series")["share"].last().to_dict() == {"": 0.3, "diverged": 1.0}


@pytest.mark.parametrize("name", ["noise_var", "state", "reading", "share", "converged"])
def test_a_metric_with_the_name_of_another_column_keeps_both(tmp_path, name):
    folder = write_run(tmp_path, 0.2)
    before = tempdiv.results(tmp_path)
    write_rows(folder.metrics, [row | {name: 77} for row in folder.rows()])
    after = tempdiv.results(tmp_path)
    pd.testing.assert_frame_equal(after[before.columns], before)
    assert after[f"metric_{name}"].tolist() == [77]
    assert tempdiv.histories(tmp_path)[f"metric_{name}"].tolist() == [77, 77]


def test_a_run_that_drifts_in_phases_is_not_at_the_stationary_runs_place(tmp_path, command):
    write_run(tmp_path, 0.2)
    write_run(tmp_path, 0.5, R=30)
    write_run(tmp_path, 0.8, phase=[{"num_steps": 6000, "R": 10, "M": 16}] * 2)
    write_run(tmp_path, 0.3, R=30, phase=[{"num_steps": 2}, {"num_steps": 2, "nonstat": "none"}])
    write_run(tmp_path, 0.7, R=1, phase=[{"num_steps": 20, "R": 10}, {"num_steps": 20}])
    table = plotted(command, tmp_path, "--x=R").set_index("share")
    assert table["num_resamples"].to_dict() == {
        0.2: "1",
        0.5: "30",
        0.3: "30",
        0.7: "in phases",
        0.8: "in phases",
    }
    assert "2 steps, stationary" in table.loc[0.3, "series"]


def test_a_run_in_phases_stands_at_the_m_that_it_ended_with(tmp_path):
    for first, last in [(4, 16), (8, 16), (8, "inf")]:
        write_run(tmp_path, 0.5, M=first, phase=[{"num_steps": 2}, {"num_steps": 2, "M": last}])
    table = tempdiv.results(tmp_path)
    assert table["task_diversity"].tolist() == [16, 16, float("inf")]
    assert table["phase"].nunique() == 3 and table["same_seed_as"].isna().all()


@pytest.mark.parametrize("flag", ["--x", "--y", "--hue", "--col"])
def test_dollars_in_a_folders_name_are_text_on_every_axis(tmp_path, command, flag):
    write_run(tmp_path / "runs" / r"a$$b $\no$", 0.2)
    other = "--x=share" if flag == "--y" else "--y=share"
    assert command("plot", "runs", f"{flag}=run", other)[0] == 0


def test_a_setting_and_its_float32_twin_are_one_configuration(tmp_path, command):
    for folder, rate in {"a": 0.01, "b": float(np.float32(0.01))}.items():
        for seed in range(2):
            write_run(tmp_path / "runs" / folder, 0.2 + seed / 10, gamma=rate, seed=seed)
    assert plotted(command, "runs", "--x=M")["seeds"].tolist() == [2]
