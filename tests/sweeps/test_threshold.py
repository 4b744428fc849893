"""`tempdiv threshold`, with runs whose results are made up in the place of training."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, assert_same_run, toml
from reduced import pretend_to_be_a_cluster
from synthetic import finish, write_run

import tempdiv
from tempdiv.devices.hardware import Hardware
from tempdiv.store.folder import RunFolder, Status
from tempdiv.store.sweeps import registered
from tempdiv.sweeps import local
from tempdiv.sweeps.folder import register

TRUTHS = {"none": 24, "resample": 6}


def score_of(config):
    slope = 0.1 * np.log2(config.num_tasks / TRUTHS[config.nonstat])
    return 0.5 + slope + 0.01 * [0, 1, -1][config.seed % 3]


def make_up(folder, config):
    """The skill passes its level at half of the M at which the share, and so the score, does."""
    finish(folder, config, score_of(config), skill=score_of(config) + 0.35)


class Trainer:
    """Stands for `run_allocated`. `ending` may be changed, and `trained` has each run's name."""

    def __init__(self):
        self.trained, self.ending = [], make_up

    def __call__(self, sweep, root, allocation, *callbacks):
        register(sweep, root)
        for name in (name for pack in allocation.packs for name in pack):
            self.ending(RunFolder(root / name), sweep.runs[name])
            self.trained.append(name)


@pytest.fixture(autouse=True)
def trainer(monkeypatch, tmp_path, figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Hardware, "probed", lambda device: Hardware("cpu"))
    monkeypatch.setattr("tempdiv.sweeps.search.usable_cores", lambda: [0, 1])
    monkeypatch.setattr(local, "run_allocated", trainer := Trainer())
    return trainer


def test_it_finds_both_thresholds_and_their_ratio_and_plot_agrees(command, trainer, figures):
    status, output, _ = command("threshold", "--R=100", "--versus=R=1", "--json")
    stationary, drifting = json.loads(output)["thresholds"]
    assert (status, drifting["settings"]["num_resamples"]) == (0, 100)
    for found, truth in [(stationary, 24), (drifting, 6)]:
        assert found["threshold"] == pytest.approx(truth, rel=0.03)
        assert found["low"] < truth < found["high"] <= 1.5 * found["low"]
    assert drifting["ratio_low"] < 0.25 < drifting["ratio_high"] < 0.4
    assert stationary["runs"] + drifting["runs"] == len(set(trainer.trained))

    (figure,) = figures.values()
    marked = [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_linestyle() == ":"]
    assert marked == [stationary["threshold"], drifting["threshold"]]
    assert command("plot", "runs/thresholds", "--y=threshold", "--out=.")[0] == 0
    drawn = pd.read_csv("threshold_by_drift.csv")["high"].tolist()
    assert drawn == pytest.approx([stationary["high"], drifting["high"]], rel=1e-4)

    trainer.trained.clear()
    output = command("threshold", "--R=100", "--versus=R=1")[1]
    assert f"for R = 100 is {drifting['ratio']:.3g} times that for stationary" in output
    assert drifting["ratio"] == pytest.approx(0.25, rel=0.03) and not trainer.trained


def test_the_skill_has_its_own_level_and_max_runs_ends_a_search():
    (row,) = tempdiv.threshold(by="skill", within=1.01, max_runs=10).to_dict("records")
    assert row["threshold"] == pytest.approx(12, rel=0.05)
    assert (row["runs"], row["finding"], "--max-runs 10" in row["reason"]) == (10, "wide", True)


def test_it_reuses_any_run_of_the_configuration_and_no_other(trainer):
    for size in (16, 23, 32):
        for seed in (100, 101, 102):
            score = score_of(tempdiv.configure(M=size, seed=seed))
            write_run(Path("out"), score, M=size, R=1, seed=seed)
    write_run(Path("out"), 0.1, M=64, learning_rate=0.1)
    (row,) = tempdiv.threshold(out="out").to_dict("records")
    assert (row["threshold"], row["runs"], trainer.trained) == (pytest.approx(24, 0.02), 9, [])


def test_a_folder_that_holds_another_run_is_passed_over(trainer):
    longer = tempdiv.configure().extended(24_000)
    make_up(RunFolder("out/small_M8_stationary/seed-0"), longer)
    assert tempdiv.threshold(out="out")["threshold"].item() == pytest.approx(24, rel=0.03)
    assert [x for x in trainer.trained if "_M8_" in x] == ["small_M8_stationary/seed-1"]


