"""A run goes on only with the versions of its plugins and files that it began with."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, flags, toml

import tempdiv

PLUGIN = """
import optax
from factors import FACTOR
from tempdiv.config import OptimiserSpec

class Mine(OptimiserSpec):
    name = "mine"

    def build(self, config, rate):
        return optax.sgd(lambda t: FACTOR * rate(t))
"""
BRIEF = {"num_steps": 4, "pmc_period": None, "pmc_rollouts": None}
TRAIN = ["train", "--plugin=mine.py", *flags(optimiser="mine", **BRIEF), "--out=run"]


@pytest.fixture(autouse=True)
def plugin(command):
    Path("mine.py").write_text(PLUGIN)
    Path("factors.py").write_text("FACTOR = 1")


def edit(name):
    """As between two commands, each of which imports the plugin anew."""
    Path(name).write_text(Path(name).read_text() + "\n# A comment.")
    del sys.modules["mine"]


@pytest.mark.parametrize("edited", ["mine.py", "factors.py"])
@pytest.mark.slow
def test_an_edit_is_refused_until_it_is_declared_harmless(command, edited):
    assert command(*TRAIN)[0] == 0
    extend = ["train", "--plugin=mine.py", "--resume=run", "--num-steps=8"]
    edit(edited)
    for words in (TRAIN, extend):
        status, output, errors = command(*words)
        assert (status, output) == (2, "")
        assert f"{edited} has changed" in errors and "--same-version" in errors

    assert command(*TRAIN, "--same-version")[0] == 0
    assert command(*extend)[0] == 0
    assert tempdiv.results("run")["code_version"].isna().all()
    edit(edited)
    assert command(*extend)[0] == 2
    assert command(*TRAIN, "--force-restart")[0] == 0


@pytest.mark.slow
def test_a_run_records_the_code_that_was_loaded_and_not_a_later_edit(command):
    tempdiv.load_plugins("mine.py")
    Path("mine.py").write_text(PLUGIN.replace("FACTOR *", "-FACTOR *"))
    assert command(*TRAIN)[0] == 0
    del sys.modules["mine"]
    assert command(*TRAIN)[0] == 2


def test_a_changed_task_file_does_not_get_the_old_files_result(command):
    np.save("tasks.npy", np.ones((3, 2)))
    train = ["train", *flags(tasks="tasks.npy", **BRIEF), "--json"]
    assert json.loads(command(*train)[1])["state"] == "done"
    np.save("tasks.npy", -np.ones((3, 2)))
    assert "tasks.npy has changed" in command(*train)[2]


@pytest.mark.slow
def test_a_sweep_is_refused_before_it_adds_seeds_under_an_edited_plugin(command):
    sweep = ["sweep", "grid.toml", "--plugin=mine.py", "--workers=1"]
    Path("grid.toml").write_text(toml(**TINY | BRIEF, optimiser="mine"))
    assert command(*sweep)[0] == 0
    edit("mine.py")
    Path("grid.toml").write_text(toml(**TINY | BRIEF, optimiser="mine", seeds=2))
    assert "mine.py has changed" in command(*sweep)[2]
    assert command(*sweep, "--same-version")[0] == 0
    assert tempdiv.results("runs")["code_version"].isna().tolist() == [True, True]
