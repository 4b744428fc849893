"""A dry run gives the real run's verdict, and a failure is put down to its own cause."""

import shutil

import numpy as np
import pytest
from helpers import TINY, flags, tiny, toml

import tempdiv
from tempdiv.store.folder import RunFolder


@pytest.fixture
def refusals(finished, tmp_path):
    """By name, flags of `train` that are refused only once the run is about to start."""
    shutil.copytree(finished, tmp_path / "damaged")
    (tmp_path / "damaged/ckpt.eqx").write_bytes((finished / "ckpt.eqx").read_bytes()[:-9])
    np.save(tmp_path / "tasks.npy", np.ones((3, 4)))
    (tmp_path / "file").touch()
    return {
        "another model": ["--init-from", finished, "--K=32"],
        "tasks that are no urns": ["--preset=small-urn", "--tasks=tasks.npy"],
        "a damaged checkpoint": [*flags(), "--out=damaged"],
        "a file for a folder": [*flags(), "--out=file/run"],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    ["another model", "tasks that are no urns", "a damaged checkpoint", "a file for a folder"],
)
def test_a_dry_run_refuses_what_the_real_one_does(command, refusals, case):
    dry, real = (command("train", *refusals[case], *more) for more in [["--dry-run"], []])
    assert dry[:2] == real[:2] == (2, "")
    assert dry[2].splitlines()[-1][:30] == real[2].splitlines()[-1][:30]


@pytest.mark.slow
def test_a_sweeps_dry_run_refuses_a_cell_that_could_not_start(command, finished, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(init_from=str(finished)) + "[grid]\nK = [6, 32]")
    status, _, errors = command("sweep", "grid.toml", "--dry-run")
    assert (status, "--num-examples (--K) is 32" in errors) == (2, True)
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_for_slurm_needs_what_submitting_does(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "grid.toml").write_text(toml(**TINY))
    status, _, errors = command("sweep", "grid.toml", "--slurm", "--dry-run")
    assert (status, "needs sbatch" in errors) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "settings", "culprits"),
    [
        ("training.snapshot", {}, ["--pmc-rollouts"]),
        ("runs.reports.validate", {"validation_size": 8}, ["--validation-size"]),
        ("analysis.memory.fit_memory", {"memory_size": 8}, ["--memory-size", "--task-diversity"]),
        ("runs.stretches.advance_seeds", {}, ["--task-diversity", "--task-dim", "--num-blocks"]),
    ],
)
def test_running_out_of_memory_names_the_setting_that_used_it(
    monkeypatch, tmp_path, where, settings, culprits
):
    def exhaust(*arguments):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 TB")

    monkeypatch.setattr(f"tempdiv.{where}", exhaust)
    with pytest.raises(tempdiv.InputError, match="ran out of memory") as caught:
        tempdiv.run(tiny(**settings), tmp_path)
    assert [x for x in culprits if x not in str(caught.value)] == []


def test_a_run_that_cannot_fit_names_the_size_of_its_tasks(tmp_path):
    config = tempdiv.configure("small-markov", V=256, M=2**20)
    with pytest.raises(tempdiv.InputError, match="Reduce --task-diversity or --vocab-size"):
        tempdiv.run(config, tmp_path)


@pytest.mark.slow
def test_a_callback_that_fails_in_a_sweep_is_not_taken_for_a_signal(tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 10**6}))
    sweep = tempdiv.read_sweep(tmp_path / "grid.toml")
    with pytest.raises(KeyError):
        tempdiv.run_sweep(sweep, tmp_path, on_metrics=lambda row: row["absent"])
    message = RunFolder(tmp_path / next(iter(sweep.runs))).status().message
    assert "KeyError: 'absent'" in message and "SIG" not in message


BROKEN = """
from tempdiv.config import OptimiserSpec

class Broken(OptimiserSpec):
    name = "broken"
    def build(self, config, rate):
        return 1 / 0
"""


@pytest.mark.slow
def test_a_plugin_that_fails_in_a_dry_run_is_not_taken_for_too_large(command, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    (tmp_path / "grid.toml").write_text(toml(**TINY, optimiser="broken"))
    errors = command("sweep", "grid.toml", "--plugin=broken.py", "--dry-run")[2]
    assert errors == "Error: ZeroDivisionError: division by zero\n"


@pytest.mark.slow
def test_a_tracker_gets_the_rows_of_each_run_of_a_sweep(tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 70}, seeds=2))
    sweep, rows = tempdiv.read_sweep(tmp_path / "grid.toml"), []
    tempdiv.run_sweep(sweep, tmp_path / "runs", workers=1, on_metrics=rows.append)
    last_rows = [(x["run"], x["seed"]) for x in rows if x["step"] == 70]
    assert last_rows == list(zip(sweep.runs, [0, 1], strict=True))


def test_running_out_of_memory_names_the_test_conditions_that_were_asked_for(
    command, finished, monkeypatch
):
    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr("tempdiv.instruments.running.measure_one", exhaust)
    assert "Reduce --length or --eval-batch-size." in command("eval", finished, "--length=4")[2]
    assert "Reduce --eval-batch-size." in command("eval", finished)[2]


@pytest.mark.parametrize("text", ["", "# M = 8\n"])
def test_a_file_without_settings_is_refused(command, tmp_path, text):
    (tmp_path / "run.toml").write_text(text)
    status, _, errors = command("train", "--config=run.toml", "--dry-run")
    assert (status, "run.toml is empty" in errors) == (2, True)
