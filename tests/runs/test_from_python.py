"""What notebooks, scripts and schedulers do with tempdiv."""

import json
import os
import pickle
import shutil
import signal
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from helpers import PURE, TINY, assert_close, flags, stop_after, tiny
from synthetic import write_run

import tempdiv
from tempdiv.runs import signals
from tempdiv.store import locks
from tempdiv.store.folder import RunFolder, Status
from tempdiv.sweeps.threshold import of_one

BRIEF = {"num_steps": 4, "pmc_period": None, "pmc_rollouts": None}


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def heard():
    """The signals that reach a handler which the caller had set."""
    numbers = []
    before = signal.signal(signal.SIGUSR2, lambda number, frame: numbers.append(number))
    yield numbers
    signal.signal(signal.SIGUSR2, before)


def test_the_callers_handler_hears_of_a_signal_once_the_run_is_saved(heard):
    def warn(row):
        os.kill(os.getpid(), signal.SIGUSR2)
        assert not heard

    with pytest.raises(tempdiv.Interrupted):
        tempdiv.run(tiny(), "run", on_metrics=warn)
    assert (heard, RunFolder("run").status().state) == ([signal.SIGUSR2], "stopped")


def test_a_signal_during_a_last_save_is_not_dropped(heard):
    with pytest.raises(tempdiv.Interrupted), signals.deferred():
        os.kill(os.getpid(), signal.SIGUSR2)
    assert heard == [signal.SIGUSR2]


def test_a_loaded_run_and_an_interruption_survive_pickle(finished):
    run, stop = tempdiv.load(finished), tempdiv.Interrupted(signal.SIGTERM)
    run_again, stop_again = pickle.loads(pickle.dumps((run, stop)))
    assert_close(run_again.state, run.state, 0)
    assert (run_again.config, stop_again.signal) == (run.config, signal.SIGTERM)


def test_a_tilde_is_the_home_folder_everywhere(finished, monkeypatch, tmp_path, command, figures):
    home = tmp_path / "home"
    shutil.copytree(finished, home / "run")
    np.save(home / "tasks.npy", np.ones((3, 2)))
    monkeypatch.setenv("HOME", str(home))

    assert not tempdiv.run(tiny(), "~/run")[0].trained
    assert len(tempdiv.results("~/run")) == 1
    assert tempdiv.configure(D=2, tasks="~/tasks.npy").num_tasks == 3
    tempdiv.save("~/copy.eqx", tempdiv.load("~/run"))
    tempdiv.export("~/run", "~/weights.safetensors")
    tempdiv.figure("~/run", latex="~/table.tex")
    assert command("plot", "~/run", "--x=step", "--out=~/drawn")[0] == 0
    made = {"copy.eqx", "weights.safetensors", "table.tex", "drawn"}
    assert made <= {path.name for path in home.iterdir()} and not Path("~").exists()


@pytest.mark.parametrize("as_given", [list, tuple, np.array, pd.Series])
def test_an_array_or_a_column_is_a_list(as_given):
    folders = [write_run(Path("runs"), seed / 10, seed=seed).path for seed in range(4)]
    drawn = tempdiv.figure(
        as_given(folders),
        x="M",
        where={"seed": as_given([1, 2, 3])},
        exclude=as_given([str(folders[3])]),
    )
    assert drawn.axes[0].lines[0].get_ydata() == pytest.approx([0.15])
    assert tempdiv.configure(shift=as_given([0, 2])).shift == (0, 2)


def test_one_word_or_path_is_a_list_of_one():
    folders = [write_run(Path("runs"), seed / 10, seed=seed).path for seed in range(2)]
    for exclude, mean in [("flagged", 0.05), (folders[0], 0.1), (str(folders[1]), 0)]:
        line = tempdiv.figure("runs", x="M", exclude=exclude).axes[0].lines[0]
        assert line.get_ydata() == pytest.approx([mean])


def test_a_figure_shows_itself_in_a_notebook():
    assert tempdiv.figure(write_run(Path(), 0.3).path)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16])
def test_tasks_of_any_real_type_are_taken(dtype):
    experiment = tempdiv.experiment(**PURE, tasks=np.eye(3, 2).astype(dtype))
    np.testing.assert_array_equal(experiment.start.tasks, np.eye(3, 2))