@pytest.mark.slow
def test_each_question_keeps_its_own_list_of_runs():
    for asked in [{}, {"by": "share"}, {"versus": "R=100"}]:
        tempdiv.threshold(out="out", max_runs=8, **asked)
    assert len(registered(Path("out"))) == 3


@pytest.mark.slow
def test_a_search_that_is_killed_ends_as_one_that_is_not(trainer):
    whole = tempdiv.threshold(out="whole")

    def killed_at_the_fourth(folder, config):
        if len(trainer.trained) == 3:
            raise KeyboardInterrupt
        make_up(folder, config)

    in_order, trainer.trained, trainer.ending = trainer.trained, [], killed_at_the_fourth
    with pytest.raises(KeyboardInterrupt):
        tempdiv.threshold(out="killed")
    trainer.ending = make_up
    pd.testing.assert_frame_equal(tempdiv.threshold(out="killed"), whole)
    assert trainer.trained == in_order


@pytest.mark.parametrize(("state", "finding"), [("diverged", "diverged"), ("failed", "unfinished")])
def test_a_bad_run_ends_its_own_search_with_no_number(command, trainer, state, finding):
    def end(folder, config):
        make_up(folder, config)
        if config.num_resamples and config.num_tasks == 8:
            folder.write_status(Status(state, 5, message="it broke"))

    trainer.ending = end
    Path("two.toml").write_text("[grid]\nR = [1, 100]")
    status, output, _ = command("threshold", "two.toml", "--json")
    sound, bad = json.loads(output)["thresholds"]
    assert (status, sound["finding"], bad["finding"]) == (1, "narrow", finding)
    assert bad["threshold"] is bad["ratio"] is None and "M8" in bad["reason"]


def test_a_run_that_diverged_far_below_the_crossing_is_named_and_voids_nothing(trainer):
    def end(folder, config):
        make_up(folder, config)
        if config.num_tasks == 8:
            folder.write_status(Status("diverged", 5, message="it broke"))

    trainer.ending = end
    (row,) = tempdiv.threshold().to_dict("records")
    assert (row["finding"], row["threshold"]) == ("narrow", pytest.approx(24, rel=0.05))
    assert "diverged far below: small_M8_stationary/seed-0" in row["reason"]


def test_a_spent_budget_is_not_called_no_crossing(trainer):
    for seed in range(8):
        write_run(Path("out"), 0.1, M=2, seed=seed)
    (row,) = tempdiv.threshold(out="out", max_runs=8).to_dict("records")
    assert (row["finding"], trainer.trained) == ("too few runs", [])
    assert "--max-runs 8" in row["reason"] and "lies above" in row["reason"]


def test_a_pool_that_caps_the_tasks_is_named_as_the_cause(trainer):
    trainer.ending = lambda folder, config: finish(folder, config, 0.01 * config.num_tasks)
    (row,) = tempdiv.threshold(pool_size=20, cycle_period=10).to_dict("records")
    assert row["finding"] == "out of range" and "--pool-size" in row["reason"]


def test_the_page_opens_with_the_ratio_and_the_figure_and_keeps_other_runs(command, figures):
    write_run(Path("out"), 0.3, M=8, learning_rate=0.0271)
    printed = command("threshold", "--R=100", "--versus=R=1", "--out=out")[1]
    ratio = re.search(r"is [\d.]+ times", printed)[0]
    tempdiv.plot("out")
    answer, _, rest = Path("out/figures/index.html").read_text().partition("How to read it")
    assert f"“R = 100” {ratio} that for “stationary”" in answer and "<img" in answer
    assert "Runs of no sweep" in answer
    captions = re.findall("<figcaption>(.*)</figcaption>", answer + rest)
    assert captions and all(x.endswith(".") and not x.endswith("”. ") for x in captions)


@pytest.mark.slow
def test_on_a_cluster_each_call_submits_a_round(command, monkeypatch, trainer):
    pretend_to_be_a_cluster(monkeypatch)
    for _ in range(9):
        status, output, _ = command("threshold", "--slurm", "--out=out", "--json")
        if "thresholds" in (answer := json.loads(output)):
            break
        (sweep,) = registered(Path("out"))
        for name in answer["submitted"]:
            make_up(RunFolder(Path("out", name)), sweep.runs[name])
    assert (status, trainer.trained) == (0, [])
    assert answer["thresholds"][0]["threshold"] == pytest.approx(24, rel=0.05)


