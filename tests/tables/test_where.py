"""Choosing runs by their settings, and what `status` and `plot` print of them."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_run

import tempdiv
from tempdiv.store.folder import Status

CELLS = {
    "plain": {"M": 4},
    "fast": {"M": 4, "R": 100},
    "large": {"M": 16, "R": 100, "learning_rate": 10**-3.5},
    "walk": {"M": 16, "gamma": 0.01},
    "even": {"M": 2, "nonstat": "equispaced", "R": 5},
    "urn": {"M": "inf", "process": "urn"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cells")
    for name, settings in CELLS.items():
        for seed in range(2):
            folder = write_run(root / name, 0.3 + seed / 10, seed=seed, **settings)
    folder.write_status(Status("stopped", 6000))
    return root


@pytest.mark.parametrize(
    ("where", "cells"),
    [
        (["M=4"], "plain fast"),
        (["task-diversity=1.6e1,inf"], "large walk urn"),
        (["M=4", "R=100"], "fast"),
        (["R=1"], "plain urn"),
        (["gamma=0,1e-2"], "plain walk urn"),
        (["R=none"], "plain walk urn"),
        (["drift=R=100"], "fast large"),
        (["learning_rate=0.000316228"], "large"),
        ([f"gamma={float(np.float32(0.01))}"], "walk"),
        ([f"gamma={0.1 * 0.1}"], "walk"),
        (["drift=equispaced, R = 5"], "even"),
        (["state=stopped"], "urn"),
    ],
    ids=str,
)
def test_a_value_chooses_its_runs_however_it_is_written(root, command, where, cells):
    output = command("status", root, "--json", *(f"--where={x}" for x in where))[1]
    assert {Path(x["run"]).parts[0] for x in json.loads(output)["runs"]} == set(cells.split())


@pytest.mark.parametrize("name", ["status", "plot"])
@pytest.mark.parametrize(
    ("where", "message"),
    [
        (["learning_rat=1"], "no setting of these runs. Did you mean learning_rate?"),
        (["ood_loss=1"], "no setting of these runs"),
        (["M=4,5"], "M = 5, which none of these runs has: give 2, 4, 16 or ∞."),
        (["M=4", "gamma=0.01"], "leaves no run, since none has M=4 and gamma=0.01"),
        (["shift=0"], "tells no runs apart"),
        (["M="], "give NAME=VALUE"),
    ],
    ids=str,
)
def test_a_filter_that_chooses_nothing_is_refused(root, command, name, where, message):
    status, output, errors = command(name, root, *(f"--where={x}" for x in where))
    assert (status, output) == (2, "") and message in errors


def test_the_figures_of_some_runs_have_only_those_and_a_folder_of_their_own(root, figures):
    written = tempdiv.plot(root, where={"M": [4, math.inf], "seed": 0, "R": 1})
    assert {x.parent for x in written} == {root / "figures/M=4,inf_seed=0_R=1"}
    for name in ("results.csv", "histories.csv"):
        runs = pd.read_csv(written[0].with_name(name))["run"]
        assert {Path(x).parts[0] for x in runs} == {"plain", "urn"} and runs.nunique() == 2
    assert "Only the runs with M=4,inf and seed=0 and R=1" in written[-1].read_text()


@pytest.mark.parametrize("columns", [80, 400])
def test_status_fits_the_terminal_and_keeps_every_run_and_setting(
    root, command, monkeypatch, columns
):
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = command("status", root, "--all", "--where=process=regression")[1].splitlines()
    assert max(map(len, lines)) <= columns
    assert [x.count("done") for x in lines if "1.7000" in x and "seed-0" in x] == [1] * 5
    assert sum("0.00031622776 " in f"{x} " for x in lines) == (1 if columns == 80 else 2)


@pytest.mark.slow
def test_plot_prints_thresholds_in_order_and_as_bounds(tmp_path, command, figures):
    for size, rate, share in [(4, 1, 0.1), (16, 1, 0.2), (4, 30, 0.4), (16, 30, 0.6)]:
        write_run(tmp_path / "runs", share, M=size, R=rate)
    output = command("plot", "runs", "--y=threshold")[1]
    assert [x.split() for x in output.split("\n\n")[1].splitlines()] == [
        ["drift", "threshold", "skill_threshold", "share_threshold"],
        ["stationary", ">16", ">16", ">16"],
        ["R", "=", "30", "8.0", "8.0", "8.0"],
    ]
    assert "\nruns_resample_threshold\ndrift " in command("plot", "runs")[1]
    assert json.loads(command("plot", "runs", "--json")[1]).keys() == {"files"}


def test_runs_with_equal_chances_stand_at_a_zipf_exponent_of_0(tmp_path, command, figures):
    for seed in range(2):
        write_run(tmp_path / "runs/equal", 0.3 + seed / 10, seed=seed)
        write_run(tmp_path / "runs/zipf", 0.6, seed=seed, zipf=1)
    assert command("plot", "runs", "--x=zipf", "--y=share", "--where=zipf=0,1", "--out=a")[0] == 0
    table = pd.read_csv(tmp_path / "a/share_by_zipf.csv")
    assert table[["zipf", "share"]].to_numpy().tolist() == [[0, 0.35], [1, 0.6]]
    assert command("plot", "runs", "--y=share", "--versus=zipf=0", "--out=b")[0] == 0
    (file,) = (tmp_path / "b").glob("*.csv")
    assert pd.read_csv(file)["difference"].tolist() == [0.25]
