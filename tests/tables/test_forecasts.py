import dataclasses
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from synthetic import stationary_share, write_run

import tempdiv
from tempdiv.store.finding import find_runs
from tempdiv.store.sweeps import Sweep
from tempdiv.studies.law import forecast as forecasts
from tempdiv.studies.law.fit import WINDOWS, Evidence, faded
from tempdiv.studies.law.series import series_of
from tempdiv.sweeps.folder import register
from tempdiv.tables.reading import read
from tempdiv.training.diversity import effective_diversity, replayed_diversity

SIZES, WINDOW = 2 ** np.arange(1, 10), 400


def known_share(size, rate):
    """The law on a stationary curve that is linear in log M between the trained values."""
    return np.interp(np.log(size * (1 + WINDOW * rate)), np.log(SIZES), stationary_share(SIZES))


def write_cell(root, share, skill=None, **settings):
    for seed, noise in enumerate([-0.01, 0, 0.01]):
        own_skill = None if skill is None else skill + noise
        write_run(root, share + noise, skill=own_skill, seed=seed, **settings)


def copy(lawful, root, *gone):
    return shutil.copytree(lawful, root / "runs", ignore=shutil.ignore_patterns(*gone))


@pytest.fixture(scope="module")
def lawful(tmp_path_factory):
    root = tmp_path_factory.mktemp("lawful")
    cells = [*itertools.product(SIZES, [1]), *itertools.product([4, 8], [31, 121])]
    for (size, sets), (seed, noise) in itertools.product(cells, enumerate([-0.01, 0, 0.01])):
        share = known_share(size, (sets - 1) / 12_000) + noise * (-1) ** (sets > 1)
        write_run(root, share, M=int(size), R=sets if sets > 1 else None, seed=seed)
    write_run(root, 0.9, off_line=5, skill=0.1, M=2, R=121)
    return root


def test_a_known_window_gives_its_shares_and_thresholds(lawful, command):
    forecast = json.loads(command("forecast", lawful, "--M=8", "--R=61", "--json")[1])
    expected = {"window": WINDOW, "share": known_share(8, 0.005), "threshold": 16 / 3}
    for name, value in expected.items():
        assert forecast[name] == pytest.approx(value, rel=0.005)
        assert forecast[f"{name}_interval"][0] < value < forecast[f"{name}_interval"][1]
    errors = forecast["errors"]
    assert errors["law"] < 0.001 < 0.1 < min(errors["no_window"], errors["total"])
    sizes, rates = np.array([*itertools.product([4, 8], [0.0025, 0.01])]).T
    shares = known_share(sizes, rates)
    others = [np.delete(shares, i).mean() for i in range(4)]
    midpoints = (known_share(sizes, 0) + known_share(sizes, rates * 12_000 / WINDOW)) / 2
    for name, guesses in {"constant": others, "midpoint": midpoints}.items():
        assert errors[name] == pytest.approx(np.sqrt(np.mean((shares - guesses) ** 2)), abs=1e-4)
    assert forecast["skill"]["value"] == pytest.approx(expected["share"] + 0.25, rel=0.005)
    assert forecast["skill"]["threshold"] == pytest.approx(expected["threshold"], rel=0.005)
    assert errors["noise"] == pytest.approx(0.01 / 3**0.5)
    assert forecast["warnings"] == []


def test_a_threshold_is_not_followed_below_the_tested_runs(lawful, command):
    forecast = tempdiv.forecast(lawful, M=4, R=121)  # By the law it is 16 / 5.
    assert (forecast.threshold, forecast.least) == (0, 4)
    assert "under 4" in command("forecast", lawful, "--M=4", "--R=121")[1]


def test_no_threshold_is_given_past_the_stationary_runs(lawful, tmp_path):
    runs = copy(lawful, tmp_path, *(f"*_M{size}_*" for size in SIZES[3:]), "*R121")
    write_cell(runs, known_share(4, 0.00125), M=4, R=16)
    forecast = tempdiv.forecast(runs, M=4, R=21)
    assert forecast.share == pytest.approx(known_share(4, 20 / 12_000), abs=0.002)
    assert np.isnan([forecast.threshold, *forecast.threshold_interval]).all()
    assert "The share has no threshold" in forecast.warnings[0]


