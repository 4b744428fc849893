import dataclasses
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from synthetic import still_share, write_run

import tempdiv
from tempdiv.analysis.law import WINDOWS, Evidence, faded, interval
from tempdiv.training.diversity import effective_diversity, replayed_diversity

SIZES, WINDOW = 2 ** np.arange(1, 10), 400


def known_share(size, rate):
    """The law on a stationary curve that is linear in log M between the trained values."""
    return np.interp(np.log(size * (1 + WINDOW * rate)), np.log(SIZES), still_share(SIZES))


@pytest.fixture(scope="module")
def lawful(tmp_path_factory):
    root = tmp_path_factory.mktemp("lawful")
    cells = [*itertools.product(SIZES, [1]), *itertools.product([4, 8], [31, 121])]
    for (size, sets), (seed, noise) in itertools.product(cells, enumerate([-0.01, 0, 0.01])):
        share = known_share(size, (sets - 1) / 12_000) + noise * (-1) ** (sets > 1)
        write_run(root, share, M=int(size), R=sets if sets > 1 else None, seed=seed)
    write_run(root, 0.9, off_line=5, M=2, R=121)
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
    assert tempdiv.forecast(lawful, M=4, gamma=0.005).share == pytest.approx(
        known_share(4, 0.005), abs=0.002
    )


def test_a_law_that_does_no_better_than_a_constant_is_said_to(tmp_path):
    for size, sets in [*itertools.product(SIZES, [None]), *itertools.product([4, 8], [31, 121])]:
        write_run(tmp_path, 0.6 if sets else still_share(size), M=int(size), R=sets)
    warnings = tempdiv.forecast(tmp_path, M=8, R=61).warnings
    assert [x for x in warnings if "the share no better than one constant" in x]


def test_a_task_that_has_gone_fades_exponentially():
    lags = np.arange(500, 1500, 10)  # One task went at each of these, and four are still there.
    sharp = 4 + np.clip((WINDOWS - 495) / 10, 0, len(lags))
    windows = (WINDOWS > 200) & (WINDOWS < 10_000)
    expected = 4 + np.exp(-lags / WINDOWS[windows, None]).sum(axis=1)
    np.testing.assert_allclose(faded(sharp)[windows], expected, rtol=0.01)


@pytest.mark.slow
def test_the_window_may_be_sharp_or_fading(lawful, command):
    phases = "--phase=[{num_steps = 600, R = 61}, {num_steps = 600}]"
    sharp, fading = (
        json.loads(command("forecast", lawful, phases, f"--window-shape={x}", "--json")[1])
        for x in ("sharp", "fading")
    )
    assert sharp["effective_diversity"] == pytest.approx(8)
    gone = 8 * 0.1 * WINDOW * (np.exp(-600 / WINDOW) - np.exp(-1200 / WINDOW))
    assert fading["effective_diversity"] == pytest.approx(8 + gone, rel=0.1)
    assert "give sharp or fading" in command("forecast", lawful, "--window-shape=soft")[2]


def test_intervals_cover_the_truth_as_often_as_they_claim():
    rng, cells = np.random.default_rng(0), np.array([*itertools.product([4, 8], [0.002, 0.01])])
    curves = np.array([size * (1 + rate * WINDOWS) for size, rate in cells])
    same_drift = {size: size * (1 + 0.005 * WINDOWS) for size in [1, 2, 4, 8, 16, 32]}
    checks = [
        (lambda x: x.window, True, WINDOW),
        (lambda x: x.predict(same_drift[8]), False, known_share(8, 0.005)),
        (lambda x: x.threshold(same_drift), True, 16 / 3),
    ]
    hits = []
    for _ in range(300):
        shared = rng.normal(0, 0.02, 4)  # A seed has the same first tasks in every cell.
        stationary, drifting = (
            x[:, None] + shared + rng.normal(0, 0.04, (len(x), 4))
            for x in (still_share(SIZES), known_share(*cells.T))
        )
        evidence = Evidence(SIZES, stationary, curves, drifting)
        law, refits = evidence.fit(), evidence.refits()
        ends = [(*interval(measure, law, refits, log), truth) for measure, log, truth in checks]
        hits.append([low <= truth <= high for low, high, truth in ends])
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.035)


def test_one_drifting_seed_gives_no_interval_and_another_learning_rate_no_window(lawful, tmp_path):
    shutil.copytree(lawful, tmp_path / "runs", ignore=shutil.ignore_patterns("*resample*"))
    write_run(tmp_path / "runs", known_share(4, 0.01), M=4, R=121)
    write_run(
        tmp_path / "runs",
        0.01,
        R=121,
        phase=[{"num_steps": 6000, "learning_rate": 1e-6}, {"num_steps": 6000}],
    )
    forecast = tempdiv.forecast(tmp_path / "runs", M=4, R=61)
    assert forecast.window == pytest.approx(WINDOW, rel=0.01)
    assert np.isnan(forecast.window_interval).all()


def test_a_cell_that_is_left_out_does_not_shape_its_own_forecast():
    curves = np.array([4 * (1 + rate * WINDOWS) for rate in (0.002, 0.01)])
    shares = np.array([[known_share(4, 0.002)], [0.9]])
    held_out = Evidence(SIZES, still_share(SIZES)[:, None], curves, shares).held_out()
    assert held_out[1] == pytest.approx(known_share(4, 0.01), abs=0.002)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"M": 512, "R": 61}, "outside the stationary runs"),
        ({"M": 8, "R": 1000}, "faster than any"),
        ({"M": 8, "gamma": 0.005}, "kind of drift (mala)"),
        ({"M": 2, "R": 61}, "Nearby runs were like neither"),
        ({"M": 8, "R": 61, "batch_size": 64}, "the runs have --batch-size 32"),
    ],
    ids=str,
)
def test_a_doubtful_forecast_says_why(lawful, settings, words):
    assert [x for x in tempdiv.forecast(lawful, **settings).warnings if words in x]


@pytest.mark.parametrize(
    ("gone", "words"), [("stationary", "a stationary series"), ("resample", "--R 100")]
)
def test_a_folder_that_cannot_be_fitted_says_which_runs_to_add(lawful, command, gone, words):
    shutil.copytree(lawful, "runs", ignore=shutil.ignore_patterns(f"*{gone}*"))
    status, _, errors = command("forecast", "runs", "--R=10")
    assert (status, words in errors) == (2, True)


@pytest.mark.slow
def test_the_collapse_puts_every_cell_at_its_effective_diversity(lawful, tmp_path):
    assert tmp_path / "collapse.png" in tempdiv.plot(lawful, tmp_path)
    cells = pd.read_csv(tmp_path / "collapse.csv").set_index("cell")["effective_diversity"]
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
def test_a_plugin_with_no_formula_and_phases_are_replayed(lawful, my_parts):
    tempdiv.load_plugins(my_parts)
    expected = tempdiv.forecast(lawful, M=8, period=25)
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