def test_a_file_whose_type_is_lost_is_refused_for_that():
    np.save("tasks.npy", np.eye(3, 2).astype(ml_dtypes.bfloat16))
    with pytest.raises(tempdiv.InputError, match=r"dtype \|V2.*float32"):
        tiny(tasks="tasks.npy")


def test_settings_in_json_are_taken_as_those_in_toml_are(command, finished):
    Path("plain.json").write_text(json.dumps(TINY), encoding="utf-8-sig")
    Path("shown.json").write_text(command("show", finished, "--json")[1])
    shutil.copytree(finished, "run")
    for file in ["plain.json", "shown.json"]:
        status, _, errors = command("train", f"--config={file}", "--out=run")
        assert (status, "already finished" in errors) == (0, True)


def test_the_suggested_command_has_the_plugins(command, finished, my_parts):
    shutil.copytree(finished, "a run")
    output = command("train", *flags(), "--out=a run", f"--plugin={my_parts}")[1]
    assert output.endswith(f"Next: tempdiv pmc 'a run/ckpt.eqx' --plugin {my_parts}\n")


def test_a_project_that_has_moved_goes_on_and_is_one_configuration():
    Path("cluster").mkdir()
    np.save("cluster/tasks.npy", np.eye(3, 2))
    tempdiv.run(tiny(**BRIEF, tasks=Path("cluster/tasks.npy").resolve()), "cluster/runs/first")
    with pytest.raises(KeyboardInterrupt):
        config = tiny(**BRIEF, tasks="cluster/tasks.npy", seed=1)
        tempdiv.run(config, "cluster/runs/second", on_progress=stop_after(0))
    Path("cluster").rename("laptop")

    moved = tiny(**BRIEF, tasks="laptop/tasks.npy", seed=1)
    assert tempdiv.run(moved, "laptop/runs/second")[0].status.state == "done"
    assert tempdiv.results("laptop/runs")["tasks"].nunique() == 1
    np.save("other.npy", -np.eye(3, 2))
    with pytest.raises(tempdiv.InputError, match=r"other\.npy"):
        tempdiv.run(tiny(**BRIEF, tasks="other.npy", seed=1), "laptop/runs/second")


def test_finished_seeds_follow_a_checkpoint_that_has_moved(finished):
    shutil.copytree(finished, "cluster")
    tempdiv.run(tiny(**BRIEF, init_from="cluster"), "runs/seed-0")
    Path("cluster").rename("laptop")
    tempdiv.run(tiny(**BRIEF, init_from="laptop"), "runs/seed-0")
    assert tempdiv.results("runs")["continues"].tolist() == ["laptop"]


def test_searches_over_a_setting_at_two_sizes_keep_their_own_files():
    def name(size, over):
        return of_one("small", tempdiv.configure(M=size), over).name

    assert name(8, "M") == name(16, "M")
    assert name(8, "R") != name(16, "R")


def test_a_run_from_parts_goes_on_after_an_edit_of_tempdiv_that_changes_no_part(monkeypatch):
    experiment = tempdiv.experiment(**PURE | BRIEF)
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(experiment, "run", on_progress=stop_after(0))
    monkeypatch.setattr("tempdiv.store.fingerprints._own_code", lambda: "edited")
    assert tempdiv.run(experiment, "run")[0].status.state == "done"


@pytest.fixture
def read_only(monkeypatch):
    """File modes do not bind root, so the answer of `os.access` is made up."""
    access = os.access
    return lambda: monkeypatch.setattr(
        os, "access", lambda x, mode: mode != os.W_OK and access(x, mode)
    )


def test_a_reader_tells_a_killed_run_from_one_that_is_running(read_only):
    folder = write_run(Path(), 0.3)
    folder.write_status(Status("running", 6000))
    with locks.holding(folder.path):
        read_only()
        assert folder.status().state == "running"
    assert folder.status().state == "stopped"


def test_a_reader_gets_a_finished_runs_result_and_a_clear_refusal_to_train(finished, read_only):
    shutil.copytree(finished, "run", ignore=shutil.ignore_patterns(".*"))
    read_only()
    assert tempdiv.run(tiny(), "run")[0].status.state == "done"
    with pytest.raises(tempdiv.InputError, match="Cannot write in run"):
        tempdiv.run(tiny().extended(1300), "run")
    assert not Path("run/.lock").exists()