def test_a_measure_that_a_constant_predicts_as_well_has_no_forecast(lawful, tmp_path, command):
    runs, cells = copy(lawful, tmp_path, "*resample*"), [*itertools.product([4, 8], [31, 121])]
    for size, sets in cells:
        write_cell(runs, 0.6, known_share(size, (sets - 1) / 12_000) + 0.25, M=size, R=sets)
    forecast = tempdiv.forecast(runs, M=8, R=61)
    assert np.isnan([forecast.share, *forecast.share_interval, forecast.threshold]).all()
    assert forecast.skill.value == pytest.approx(known_share(8, 0.005) + 0.25, rel=0.005)
    status, output, errors = command("forecast", runs, "--M=8", "--R=61")
    assert (status, "share" in output, "no better than one constant" in errors) == (0, False, True)

    for size, sets in cells:
        write_cell(runs, 0.6, M=size, R=sets)
    with pytest.raises(tempdiv.InputError, match=r"share .* against 0\.000.* skill .* against"):
        tempdiv.forecast(runs, M=8, R=61)


@pytest.mark.parametrize("off_line", [0, 5], ids=["usable", "like neither"])
def test_a_cell_that_the_law_misses_is_within_its_interval(lawful, tmp_path, off_line):
    runs, share = copy(lawful, tmp_path), known_share(8, 0.005) - 0.1
    write_cell(runs, share, off_line=off_line, M=8, R=61)
    forecast = tempdiv.forecast(runs, M=8, R=61)
    assert forecast.share_interval[0] < share < forecast.share - 0.05
    assert forecast.skill.interval[0] < share + 0.25
    assert forecast.threshold_interval[1] > 8  # The cell is at the level.


def test_a_kind_of_drift_that_the_law_misses_has_wider_intervals(lawful, tmp_path):
    runs = copy(lawful, tmp_path)
    write_cell(runs, known_share(8, 0.005) - 0.1, M=8, gamma=0.005)
    walk, resampled = (tempdiv.forecast(runs, M=8, **x) for x in ({"gamma": 0.005}, {"R": 61}))
    assert np.ptp(walk.share_interval) > 1.5 * np.ptp(resampled.share_interval)


def test_a_task_that_has_gone_fades_exponentially():
    lags = np.arange(500, 1500, 10)  # One task went at each of these, and four are still there.
    sharp = 4 + np.clip((WINDOWS - 495) / 10, 0, len(lags))
    windows = (WINDOWS > 200) & (WINDOWS < 10_000)
    expected = 4 + np.exp(-lags / WINDOWS[windows, None]).sum(axis=1)
    np.testing.assert_allclose(faded(sharp)[windows], expected, rtol=0.01)


@pytest.mark.slow
def test_the_window_may_be_sharp_or_fading(lawful, tmp_path, command):
    runs = copy(lawful, tmp_path)
    write_cell(
        runs, known_share(8, 0.005), phase=[{"num_steps": 6000}, {"num_steps": 6000, "R": 31}]
    )
    phases = "--phase=[{num_steps = 11400, R = 115, M = 8}, {num_steps = 600}]"
    sharp, fading = (
        json.loads(command("forecast", runs, phases, f"--window-shape={x}", "--json")[1])
        for x in ("sharp", "fading")
    )
    assert sharp["effective_diversity"] == pytest.approx(8)
    gone = 8 * 0.01 * fading["window"] * np.exp(-600 / fading["window"])
    assert fading["effective_diversity"] == pytest.approx(8 + gone, rel=0.1)
    assert "give sharp or fading" in command("forecast", lawful, "--window-shape=soft")[2]


@pytest.mark.slow
def test_intervals_cover_the_truth_where_the_law_holds_roughly(tmp_path):
    """Each drifting cell's true mean is off the law by a normal draw, as is the one to predict."""
    roughness, drifts = 0.1, [*itertools.product([2, 4, 8], [11, 31, 121])]
    for size, sets in [*itertools.product(SIZES, [None]), *drifts]:
        write_run(tmp_path, 0.5, M=int(size), R=sets)
    (series,) = series_of(read([tmp_path]))
    base, rng, hits = forecasts._shared_settings(series), np.random.default_rng(0), []

    def drawn(cell, shared):
        sets = cell.config.num_resamples or 1
        mean = known_share(cell.config.num_tasks, (sets - 1) / 12_000)
        shares = mean + rng.normal(0, roughness) * (sets > 1) + shared + rng.normal(0, 0.04, 4)
        return dataclasses.replace(cell, seeds=pd.DataFrame({"share": shares, "doubt": ""}))

    for _ in range(200):
        shared = rng.normal(0, 0.02, 4)  # A seed has the same first tasks in every cell.
        noisy = dataclasses.replace(series, cells=[drawn(cell, shared) for cell in series.cells])
        found = forecasts._predict(noisy, base, {"task_diversity": 8, "num_resamples": 61})
        if found.refusal:
            continue
        miss = rng.normal(0, roughness)
        threshold = np.exp(np.interp(0.5 - miss, stationary_share(SIZES), np.log(SIZES))) / 3
        checks = [
            (found.interval, known_share(8, 0.005) + miss),
            (found.threshold_interval, threshold if threshold > found.least else 0),
        ]
        hits.append([low <= truth <= high for (low, high), truth in checks])
    assert len(hits) > 100
    assert (np.mean(hits, axis=0) > 0.92).all()  # Two standard errors under 0.95.