@pytest.mark.parametrize(
    ("words", "file", "message"),
    [
        (["a.toml"], "[grid]\nM = [4, 8]", "any list of M"),
        (["a.toml"], "seeds = 2", "leave out `seeds`"),
        (["a.toml", "--R=5"], "K = 4", "put it in that file"),
        (["--M=inf"], "", "give --M"),
        (["--versus=R=1"], "", "changes nothing"),
        (["--versus=R"], "", "NAME=VALUE"),
        (["--R=5", "--versus=M=4"], "", "changes nothing"),
        (["--by=loss"], "", "skill"),
        (["--over=mixer"], "", "no numeric setting"),
        (["--over=ema"], "", "give --ema one"),
        (["--within=1"], "", "above 1"),
        (["--max-runs=3"], "", "--max-runs is 3"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_any_work(command, words, file, message):
    Path("a.toml").write_text(file)
    status, _, errors = command("threshold", *words)
    assert (status, message in errors, Path("runs").exists()) == (2, True, False)


@pytest.mark.slow
def test_real_runs_are_ordinary_ones_that_a_sweep_finds_finished(launch, tmp_path):
    settings = TINY | {"num_steps": 4, "M": 2**15}
    settings.pop("task_diversity", None)
    Path("tiny.toml").write_text(toml(**settings))
    output, errors = launch("threshold", "tiny.toml", "--out=out", cwd=tmp_path).communicate()
    assert "does not rise through 0.5" in output, errors
    output, _ = launch("sweep", "tiny.toml", "--out=out", "--dry-run", cwd=tmp_path).communicate()
    assert "1 runs, 0 to do" in output


def test_a_round_on_a_cluster_packs_no_finished_run(command, monkeypatch):
    pretend_to_be_a_cluster(monkeypatch)
    for size in (16, 32):
        write_run(Path("out"), size / 48, M=size)
        write_run(Path("out"), size / 40, M=size, seed=1)
    output = command("threshold", "--slurm", "--pack=32", "--out=out", "--json")[1]
    (orders,) = Path("out/slurm").glob("runs-*.json")
    packed = [name for job in json.loads(orders.read_text())["jobs"] for name in job]
    assert sorted(packed) == sorted(json.loads(output)["submitted"])


def test_every_round_has_the_same_workers_and_the_machine_is_probed_once(monkeypatch, trainer):
    pools, probes = [], []
    monkeypatch.setattr(Hardware, "probed", lambda device: probes.append(device) or Hardware("cpu"))
    monkeypatch.setattr(local, "run_allocated", lambda *x: pools.append(x[-1]) or trainer(*x))
    tempdiv.threshold()
    assert len(pools) > 2 and len(set(pools)) == len(probes) == 1


@pytest.mark.slow
def test_a_real_search_resumes_its_last_run_bit_for_bit(launch, tmp_path):
    settings = TINY | {"num_steps": 4, "M": 2**15, "pmc_period": None, "pmc_rollouts": None}
    Path("tiny.toml").write_text(toml(**settings))
    launch("threshold", "tiny.toml", "--out=out", cwd=tmp_path).communicate()
    last = Path("out", [*registered(Path("out"))[0].runs][-1])
    whole = last.rename("whole")
    launch("threshold", "tiny.toml", "--out=out", cwd=tmp_path).communicate()
    assert_same_run(last, whole)


@pytest.mark.parametrize(
    ("over", "column", "truth", "slope"),
    [
        ("R", "num_resamples", 300, 0.1),
        ("num-steps", "num_steps", 5000, -0.1),
        ("gamma", "mala_step_size", 0.003, 0.1),
    ],
)
def test_any_setting_is_searched_whichever_way_the_score_goes(
    command, trainer, over, column, truth, slope
):
    def end(folder, config):
        noise = 0.005 * (-1) ** config.seed
        finish(
            folder,
            config,
            0.5 + slope * np.log2(getattr(config, column) / truth) + noise,
            skill=0.99,
        )

    trainer.ending = end
    status, output, _ = command("threshold", f"--over={over}", "--out=out", "--json")
    (found,) = json.loads(output)["thresholds"]
    assert (status, found["finding"], column in found["settings"]) == (0, "narrow", False)
    assert found["low"] < truth < found["high"] and ("falls" in found["reason"]) == (slope < 0)
    assert set(tempdiv.results("out")["task_diversity"]) == {8}
    (mark,) = tempdiv.figure("out", x=over).axes[0].texts
    assert mark.xy[0] == pytest.approx(found["threshold"])
