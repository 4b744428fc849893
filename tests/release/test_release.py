"""What each release stored, which every later one must honour."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from release import store, store_d7132bd, store_dfbc01f, store_fbcd5b4

import tempdiv
from tempdiv.store.folder import RunFolder
from tempdiv.sweeps.folder import located

FIXTURES = Path(__file__).parent.parent / "fixtures"
STORES = {
    "4071c0a": store,
    "d7132bd": store_d7132bd,
    "dfbc01f": store_dfbc01f,
    "fbcd5b4": store_fbcd5b4,
}
FOLDERS = {name: FIXTURES / f"release-{name}" for name in STORES} | {
    "4071c0a": FIXTURES / "release"
}
RUNS = {name: list(x.RUNS) for name, x in STORES.items()} | {"4071c0a": [*store.RUNS, "parts"]}
EVERY_RUN = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release, names in RUNS.items() for name in names]
)


@pytest.fixture
def release():
    """The first, for the tests that name no other."""
    return "4071c0a"


@pytest.fixture(autouse=True)
def in_a_copy(release, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(FOLDERS[release], tmp_path, dirs_exist_ok=True))


def pinned(name):
    return json.loads(Path(f"{name}.json").read_text())


def recipe(name):
    return next(STORES[release] for release in RUNS if name in RUNS[release]).recipe(name)


def last_row(folder):
    return json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])


def load(name, stage):
    like = recipe(name)  # This loads the run's plugin, too.
    return tempdiv.load(f"{name}/{stage}", like=like if name == "parts" else None)


@pytest.mark.parametrize("release", ["4071c0a", "d7132bd"])
@pytest.mark.slow
def test_the_studies_find_their_folders():
    for study, folders in pinned("folders").items():
        name, scale = study.split()
        if name == "window":  # It is no longer shipped.
            continue
        if study in ("tails small", "tails-tasks small"):  # These now clip their gradients.
            folders = [f"{folder}_clip-norm-1.0" for folder in folders]
        for folder in folders:
            Path(name, scale, folder).mkdir(parents=True)
        sweep = located(tempdiv.read_sweep(name, scale), Path(name, scale))
        assert set(folders) <= {run.partition("/")[0] for run in sweep.runs}


@EVERY_RUN
def test_a_finished_run_opens_and_is_recognised(release, name):
    (outcome,) = tempdiv.run(recipe(name), f"{name}/finished")
    assert (outcome.trained, outcome.status.state) == (False, "done")
    assert outcome.metrics.items() >= last_row(FOLDERS[release] / name / "finished").items()


@pytest.mark.slow
@EVERY_RUN
def test_a_run_measures_the_same_and_resumes_to_the_same_end(name):
    expected, finished = last_row(f"{name}/finished"), load(name, "finished")
    found = tempdiv.evaluate(finished)
    for metric in (x for x in expected if x.startswith(("id_", "ood_"))):
        assert found[metric] == pytest.approx(expected[metric], rel=1e-3, abs=1e-4), metric

    has_generaliser = f"ood_delta_{finished.experiment.posed.roles.generalising}" in expected
    assert ("ood_skill" in found) == has_generaliser

    assert load(name, "half").step == 10
    (outcome,) = tempdiv.run(recipe(name), f"{name}/half", same_version=name == "parts")
    row = last_row(outcome.folder)
    assert {x: row[x] for x in expected} == pytest.approx(expected, rel=1e-2, abs=1e-3)
    resumed = load(name, "half")
    assert_close(resumed.tasks, finished.tasks, 1e-5)
    assert_close(resumed.state.loss, finished.state.loss, 1e-4)
    assert (outcome.folder / "final.json").exists() == Path(name, "finished/final.json").exists()


@pytest.mark.slow
def test_a_sweep_resumes_only_what_was_left(command):
    assert "2 runs: 1 done, 1 stopped" in command("status", "sweep")[1]
    assert "2 runs: 2 done" in command("sweep", "grid.toml", "--out=sweep")[1]
    launches = [x.read_text().count("\n") for x in Path("sweep").rglob("launches.jsonl")]
    assert sorted(launches) == [1, 2]


@pytest.mark.slow
def test_stored_posteriors_are_drawn_and_measure_the_same(command):
    assert "exact_prior_std_posterior.png" in command("plot", "exact")[1]
    before = pd.read_csv("exact/posteriors/exact.csv")
    assert command("sweep", "exact.toml", "--out=again", "--workers=1")[0] == 0
    after = pd.read_csv("again/posteriors/exact.csv")
    pd.testing.assert_frame_equal(after[before.columns], before, rtol=1e-3)


@pytest.mark.slow
def test_pure_training_gives_the_stored_rows_and_rollouts_under_either_tuning(either_tuning):
    _, history = tempdiv.train(load("resample", "finished").experiment, jax.random.key(0))
    folder = RunFolder("resample/finished")
    for name in ["step", "train_loss", "id_mse", "ood_delta_ridge", "energy_to_tasks"]:
        assert history[name].tolist() == pytest.approx([x[name] for x in folder.rows()], rel=1e-2)
    assert_close(history["pmc_samples"][-1], list(folder.snapshots())[-1]["samples"], 1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["d7132bd"])
def test_kept_checkpoints_open_in_order():
    runs = list(tempdiv.checkpoints("kept/finished"))
    assert [x.step for x in runs] == [0, 5, 20]
    assert_close(runs[-1].model, load("kept", "finished").model, 0)
    assert not np.allclose(runs[0].tasks[:2], runs[-1].tasks[:2])
    np.testing.assert_array_equal(runs[0].tasks[2], runs[-1].tasks[2])


@pytest.mark.parametrize("release", ["d7132bd"])
def test_a_folder_without_skill_is_tabulated_and_says_what_it_lacks(command, caplog):
    assert command("plot", "sweep", "--x=R", "--y=share_threshold", "--out=.")[0] == 0
    assert "8 of the 8 runs have no skill" in caplog.text
    table = pd.read_csv("share_threshold_by_R.csv")
    assert table[["threshold", "skill_threshold"]].isna().all(axis=None)
    assert table["share_threshold"].count()
    assert "8 without skill" in tempdiv.figure("sweep", x="M").get_suptitle()
    for name in ("skill", "threshold"):
        status, _, errors = command("plot", "sweep", "--x=R", f"--y={name}")
        assert (status, "only share and share_threshold" in errors) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["4071c0a", "d7132bd", "dfbc01f"])
def test_a_stored_sweep_gets_its_own_figures(command):
    status, output, _ = command("plot", "sweep")
    assert (status, "grid_resample_summary.csv" in output) == (0, True)


@pytest.mark.parametrize("release", ["d7132bd"])
def test_a_plugins_own_metric_named_skill_is_the_one_that_is_drawn():
    recipe("taken-names")
    line, _level = tempdiv.figure("taken-names/finished", y="skill").axes[0].lines
    assert line.get_ydata().tolist() == [3, 3]


@pytest.mark.parametrize("release", ["dfbc01f"])
def test_a_failed_run_that_was_recorded_as_done_has_diverged(command):
    assert json.loads(Path("failed/status.json").read_text())["state"] == "done"
    assert "1 runs: 1 diverged" in command("status", "failed")[1]
    assert tempdiv.results("failed").get("ood_ridge_share") is None
    assert command("train", "--resume=failed")[0] == 1


@pytest.mark.slow
@pytest.mark.parametrize("release", ["dfbc01f"])
def test_a_restart_removes_the_export_of_an_earlier_release():
    tempdiv.run(recipe("linear"), "linear/finished", force_restart=True)
    assert not Path("linear/finished/ckpt.safetensors").exists()


@pytest.mark.parametrize("release", ["fbcd5b4"])
def test_a_stored_search_is_found_again_with_all_its_runs(figures):
    stored = tempdiv.results("search")
    by_hand = np.minimum(stored["share"], 1 - np.sqrt(1 - stored["skill"])).clip(0)
    assert stored["score"].tolist() == pytest.approx(by_hand.tolist())
    table = tempdiv.threshold(**store_fbcd5b4.SEARCH, max_runs=8, out="search")
    assert (table["runs"].item(), len(tempdiv.results("search"))) == (8, 8)
    assert tempdiv.plot("search")[-1].name == "index.html"
