"""Tables as files and as text, and folders that are too large to keep in memory."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import finish, write_rows, write_run

import tempdiv
from tempdiv.store.folder import RunFolder
from tempdiv.store.lines import JsonLines
from tempdiv.tables.reading import read


def test_names_stay_whole_and_stay_text(command, figures):
    names = ["1.1", "1.10", "first\r", "second\r=1+1"]
    for seed, name in enumerate(names):
        finish(RunFolder(Path("runs", name)), tempdiv.configure(seed=seed), 0.3)
    output = command("plot", "runs", "--x=run", "--out=.")[1]
    with Path("score_by_run.csv").open(newline="") as file:
        assert [row["run"] for row in csv.DictReader(file)] == names
    assert "\n1.10 " in output


def test_a_csv_file_has_settings_in_full(command, figures):
    for size, rate in [(2**20, 0.0012345678), ("inf", 0.003)]:
        write_run(Path("runs"), 1 / 3, M=size, learning_rate=rate)
    assert command("plot", "runs", "--x=M", "--hue=learning_rate", "--out=.")[0] == 0
    table = pd.read_csv("score_by_M_learning_rate.csv").iloc[0]
    assert table[["task_diversity", "learning_rate"]].tolist() == [2**20, 0.0012345678]
    assert table["score"] == 0.333333


def test_a_copy_without_hidden_files_is_drawn_again_unless_a_file_would_change(command):
    write_run(Path("first"), 0.3)
    assert command("plot", "first", "--x=step")[0] == 0
    for copy in ["same", "edited"]:
        shutil.copytree("first", copy, ignore=shutil.ignore_patterns(".*"))
    Path("edited/figures/score_by_step.pdf").write_text("mine")
    assert [command("plot", copy, "--x=step")[0] for copy in ["same", "edited"]] == [0, 2]
    assert Path("edited/figures/score_by_step.pdf").read_text() == "mine"


@pytest.fixture
def long_runs(tmp_path):
    for size in (4, 8):
        folder = write_run(tmp_path, 0.3, M=size)
        last = folder.rows()[-1]
        steps = np.arange(10, 12_001, 10).tolist()
        rows = [last | {"step": step, "ood_ridge_share": step / 30_000} for step in steps]
        write_rows(folder.metrics, rows)
    return tmp_path


def test_results_parses_only_the_late_rows_of_the_chosen_runs(long_runs, monkeypatch):
    parsed, parse = [], JsonLines._row
    monkeypatch.setattr(JsonLines, "_row", lambda *x: parsed.append(x) or parse(*x))
    runs = read([long_runs], where="M=4")
    scores = np.minimum(np.arange(9010, 12_001, 10) / 30_000, 1 - 0.45**0.5)
    assert runs["score"].item() == pytest.approx(scores.mean())
    assert runs.measured.empty and len(parsed) < 650


def test_figures_thin_a_large_folder_evenly_and_say_so_but_histories_do_not(long_runs, caplog):
    steps = read([long_runs], most_rows=1000).measured.groupby("run")["step"].agg(list)
    assert steps.tolist() == [list(range(40, 12_001, 40))] * 2
    assert "2 of the 2 runs have too many evaluations" in caplog.text
    assert len(tempdiv.histories(long_runs)) == 2400


def test_damage_within_a_row_marks_its_run_alone(long_runs):
    path = min(long_runs.glob("*/*/metrics.jsonl"))
    path.write_bytes(path.read_bytes().replace(b'{"step": 11000,', b'{"step": 11000 \0\0'))
    assert tempdiv.results(long_runs)["state"].tolist() == ["damaged", "done"]
