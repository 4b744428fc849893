"""What `--tensorboard` logs, as TensorBoard's own reader gets it back."""

import shutil
from pathlib import Path

import pytest
from helpers import TINY, flags, stop_after, tiny, toml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tempdiv
from tempdiv.runs.board import Board
from tempdiv.store.folder import RunFolder


def logged(folder):
    """Each metric's steps and values. A step that was written twice would be here twice."""
    reader = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    return {x: [(y.step, y.value) for y in reader.Scalars(x)] for x in reader.Tags()["scalars"]}


def recorded(folder):
    found = {}
    for row in RunFolder(folder).rows():
        for name in (x for x in row if x != "step" and row[x] is not None):
            found.setdefault(name, []).append((row["step"], row[name]))
    return found


def test_a_run_is_logged_as_it_goes_and_repeats_no_step_after_a_kill(command, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), "runs/mine", on_progress=stop_after(100))
    shutil.copytree("runs/mine", "saved")
    board, seen = Board("board"), []

    def track(row):
        board.update(Path("runs/mine"))
        seen.append(logged("board/mine")["train_loss"][-1][0] == row["step"])

    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), "runs/mine", on_progress=stop_after(400), on_metrics=track)
    assert len(seen) > 3 and all(seen)

    # As after a kill: the log is ahead of the checkpoint that the run goes on from.
    shutil.copy("saved/ckpt.eqx", "runs/mine")
    shutil.copy("saved/status.json", "runs/mine")
    assert command("train", *flags(), "--out=runs/mine", "--tensorboard=board")[0] == 0
    assert logged("board/mine") == recorded("runs/mine")
    assert logged("board/mine")["ood_skill"][-1][0] == 1200


def test_a_finished_run_is_logged_too(command, finished):
    shutil.copytree(finished, "old")
    assert command("train", "--resume=old", "--tensorboard=board")[0] == 0
    assert logged("board/old") == recorded("old") != {}


def test_a_log_that_cannot_be_written_warns_once_and_costs_no_run(command, caplog):
    Path("board").touch()
    assert command("train", *flags(), "--out=run", "--tensorboard=board")[0] == 0
    assert RunFolder("run").status().state == "done"
    assert caplog.text.count("TensorBoard's log of run cannot be written") == 1


@pytest.mark.parametrize("words", [["train"], ["sweep", "mala"]])
def test_without_the_extra_the_error_says_how_to_install_it(command, monkeypatch, tmp_path, words):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    status, _, errors = command(*words, "--tensorboard=board")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "pip install '.[tensorboard]'" in errors


@pytest.mark.slow
def test_each_run_of_a_sweep_has_its_own_log(command, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 140}, seeds=2))
    assert command("sweep", "grid.toml", "--workers=1", "--tensorboard=board")[0] == 0
    for name in tempdiv.read_sweep("grid.toml").runs:
        assert logged(f"board/grid/{name}") == recorded(f"runs/grid/{name}") != {}
