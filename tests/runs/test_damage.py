"""Folders that were cut, emptied or moved."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TINY, assert_same_run, flags, tiny, toml

import tempdiv
from tempdiv.store.folder import RunFolder
from tempdiv.sweeps.folder import register, unfinished

pytestmark = pytest.mark.usefixtures("figures")


@pytest.fixture
def sweep(finished, tmp_path):
    """A finished sweep of one run, in runs/grid."""
    (tmp_path / "grid.toml").write_text(toml(**TINY))
    found = tempdiv.read_sweep(tmp_path / "grid.toml")
    register(found, tmp_path / "runs/grid")
    shutil.copytree(finished, tmp_path / "runs/grid" / next(iter(found.runs)))
    return found


@pytest.mark.parametrize("kept", [slice(0), slice(-1), slice(-3), slice(1, None), None])
def test_lost_rows_are_reported_and_the_last_is_measured_again(finished, tmp_path, caplog, kept):
    path = shutil.copytree(finished, tmp_path / "run") / "metrics.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[kept]) + '{"step": 12') if kept else path.unlink()
    (row,) = tempdiv.results(tmp_path).to_dict("records")
    assert (row["state"], "id_mse" in row) == ("damaged", False)

    caplog.clear()
    tempdiv.run(tiny(), path.parent)
    assert "has lost rows" in caplog.text
    assert tempdiv.results(tmp_path)["id_mse"][0] == json.loads(lines[-1])["id_mse"]


@pytest.mark.parametrize("content", ["", "[1]\n", '{"state": "do\n'])
@pytest.mark.parametrize("name", ["status.json", "config.json", "final.json", "metrics.jsonl"])
def test_a_damaged_run_is_reported_and_blocks_no_other(command, finished, name, content, caplog):
    for run in ["good", "bad"]:
        shutil.copytree(finished, f"runs/{run}")
    Path("runs/bad", name).write_text(content)
    status, output, _ = command("status", "runs")
    assert (status, f"runs/bad/{name}" in output) == (0, True)
    assert "2 runs: 1 done, 1 damaged" in output
    assert list(tempdiv.results("runs").dropna(subset="id_mse")["run"]) == ["good"]
    assert "bad is damaged" in caplog.text
    if not content:
        assert command("plot", "runs")[0] == 0


@pytest.mark.parametrize("name", ["status.json", "config.json", "ckpt.eqx", "launches.jsonl"])
@pytest.mark.slow
def test_a_restart_discards_a_damaged_run(command, finished, tmp_path, name):
    folder = shutil.copytree(finished, tmp_path / "run")
    (folder / name).write_text("?\n")
    assert command("train", *flags(), "--out=run", "--force-restart")[0] == 0
    assert_same_run(folder, finished)


def test_a_sweep_takes_up_a_damaged_run_and_its_status_is_restored(sweep, tmp_path):
    root, (name,) = tmp_path / "runs/grid", sweep.runs
    assert not unfinished(sweep, root)
    (root / name / "status.json").write_text("")
    (outcome,) = tempdiv.run(unfinished(sweep, root)[name], root / name)
    assert (outcome.trained, RunFolder(root / name).status().state) == (False, "done")


def test_a_finished_run_does_not_pass_for_one_that_measures_otherwise(sweep, tmp_path, caplog):
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"pmc_rollouts": 9, "eval_period": 9}))
    edited = tempdiv.read_sweep(tmp_path / "grid.toml")
    assert unfinished(edited, tmp_path / "runs/grid").keys() == sweep.runs.keys()
    register(edited, tmp_path / "runs/grid")
    assert "has finished with another eval_period" in caplog.text


def test_runs_are_found_at_any_depth_each_once_and_without_their_launches(command, sweep, finished):
    deep = shutil.copytree(finished, Path("runs/a/b/c/d"))
    (deep / "launches.jsonl").unlink()
    Path("runs/a/loop").symlink_to("..")
    assert "2 runs: 2 done" in command("status", "runs")[1]
    assert set(tempdiv.results("runs")["run"]) == {"a/b/c/d", f"grid/{next(iter(sweep.runs))}"}
    assert command("plot", deep)[0] == 0


def test_a_run_that_diverged_at_once_is_not_told_to_wait(command):
    assert command("train", *flags(learning_rate=1e30), "--out=run")[0] == 1
    assert command("plot", "run")[2].endswith("Try a lower --learning-rate.\n")


@pytest.mark.slow
def test_a_run_that_ends_with_a_huge_error_has_diverged(command):
    # A mixture's loss may turn NaN instead, depending on rounding. A squared error stays finite.
    point = {"head_type": "point", "num_components": None, "pmc_period": None, "pmc_rollouts": None}
    for _ in range(2):  # The second time finds it as the first left it.
        words = flags(learning_rate=1000, num_steps=10, **point)
        status, output, errors = command("train", *words, "--out=run")
        assert (status, output) == (1, "")
        assert "diverged: training failed" in errors and "Try a lower --learning-rate" in errors
    assert RunFolder("run").rows()[-1]["id_mse"] > 1e4
    assert "1 diverged" in command("status", "run")[1]


def test_each_final_measurement_is_saved_as_it_ends(finished, tmp_path, monkeypatch):
    """So a job that is shorter than all of them together still gets somewhere."""
    folder, config, measured = shutil.copytree(finished, tmp_path / "run"), tiny(shift="0,1,2"), []

    def one_each_time(subject, trial):
        measured.append(float(trial.value))
        if len(measured) in (2, 4):
            raise KeyboardInterrupt
        return {"mse_last": float(trial.value)}

    monkeypatch.setattr("tempdiv.instruments.trials.errors_in", one_each_time)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            tempdiv.run(config, folder)
    (outcome,) = tempdiv.run(config, folder)
    assert measured == [0, 1, 1, 2, 2]
    assert [x["mse_last"] for x in outcome.metrics["shifts"]] == [0, 1, 2]
