"""Finding runs again, and bringing the first paper's commands."""

import json
import shlex
import shutil
import tomllib
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import PURE, flags, tiny

import tempdiv
from tempdiv import training
from tempdiv.cli import settings
from tempdiv.store.configuring import as_file, as_toml
from tempdiv.store.folder import RunFolder

SHRUNK = "--num-blocks 1 --embed-size 4 --mlp-size 4 --batch-size 4 --eval-batch-size 4"
# The settings of each training command in the README of matomatical/temporal-task-diversity.
COMMANDS = [
    ("authors --task-diversity 32", {"task_diversity": 32, "seed": 42, "nonstat": "none"}),
    (
        "authors --task-diversity 32 --num-examples 64 --head-type gaussian "
        "--compute-energy-distance",
        {"pmc_period": 800, "pmc_rollouts": 5000, "pmc_length": 64, "delta_prompt_length": 16},
    ),
    ("authors --task-diversity 32 --mala-step-size 1e-3", {"nonstat": "mala"}),
    ("authors --task-diversity 32 --num-resamples 10", {"nonstat": "resample"}),
    ("authors --task-diversity 8", {"task_diversity": 8}),
    ("authors --task-diversity 64", {"task_diversity": 64}),
    ("authors --task-diversity 8 --mala-step-size 1e-3", {"mala_step_size": 1e-3}),
    ("authors --task-diversity 8 --mala-step-size 1e-2", {"mala_step_size": 1e-2}),
    ("authors-tracking", {"num_resamples": 1, "head_type": "gaussian", "pmc_length": 16}),
    ("authors-tracking --mala-step-size 1e-2", {"nonstat": "mala", "task_dim": 1}),
    ("authors-tracking --num-resamples 64", {"nonstat": "equispaced", "num_resamples": 64}),
    (
        "authors-tracking --num-steps 100000 --dense-step-start 40000 --dense-step-end 50000 "
        "--dense-snapshot-period 64",
        {"pmc_window": (40_000, 50_000, 64)},
    ),
]
OTHERS = [
    ("authors --num-resamples 0 --mala-step-size 0.1", {"nonstat": "mala"}),
    ("authors --num-resamples 5 --mala-step-size 0.0", {"nonstat": "resample"}),
    ("authors --num-resamples 0 --no-lr-warmup", {"num_resamples": 1, "warmup_fraction": 0}),
    (
        "authors-tracking --num-pr-samples 9 --snapshot-period 7",
        {"pmc_rollouts": 9, "pmc_period": 7},
    ),
    (
        "authors-tracking --num-resamples 4 --dense-snapshot-period 8",
        {"pmc_window": (0, 2047, 8, 4)},
    ),
]


@pytest.fixture
def asked(command, monkeypatch):
    """What `train` makes of some flags, without training."""

    def ask(*words):
        found = []
        monkeypatch.setattr("tempdiv.cli.train._print_dry_run", lambda *x: found.append(x[0][:3]))
        monkeypatch.setattr("tempdiv.runs.opening.open_runs", lambda *_, **__: nullcontext())
        status, _, errors = command("train", *words, "--dry-run")
        return settings.Asked(*found[0]) if status == 0 else errors

    return ask


@pytest.mark.parametrize(("line", "expected"), COMMANDS + OTHERS)
def test_the_authors_flags_mean_what_they_did(line, expected, asked):
    config, out, *_ = asked("--preset", *line.split(), "--run-name=first", "--output-root=all")
    assert dict(config).items() >= expected.items()
    assert out == Path("all/first")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--energy-n-samples 9", "needs --compute-energy-distance"),
        ("--no-lr-warmup --warmup-fraction 0.5", "keep one"),
        ("--run-name a --out b", "keep one"),
        ("--dense-step-start 5", "need --dense-snapshot-period"),
        ("--resume nowhere", "does not exist"),
        ("--resume nowhere --seed 5", "does not apply with --resume"),
        ("--resume nowhere --preset paper", "does not apply with --resume"),
    ],
)
def test_flags_that_would_be_ignored_are_refused(line, message, asked):
    assert message in asked(*line.split())


@pytest.mark.slow
@pytest.mark.parametrize("line", [x for x, _ in COMMANDS])
def test_the_authors_commands_run(line, command):
    line = line.replace("100000", "8").replace("40000", "4").replace("50000", "6")
    line += " --energy-n-samples 4" * ("energy" in line) + " --num-steps 8" * ("steps" not in line)
    assert command("train", "--preset", *shlex.split(f"{line} {SHRUNK} --run-name x"))[0] == 0
    assert RunFolder("runs/x").rows()[-1]["step"] == 8


