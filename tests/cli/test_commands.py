import json
import re
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import typer.main
from helpers import PURE, TINY, flags, tiny, toml, weights

import tempdiv
from tempdiv import training
from tempdiv._common.progress import _Clock
from tempdiv.cli.main import make_app
from tempdiv.store.folder import RunFolder

METRICS = {
    f"{side}_{name}"
    for side in ("id", "ood")
    for name in ("mse", "delta_dmmse", "delta_ridge", "ridge_share", "skill")
}


def test_train_reads_a_file_saved_on_windows_and_flags_win(command, finished, tmp_path):
    text = "# réglages\n" + toml(preset="Small", head_type="MoG", **TINY | {"R": 3})
    (tmp_path / "mes réglages.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    status, output, _ = command("train", "--config", "mes réglages.toml", "--R", "2e1", "--json")
    report = json.loads(output)
    assert (status, report["state"], report["step"]) == (0, "done", 1200)
    assert report.keys() >= METRICS
    assert report["checkpoint"].startswith("runs/small_M3_resample_R20_")
    assert weights((tmp_path / report["checkpoint"]).parent) == weights(finished)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"num_step = 5", "num_step is not a setting. Did you mean num_steps?"),
        (b"M = 0", "M is 0"),
        (b"M = ", "not valid TOML"),
        ("M = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named(command, tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    status, output, errors = command("train", "--config", "a.toml")
    assert (status, output) == (2, "")
    assert re.fullmatch(f"Error: a.toml.*{re.escape(message)}.*\n", errors)


def test_a_misspelt_flag_gets_one_line(command):
    status, _, errors = command("train", "--num-step", "5")
    assert (status, errors.count("\n")) == (2, 1)
    assert "--num-steps" in errors


def test_every_flag_has_help():
    commands = typer.main.get_command(make_app()).commands.values()
    assert not [x.name for command in commands for x in command.params if not (x.help or x.hidden)]


def test_eval_repeats_the_runs_last_row_from_the_checkpoint_alone(command, finished, tmp_path):
    shutil.copy(finished / "ckpt.eqx", tmp_path)
    found, row = (
        json.loads(command("eval", "ckpt.eqx", "--json")[1]),
        RunFolder(finished).rows()[-1],
    )
    for name in METRICS:
        assert found[name] == row[name]
        assert len(found["by_position"][name]) == 6
    assert f"{row['ood_ridge_share']:.4f}" in command("eval", "ckpt.eqx", "--by-position")[1]


def test_pmc_repeats_the_runs_last_snapshot_from_the_checkpoint_alone(command, finished, tmp_path):
    shutil.copy(finished / "ckpt.eqx", tmp_path)
    status, output, _ = command("pmc", "ckpt.eqx", "--rollouts=15", "--json")
    found, folder = json.loads(output), RunFolder(finished)
    assert (status, found["energy_to_tasks"]) == (0, folder.rows()[-1]["energy_to_tasks"])
    with np.load(found["samples"]) as arrays:
        np.testing.assert_array_equal(arrays["samples"], list(folder.snapshots())[-1]["samples"])
    assert (tmp_path / found["picture"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_prompt_moves_the_weight_to_its_task(command, finished):
    xs = np.array([[9, 0], [0, 9]])
    np.savez("prompt.npz", xs=xs, ys=xs @ np.array(tempdiv.load(finished).tasks)[1])
    status, output, _ = command(
        "pmc", finished, "--prompt=prompt.npz", "--rollouts=15", "--out=a b"
    )
    assert status == 0
    assert "implicit posterior" in output
    with np.load("a b/ckpt-posterior.npz") as arrays:
        assert arrays["weights"] == pytest.approx([0, 1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("arrays", "words", "message"),
    [
        (None, ["--length=3"], "--length is 3: give a length from 4 (D + 2) to 6 (K)"),
        (None, ["--length=7"], "--length is 7"),
        (None, ["--rollouts=1"], "--rollouts is 1"),
        (None, ["--prompt=absent.npz"], "absent.npz"),
        ({"xs": np.ones((1, 3)), "ys": np.ones(1)}, [], "shape (1, 3)"),
        ({"xs": np.ones((1, 2)), "ys": np.array([np.nan])}, [], "NaN"),
        ({"xs": np.ones((1, 2))}, [], "no array ys"),
        ({"xs": np.ones((3, 2)), "ys": np.ones(3)}, [], "Shorten the prompt"),
    ],
)
def test_pmc_refuses_bad_input_and_writes_nothing(
    command, finished, tmp_path, arrays, words, message
):
    if arrays:
        np.savez("prompt.npz", **arrays)
    status, _, errors = command(
        "pmc", finished, *words, *["--prompt=prompt.npz"] * bool(arrays), "--out=out"
    )
    assert (status, errors.count("\n"), (tmp_path / "out").exists()) == (2, 1, False)
    assert message in errors


def test_pmc_refuses_a_point_head_and_names_the_flag(command):
    settings = {"head_type": "point", "num_components": None, "pmc_period": 0, "pmc_rollouts": None}
    experiment = tempdiv.experiment(**PURE | settings)
    shapes = jax.eval_shape(training.init, experiment, jax.random.key(0))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    tempdiv.save("point.eqx", tempdiv.Checkpoint(experiment, state, 0, 0, tiny(**settings)))
    status, _, errors = command("pmc", "point.eqx")
    assert status == 2
    assert "--head-type mog" in errors


def test_plot_draws_a_run(command, finished, tmp_path):
    assert command("plot", finished, "--out=figures")[0] == 0
    names = {x.name for x in (tmp_path / "figures").iterdir()}
    assert names >= {"distances.png", "distances.pdf", "energy.png", "histories.csv"}


def test_seeds_and_single_runs_do_not_share_a_folder(command, finished):
    status, _, errors = command("train", *flags(), "--seeds=2", "--out", finished)
    assert status == 2
    assert "holds a single run" in errors


def test_the_time_left_leaves_out_compilation(monkeypatch):
    clock, times = _Clock(), iter([0, 30, 40])
    monkeypatch.setattr(
        "tempdiv._common.progress.time", SimpleNamespace(monotonic=lambda: next(times))
    )
    lines = [clock.describe(done, 2**19) for done in (0, 1, 21)]
    assert lines[0].endswith("compiling")
    assert lines[2] == "21 of 524,288 steps, about 3.0 days left"
