"""Thresholds, their ratios and the search, on curves whose crossings are known."""

import itertools
import math

import numpy as np
import pytest
import search as simulation
from scipy import stats

from tempdiv import analysis
from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.ratio import ratio
from tempdiv.thresholds.search import Search

SEARCH = Search(simulation.SIZES[:16], start=8, within=1.5)


def line(truth):
    return lambda size: 0.5 + 0.15 * np.log2(size / truth)


def on_grid(mean, sizes, of_seeds, noise=0.0, key=0):
    rng = np.random.default_rng(key)
    cells = itertools.product(sizes, enumerate(of_seeds))
    runs = [(M, seed, mean(M) + own + noise * rng.normal()) for M, (seed, own) in cells]
    return Curve.of(runs, 0.5)


def follow(mean, runs=()):
    runs = list(runs)
    while sizes := SEARCH.next_sizes(Curve.of(runs, 0.5), 2):
        for size in sizes:
            runs.append((size, len(runs), mean(size) + 0.005 * (-1) ** len(runs)))
    return Curve.of(runs, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        ("search, 2 at once", "straight", 0.05, 0.0),
        ("steps of 2, 3 seeds", "steep", 0.015, 0.8),
        ("steps of 4, 5 seeds", "bent like the skill", 0.015, 0.0),
        ("either way, falling", "bent like the skill", 0.05, 0.0),
    ],
)
def test_intervals_hold_the_truth_on_the_hardest_kinds_of_curve(kind):
    found = simulation.measure(*kind, trials=150)
    assert min(found["coverage"], found["ratio_coverage"]) >= 0.9


def test_with_many_runs_close_together_the_interval_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    sizes = np.repeat([18, 20, 22], 60)
    values = line(20)(sizes) + 0.06 * rng.normal(size=len(sizes))
    wide = [(M, 1000 + i, line(20)(M)) for i, M in enumerate([10, 14, 28, 40] * 5)]
    found = Curve.of([*zip(sizes, range(180), values, strict=True), *wide], 0.5).threshold
    half = stats.t.ppf(0.975, 179) * stats.sem(values) / 0.15
    assert np.log2(found.high / found.low) / 2 == pytest.approx(half, rel=0.2)


def test_a_coarse_grid_allows_for_the_bend_between_its_sizes():
    bent = simulation.SHAPES["bent like the skill"]
    curve = on_grid(lambda M: bent(np.log2(M / 32)), [16, 64, 256], [-0.004, 0, 0.004])
    assert curve.threshold.low < 32 < curve.threshold.high


def test_seeds_that_agree_exactly_still_leave_an_interval():
    found = analysis.threshold({4: [0.3] * 3, 8: [0.5] * 3, 16: [0.7] * 3})
    assert found.low < 0.99 * found.estimate and found.estimate == pytest.approx(8, rel=0.01)


def test_a_seed_that_is_lucky_at_every_size_counts_once():
    sizes, luck = [8, 11, 16, 23, 32], [-0.05, -0.02, 0.01, 0.06]
    shared = on_grid(line(16), sizes, luck, noise=0.005)
    apart = Curve(shared.sizes, np.arange(len(shared), dtype=float), shared.values, 0.5)
    widths = [np.log(x.threshold.high / x.threshold.low) for x in (shared, apart)]
    assert widths[0] > 1.3 * widths[1]


def test_a_ratio_uses_the_pairing_of_seeds():
    sizes, luck = [8, 11, 16, 23, 32], [-0.08, -0.03, 0, 0.04, 0.07]
    control = on_grid(line(18), sizes, luck, noise=0.005)
    paired = on_grid(line(15), sizes, luck, noise=0.005, key=1)
    other_seeds = Curve(paired.sizes, paired.seeds + 10, paired.values, 0.5)
    assert ratio(paired, control).low < 15 / 18 < ratio(paired, control).high < 1
    assert ratio(other_seeds, control).high > 1


@pytest.mark.parametrize("truth", [1.5, 5, 23, 180])
def test_a_search_finds_a_crossing_on_either_side_of_its_start(truth):
    curve = follow(line(truth))
    assert (SEARCH.finding(curve), len(curve) <= 12) == ("narrow", True)
    assert curve.threshold.estimate == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize(("height", "end"), [(0.2, SEARCH.sizes[-1]), (0.9, 1)])
def test_a_flat_curve_has_no_crossing_only_once_the_end_of_the_range_has_its_seeds(height, end):
    curve = follow(lambda size: height)
    assert (SEARCH.finding(curve), np.sum(curve.sizes == end)) == ("no crossing", 3)
    assert SEARCH.finding(curve.only(curve.seeds < 3)) == "too few runs"


def test_an_early_crossing_is_checked_and_withholds_the_number_only_if_it_is_real():
    early = [(2, 0, 0.6), (8, 1, line(45)(8))]
    assert SEARCH.finding(follow(line(45), early)) == "narrow"
    twice = follow(lambda size: 0.6 if size == 2 else line(45)(size), early)
    assert SEARCH.finding(twice) == "crosses twice"


def test_one_seed_gives_a_crossing_but_no_interval():
    found = analysis.threshold({4: [0.25], 16: [0.75]})
    assert found.estimate == pytest.approx(8) and math.isnan(found.low)
