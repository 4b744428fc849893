"""Other priors and processes, from training to figures."""

import itertools
import json
import shutil

import equinox as eqx
import jax
import numpy as np
import pytest
from helpers import flags, weights

import tempdiv
from tempdiv import bayes, processes
from tempdiv.analysis.shift import draw_shifted, target_errors
from tempdiv.config.registry import PARTS
from tempdiv.store.folder import RunFolder
from tempdiv.training import batches

KEY = jax.random.key(0)
BRIEF = {"M": 3, "D": 2, "K": 4, "num_blocks": 1, "embed_size": 4, "mlp_size": 4, "batch_size": 8}
BRIEF |= {"num_steps": 3, "eval_batch_size": 16}
PRIORS, PROCESSES = PARTS["prior"], PARTS["process"]
DRIFTS = [{"M": "inf"}, *({"nonstat": x} for x in PARTS["nonstat"])]


def in_pairs():
    """Each process meets each drift, and the priors that fit it take turns."""
    for (i, process), (j, drift) in itertools.product(enumerate(PROCESSES), enumerate(DRIFTS)):
        fitting = [x for x in PRIORS if PRIORS[x].discrete == PROCESSES[process].discrete]
        yield fitting[(i + j) % len(fitting)], process, drift


def test_those_combinations_hold_every_pair_of_parts_that_fit():
    def pairs(combinations):
        return {x for parts in combinations for x in itertools.combinations(map(str, parts), 2)}

    every = itertools.product(PRIORS, PROCESSES, DRIFTS)
    fitting = [x for x in every if PRIORS[x[0]].discrete == PROCESSES[x[1]].discrete]
    assert pairs(in_pairs()) == pairs(fitting)


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "process", "drift"), list(in_pairs()))
def test_every_pair_of_prior_process_and_schedule_trains_saves_and_evaluates(
    tmp_path, prior, process, drift
):
    is_categorical = PRIORS[prior].discrete or PROCESSES[process].classifies
    sizes = BRIEF | ({"V": 3} if is_categorical else {})
    sizes |= {"D": None} if PRIORS[prior].discrete else {}
    config = tempdiv.configure(**sizes | drift, prior=prior, process=process)
    (outcome,) = tempdiv.run(config, tmp_path)
    found = tempdiv.evaluate(tempdiv.load(tmp_path))
    assert outcome.status.state == "done"
    assert np.isfinite(found["ood_mse"])
    assert found["ood_mse"] == outcome.metrics["ood_mse"]
    assert ("id_delta_ridge" in found) == (process == "regression")
    memorising = "memorising" if is_categorical else "dmmse"
    assert (f"id_delta_{memorising}" in found) == (process != "volterra" and "M" not in drift)


@pytest.mark.slow
def test_a_process_trains_reports_its_shifts_and_is_drawn(command, tmp_path):
    words = [f"--{name.replace('_', '-')}={x}" for name, x in BRIEF.items()]
    words += ["--preset=small-ou", "--prior=Student-T", "--gamma=0.1", "--shift=0,3", "--out=run"]
    status, output, _ = command("train", *words)
    assert status == 0
    assert "times that of the last value" in output

    found = json.loads(command("eval", "run", "--shift=0,3", "--json")[1])
    assert found["shifts"] == RunFolder(tmp_path / "run").final()["shifts"]
    assert not [name for name in found if "ridge" in name]
    near, far = found["shifts"]
    assert far["mse_mean"] > near["mse_mean"] > near["references"]["bayes"]["mse_mean"]
    assert near["references"].keys() == {"bayes", "dmmse", "last_value", "running_mean"}
    curve = far["by_position"]["mse"]
    expected = [min(curve), np.mean(curve), curve[-1]]
    assert [far[f"mse_{x}"] for x in ["best", "mean", "last"]] == pytest.approx(expected)
    assert f"{far['mse_last']:.4f}" in command("eval", "run", "--shift=0,3", "--by-position")[1]

    status, _, errors = command("pmc", "run")
    assert status == 2
    assert "needs regression" in errors
    assert {"distances", "shift", "positions"} <= {x.stem for x in tempdiv.plot("run")}


def test_a_finished_run_gains_final_measurements_and_keeps_its_weights(command, finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished, tmp_path / "run"))
    report = json.loads(
        command("train", *flags(), "--validation-size=900", "--out=run", "--json")[1]
    )
    assert report["validation_loss"] == folder.final()["validation_loss"] != report["ood_loss"]
    assert report["validation_loss"] == pytest.approx(report["ood_loss"], rel=0.3)
    assert (weights(folder.path), folder.rows()) == (weights(finished), RunFolder(finished).rows())


def test_errors_under_shift_have_their_closed_form():
    """Before any example ridge says 0, which errs by ‖θ‖², and the label adds its noise."""
    process = processes.Regression(dim=2, num_examples=2, noise_var=4.0)

    def draw(index):
        return draw_shifted(jax.random.fold_in(KEY, index), process, 3.0)[1:]

    errors = eqx.filter_jit(target_errors)(bayes.Ridge(4.0), {}, draw, 20_000)
    assert errors["model"]["mse"][0] == pytest.approx(2 * (9 + 1), rel=0.04)
    assert errors["model"]["raw_mse"][0] == pytest.approx(2 * (9 + 1) + 4, rel=0.04)


@pytest.mark.slow
def test_frozen_sequences_open_a_gap(tmp_path):
    settings = BRIEF | {"embed_size": 16, "mlp_size": 16, "num_steps": 600, "eval_batch_size": 400}
    tempdiv.run(tempdiv.configure(**settings, head_type="point", sequences_per_task=2), tmp_path)
    found = tempdiv.evaluate(tempdiv.load(tmp_path))
    assert found["frozen_loss"] < 0.25 < found["id_loss"], "Only a memorised label has no noise."
    assert found["generalisation_gap"] == pytest.approx(found["ood_loss"] - found["frozen_loss"])
    parts = found["generalisation_gap_tasks"] + found["generalisation_gap_sequences"]
    assert found["generalisation_gap"] == pytest.approx(parts)


@pytest.mark.slow
def test_the_effective_sample_size_is_logged_and_a_tiny_one_warned_of(tmp_path, caplog):
    settings = BRIEF | {"M": "inf", "D": 32, "batch_size": 64, "reweight": 1}
    (outcome,), run = tempdiv.run(tempdiv.configure(**settings), tmp_path), tempdiv.load(tmp_path)
    importance = np.array(batches.importance(run.experiment, run.key, run.tasks, 2))
    expected = 64 / np.mean(importance**2)
    assert outcome.metrics["effective_sample_size"] == pytest.approx(expected, rel=1e-3)
    assert f"worth only {expected:.1f} sequences" in caplog.text