def test_a_run_whose_phases_change_the_learning_rate_shapes_no_window(lawful, tmp_path):
    runs, phases = copy(lawful, tmp_path), [{"num_steps": 6000, "learning_rate": 1e-6}]
    write_run(runs, 0.01, R=121, phase=[*phases, {"num_steps": 6000}])
    assert tempdiv.forecast(runs, M=4, R=61).window == pytest.approx(WINDOW, rel=0.01)


def test_a_cell_that_is_left_out_does_not_shape_its_own_forecast():
    curves = np.array([4 * (1 + rate * WINDOWS) for rate in (0.002, 0.01)])
    shares = np.array([[known_share(4, 0.002)], [0.9]])
    held_out = Evidence(SIZES, stationary_share(SIZES)[:, None], curves, shares).held_out()
    assert held_out[1] == pytest.approx(known_share(4, 0.01), abs=0.002)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"M": 512, "R": 61}, "outside that of the cells"),
        ({"M": 8, "R": 1000}, "faster than any"),
        ({"M": 8, "gamma": 0.005}, r"kind of drift \(mala\)"),
        ({"M": 2, "R": 61}, "not tested under M = 4"),
        ({"M": 8, "pool_size": 30, "cycle_period": 20}, "does not cover a cycle"),
        ({"M": 8, "R": 61, "batch_size": 64}, "runs have --batch-size 32"),
    ],
    ids=str,
)
def test_a_run_unlike_those_that_tested_the_law_is_refused(lawful, settings, words):
    with pytest.raises(tempdiv.InputError, match=words):
        tempdiv.forecast(lawful, **settings)


@pytest.mark.parametrize(
    ("gone", "words"),
    [
        ("*stationary*", "a stationary series"),
        ("*resample*", "--R 100"),
        ("*R121", "the folder has 2"),
        ("seed-[12]", "train another seed"),
    ],
)
def test_a_folder_that_cannot_test_the_law_says_which_runs_to_add(
    lawful, tmp_path, command, gone, words
):
    copy(lawful, tmp_path, gone)
    status, _, errors = command("forecast", "runs", "--R=10")
    assert (status, words in errors) == (2, True)


@pytest.mark.slow
def test_the_collapse_is_drawn_on_request_with_each_cell_at_its_effective_diversity(
    lawful, tmp_path, figures
):
    root = copy(lawful, tmp_path)
    tempdiv.plot(root)
    assert figures and not [name for name in figures if "collapse" in name]
    register(Sweep(name="law", preset="small", figures=["collapse"], runs=find_runs(root)), root)
    assert root / "figures/law_collapse.png" in tempdiv.plot(root)
    cells = pd.read_csv(root / "figures/law_collapse.csv").set_index("cell")["effective_diversity"]
    assert cells[["small_M8_stationary", "small_M8_resample_R121"]].tolist() == pytest.approx(
        [8, 40], rel=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "drift",
    [
        {"R": 41},
        {"gamma": 0.01},
        {"R": 41, "moving_tasks": 2},
        {"cycle_period": 20, "pool_size": 30},
    ],
    ids=str,
)
def test_replayed_tasks_give_each_formula(drift):
    experiment, windows = tempdiv.experiment(num_steps=2000, **drift), np.array([0, 200, 1500])
    replayed = replayed_diversity(experiment, windows)
    np.testing.assert_allclose(replayed, effective_diversity(experiment, windows), rtol=0.08)


@pytest.mark.slow
def test_a_plugin_with_no_formula_and_phases_are_replayed(lawful, tmp_path, my_parts):
    tempdiv.load_plugins(my_parts)
    runs = copy(lawful, tmp_path)
    write_cell(runs, known_share(8 + WINDOW / 50, 0), M=8, period=50)
    expected = tempdiv.forecast(runs, M=8, period=25)
    assert expected.effective_diversity == pytest.approx(8 + WINDOW / 25, rel=0.01)
    usual = tempdiv.experiment(period=25)
    silent = type(
        "Silent", (type(usual.schedule),), {"diversity": lambda self, steps: np.nan * steps}
    )
    schedule = silent(*vars(usual.schedule).values())
    diversities = effective_diversity(
        dataclasses.replace(usual, schedule=schedule), np.array([WINDOW])
    )
    assert diversities == pytest.approx([24], abs=1)

    phases = [{"num_steps": 1000, "R": 101}, {"num_steps": 300, "M": 10}]
    diversities = effective_diversity(tempdiv.experiment(phase=phases), np.array([299, 400]))
    assert diversities == pytest.approx([10, 10 + 8 * 0.1 * 100], rel=0.08)
