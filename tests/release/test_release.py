"""What the release 4071c0a stored and exported, which every later one must honour."""

import functools
import json
import shutil
from pathlib import Path

import jax
import pandas as pd
import pytest
import typer.main
from helpers import assert_close
from release.store import RUNS, parameters, recipe

import tempdiv
from tempdiv.cli.main import make_app
from tempdiv.runs.folder import RunFolder

RELEASE = Path(__file__).parent.parent / "fixtures" / "release"
EVERY_RUN = pytest.mark.parametrize("name", [*RUNS, "parts"])


@pytest.fixture(autouse=True)
def in_a_copy(monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True))


def pinned(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def last_row(folder):
    return json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])


def load(name, stage):
    return tempdiv.load(f"{name}/{stage}", like=recipe(name) if name == "parts" else None)


def test_every_name_remains_with_its_arguments_in_their_order():
    for path, before in pinned("names").items():
        now = parameters(functools.reduce(getattr, path.split("."), tempdiv))
        if path == "Config":  # All are keywords.
            now = [x for x in before if x in tempdiv.Config.model_fields]
        if before[-1:] == now[-1:] == ["settings"]:  # New keywords come before `**settings`.
            before = before[:-1]
        assert now[: len(before)] == before, path


def test_every_flag_remains():
    commands = typer.main.get_command(make_app()).commands
    for name, flags in pinned("flags").items():
        assert set(flags) <= {flag for x in commands[name].params for flag in x.opts}


def test_every_column_remains():
    for table, columns in pinned("columns").items():
        assert set(columns) <= set(getattr(tempdiv, table)("sweep"))


def test_the_studies_find_their_folders():
    for study, folders in pinned("folders").items():
        assert set(folders) <= {
            x.partition("/")[0] for x in tempdiv.read_sweep(*study.split()).runs
        }


@EVERY_RUN
def test_a_finished_run_opens_and_is_recognised(name):
    (outcome,) = tempdiv.run(recipe(name), f"{name}/finished")
    assert (outcome.trained, outcome.status.state) == (False, "done")
    assert outcome.metrics.items() >= last_row(RELEASE / name / "finished").items()


@pytest.mark.slow
@EVERY_RUN
def test_a_run_measures_the_same_and_resumes_to_the_same_end(name):
    expected, finished = last_row(f"{name}/finished"), load(name, "finished")
    found = tempdiv.evaluate(finished)
    for metric in (x for x in expected if x.startswith(("id_", "ood_"))):
        assert found[metric] == pytest.approx(expected[metric], rel=1e-3, abs=1e-4), metric

    assert load(name, "half").step == 10
    (outcome,) = tempdiv.run(recipe(name), f"{name}/half")
    assert last_row(outcome.folder) == pytest.approx(expected, rel=1e-2, abs=1e-3)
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
    after = pd.read_csv(tempdiv.measure_posteriors(tempdiv.read_sweep("exact.toml"), "again"))
    pd.testing.assert_frame_equal(after[before.columns], before, rtol=1e-3)


@pytest.mark.slow
def test_pure_training_gives_the_stored_rows_and_rollouts_under_either_tuning(either_tuning):
    _, history = tempdiv.train(load("resample", "finished").experiment, jax.random.key(0))
    folder = RunFolder("resample/finished")
    for name in ["step", "train_loss", "id_mse", "ood_delta_ridge", "energy_to_tasks"]:
        assert history[name].tolist() == pytest.approx([x[name] for x in folder.rows()], rel=1e-2)
    assert_close(history["pmc_samples"][-1], list(folder.snapshots())[-1]["samples"], 1e-2)
