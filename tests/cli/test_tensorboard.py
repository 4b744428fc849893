"""What `--tensorboard` logs, as TensorBoard's own reader gets it back."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TINY, flags, stop_after, tiny, toml
from synthetic import write_rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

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


@pytest.mark.slow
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


def measured(run, *points, launched="Monday"):
    """Give the folder these steps and losses."""
    folder = RunFolder(run)
    write_rows(folder.launches, [{"step": 0, "time": launched}])
    write_rows(folder.metrics, [{"step": x, "loss": y} for x, y in points])
    return folder.path


def test_namesakes_and_restarts_keep_a_log_each(command):
    one, two = measured("one/a", (1, 1.0)), measured("two/a", (1, 1.0), (2, 2.0))
    for run in [one, two, two, one]:
        Board("board").update(run, "a")
    Board("board").update(measured(one, (1, 1.0), (3, 3.0), launched="Tuesday"), "a")
    assert {x.name: logged(x)["loss"] for x in Path("board").iterdir()} == {
        "a": [(1, 1.0)],
        "a (2)": [(1, 1.0), (2, 2.0)],
        "a (3)": [(1, 1.0), (3, 3.0)],
    }


def test_a_log_of_unknown_origin_is_left_alone(command):
    Path("board/a").mkdir(parents=True)
    (earlier := Path("board/a/events.out.tfevents.1.tempdiv")).write_text("kept")
    Board("board").update(measured("a", (1, 1.0)))
    assert (earlier.read_text(), logged("board/a (2)")) == ("kept", recorded("a"))


@pytest.mark.parametrize("in_one_process", [False, True])
def test_an_open_tensorboard_follows_a_run_back_to_its_checkpoint_and_on(command, in_one_process):
    viewer, board = EventMultiplexer(tensor_size_guidance={"scalars": 100}), Board("board")
    for steps in [[1, 2, 4], [1, 3], [1, 3, 5, 6], [1, 3, 7, 8, 9]]:
        board = board if in_one_process else Board("board")
        board.update(measured("a", *((x, 0.5) for x in steps)))
        viewer.AddRunsFromDirectory("board").Reload()
        assert [x.step for x in viewer.Tensors("a", "loss")] == steps
        assert logged("board/a") == recorded("a")


def test_each_row_is_parsed_once_and_only_when_it_is_whole(command, monkeypatch):
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text: parsed.append(text) or loads(text))
    board, run = Board("board"), measured("a")
    for step in range(20):
        for part in [f'{{"step": {step}, ', '"loss": 0.5}\n']:
            with (run / "metrics.jsonl").open("a") as file:
                file.write(part)
            board.update(run)
    assert sum(b"loss" in text for text in parsed) == 20
    assert logged("board/a") == {"loss": [(step, 0.5) for step in range(20)]}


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
