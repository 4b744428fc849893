"""A user's own sequences, and an instrument over a whole sweep."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import tiny

import tempdiv
from tempdiv.instruments.evaluation import Evaluation
from tempdiv.instruments.running import _table_name
from tempdiv.store.folder import RunFolder, Status

RNG = np.random.default_rng(0)
XS, YS = RNG.normal(size=(9, 5, 2)), RNG.normal(size=(9, 5))


def ridge_errors(xs, ys, noise_var=0.25):
    errors = np.zeros(ys.shape)
    for n, k in np.ndindex(ys.shape):
        seen = xs[n, :k]
        task = np.linalg.solve(seen.T @ seen + noise_var * np.eye(2), seen.T @ ys[n, :k])
        errors[n, k] = (xs[n, k] @ task - ys[n, k]) ** 2
    return errors.mean(axis=0)


def test_the_errors_on_a_file_are_those_of_numpy(command, finished):
    np.savez("mine.npz", xs=XS, ys=YS[..., None])
    report = json.loads(command("eval", finished, "--data=mine.npz", "--json")[1])["data"]
    found = report["references"]["ridge"]["by_position"]["mse"]
    np.testing.assert_allclose(found, ridge_errors(XS, YS), rtol=1e-4)
    means = tempdiv.load(finished).model.predict(XS.astype("f4"), YS.astype("f4")).mean()
    assert report["mse_mean"] == pytest.approx(np.mean((np.array(means) - YS) ** 2), rel=1e-4)


def test_boolean_tokens_of_another_length_are_measured_on_a_function():
    tokens = RNG.random((7, 11)) < 0.3
    subject = tempdiv.wrap(
        lambda tokens: np.full((*tokens.shape, 2), 0.5),
        "small-urn",
        V=2,
        M="inf",
        eval_batch_size=8,
    )
    report = tempdiv.evaluate(subject, data=tokens)["data"]
    ones = np.cumsum(tokens, axis=1) - tokens
    chance = (np.where(tokens, ones, np.arange(11) - ones) + 1) / (np.arange(11) + 2)
    assert report["loss_mean"] == pytest.approx(np.log(2))
    assert report["references"]["generalising"]["loss_mean"] == pytest.approx(
        -np.log(chance).mean()
    )
    with pytest.raises(tempdiv.InputError, match="from 0 to 2: give whole numbers from 0 to 1"):
        tempdiv.evaluate(subject, data=2 * tokens)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((XS[0], YS[0]), r"shape \(5,\): give \(sequences, examples\)"),
        ((XS[..., :1], YS), r"shape \(9, 5, 1\): give \(sequences, examples, 2\)"),
        ((XS[:3], YS), r"\(3, 5, 2\) and ys of shape \(9, 5\)"),
        (XS, "no pair"),
        ((XS, [[1], [1, 2]]), "differ in length"),
        ((XS, YS * np.nan), "NaN"),
        ((np.tile(XS, (1, 2, 1)), np.tile(YS, 2)), "10 examples is too long"),
    ],
)
def test_other_data_are_refused_with_what_is_wanted(finished, data, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.evaluate(finished, data=data)


def test_an_instrument_over_a_sweep_has_each_runs_own_result(command, finished, caplog):
    shutil.copytree(finished, "runs/first")
    tempdiv.run(tiny(R=3, seed=1), "runs/deeper/second")
    RunFolder(shutil.copytree(finished, "runs/stopped")).write_status(Status("stopped", 5))

    status, output, _ = command("eval", "runs", "--shift=2")
    table = pd.read_csv("runs/figures/eval_shift-2.0.csv").set_index("run")
    assert (status, "R = 3 " in output, "1 of the 3 runs are not done" in caplog.text) == (0, 1, 1)
    assert table["num_resamples"].to_dict() == {"deeper/second": 3, "first": 20}
    for name, found in table["shift 2"].items():
        (alone,) = tempdiv.evaluate(Path("runs", name), shift=2)["shifts"]
        assert found == pytest.approx(alone["mse_mean"], rel=1e-5)
    assert tempdiv.measure("runs", "eval", where={"R": 3})["run"].tolist() == ["deeper/second"]
    assert command("eval", "runs/first", "--where=R=20")[0] == 2


def test_a_run_that_cannot_be_measured_is_named_and_the_others_are_kept(
    finished, caplog, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    for name in ("broken", "whole"):
        shutil.copytree(finished, f"runs/{name}")
    Path("runs/broken/ckpt.eqx").write_bytes(b"not a checkpoint")
    assert tempdiv.measure("runs", "eval")["run"].tolist() == ["whole"]
    assert "broken is left out" in caplog.text
    shutil.copy("runs/broken/ckpt.eqx", "runs/whole")
    with pytest.raises(tempdiv.InputError, match=r"No run in runs could be measured"):
        tempdiv.measure("runs", "eval")


def test_tables_of_other_measurements_have_other_names():
    asked = [{"data": f"{folder}/test.npz"} for folder in "ab"]
    asked += [{"switch_at": list(range(1, last))} for last in (9, 10, 90, 91)]
    names = {_table_name(Evaluation.of(settings)) for settings in asked}
    assert (len(names), max(map(len, names)) <= 200) == (6, True)