def test_dense_snapshots_follow_each_equispaced_change():
    experiment = tempdiv.experiment(num_steps=100, pmc_window="0:4:2:3")
    assert experiment.pmc_steps().tolist() == [34, 36, 38, 67, 69, 71]
    longer = tempdiv.experiment(num_steps=150, extended_from=100, pmc_window="0:0:1:3")
    assert longer.pmc_steps().tolist() == [34, 67, 100, 134]


def test_delta_keeps_to_its_positions_and_the_tail_to_its_own():
    experiment = tempdiv.experiment(**PURE, delta_prompt_length=2, delta_tail_start=3)
    state = training.init(experiment, key := jax.random.key(0))
    means, curves = training.evaluate(experiment, key, state.model, state.tasks, 0)
    expected = {
        "ood_delta_ridge": curves["ood_delta_ridge"][:2],
        "ood_gap": curves["ood_gap"][:2],
        "id_delta_tail_dmmse": curves["id_delta_dmmse"][3:],
        "ood_mse": curves["ood_mse"],
    }
    for name, x in expected.items():
        assert means[name] == pytest.approx(float(np.mean(x)), rel=1e-5)


def test_what_show_prints_and_a_config_json_give_the_run_again(command, finished, asked):
    shutil.copytree(finished, "odd\nM = 9")
    status, output, _ = command("show", "odd\nM = 9")
    Path("shown.toml").write_text(output)
    assert (status, "# done" in output) == (0, True)
    assert f"ood_mse = {RunFolder(finished).rows()[-1]['ood_mse']:.6g}" in output
    for file in ["shown.toml", finished / "config.json"]:
        assert asked("--config", file).config == tiny()
    assert asked("--config", finished / "config.json", "--gamma=1").config == tiny(R=None, gamma=1)
    assert asked("--resume", finished)[:3] == (tiny(), finished, None)


@pytest.mark.parametrize("preset", tempdiv.config.precedence.PRESETS)
def test_any_presets_settings_survive_a_file(preset):
    phases = [{"num_steps": 60_000, "M": 12, "R": 3}, {"num_steps": 9}]
    for config in [
        tempdiv.configure(preset),
        tempdiv.configure(preset, phase=phases).extended(10**6),
    ]:
        assert tempdiv.configure(**tomllib.loads(as_toml(as_file(config), []))) == config


@pytest.mark.slow
def test_a_dry_run_counts_and_writes_nothing(command):
    found = json.loads(command("train", *flags(), "--seeds=2", "--dry-run", "--json")[1])
    # Embedding, positions, three norms, attention, the perceptron and the readout.
    assert found["weights"] == 3 * 8 + 12 * 8 + 3 * 16 + 4 * 64 + 2 * 72 + 9 * 6
    assert (found["steps_left"], found["estimated_seconds"] > 0) == (2400, True)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_each_seed_goes_on_from_its_own_and_siblings_are_one_configuration(command):
    command("train", *flags(num_steps=20), "--seed=3", "--seeds=2", "--out=a")
    status, _, errors = command("train", "--init-from=a", "--nonstat=none", "--out=b")
    assert (status, "keeping its tasks" in errors) == (0, True)
    for seed in ["seed-3", "seed-4"]:
        np.testing.assert_array_equal(
            tempdiv.load(f"b/{seed}").tasks, tempdiv.load(f"a/{seed}").tasks
        )
        assert (
            "with new tasks"
            in command("train", f"--init-from=a/{seed}", "--M=2", f"--out=c/{seed}")[2]
        )
    assert "has no seed 5" in command("train", "--init-from=a", "--seeds=3", "--out=d")[2]

    assert command("plot", "c", "--x=M", "--y=ood_mse")[0] == 0
    assert Path("c/figures/ood_mse_by_M.csv").read_text().splitlines()[1].endswith(",2")
    runs = json.loads(command("status", ".", "--all", "--json")[1])["runs"]
    expected = {"task_diversity": 3, "nonstat": "none", "num_resamples": None, "seed": 3}
    assert runs[2]["settings"] == expected | {"continues": "a"}
    assert runs[2]["metrics"]["ood_loss"] == RunFolder("b/seed-3").rows()[-1]["ood_loss"]
