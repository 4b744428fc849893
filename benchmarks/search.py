"""How often a threshold's interval, and a ratio's, holds the truth on simulated curves.

python benchmarks/search.py [--trials 400] [--out docs/tables/search_coverage.csv]

Each trial has two curves with the same seeds. The first crosses ½ at an M between 6 and 96. The
second has a shape of its own, and crosses at between a third of that M and the same. Real scores
rise by 0.14 to 0.35 for each doubling of M, and their standard deviation over seeds is from 0.01
to 0.06. Here it is greatest at low M, and the noise is skewed towards poor seeds.
"""

import argparse
import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from tempdiv.store.csv_files import write_csv
from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.ratio import ratio
from tempdiv.thresholds.search import Search

SIZES = sorted({round(2 ** (power / 2)) for power in range(33)})

# The mean score, x doublings of M above the threshold.
SHAPES = {
    "straight": lambda x: 0.5 + 0.15 * x,
    "steep": lambda x: 0.5 + 0.3 * np.tanh(1.2 * x),
    "bent up": lambda x: 0.5 * 2 ** (0.5 * x),
    "bent down": lambda x: 1 - 0.5 * 2 ** (-0.6 * x),
    "bent like the skill": lambda x: 0.75 - 0.25 * 2 ** (-1.2 * x),
    "kinked": lambda x: 0.5 + np.minimum(0.22 * x, 0.03 + 0.12 * x),
}
NOISES = (0.015, 0.05)
CORRELATIONS = (0.0, 0.8)


def make_runs(rng, shape, truth, noise, correlation, of_seeds):
    """A function from a run's M and seed to its row in a `Curve`."""

    def run(size, seed):
        x = np.log2(size / truth)
        luck = np.sqrt(correlation) * of_seeds[seed] + np.sqrt(1 - correlation) * rng.normal()
        skewed = (1 - np.exp(0.2 * luck - 0.02)) / 0.2
        spread = noise * 2 ** (-0.25 * np.clip(x, -2, 2))
        return size, seed, np.clip(SHAPES[shape](x) + spread * skewed, 0, 1)

    return run


def searched(run, max_runs, at_once):
    search, rows = Search(SIZES, start=8, within=1.5), []
    while sizes := search.next_sizes(Curve.of(rows, 0.5), min(at_once, max_runs - len(rows))):
        rows += [run(size, seed) for seed, size in enumerate(sizes, len(rows))]
    return Curve.of(rows, 0.5)


def on_grid(run, step, seeds):
    sizes = step ** np.arange(round(np.log(1024) / np.log(step)) + 1)
    return Curve.of(itertools.starmap(run, itertools.product(sizes, range(seeds))), 0.5)


def either_way(run, falls):
    """A search that is not told which way its curve goes, as with `--over`."""
    values, start = ([1 / size for size in SIZES[::-1]], 1 / 8) if falls else (SIZES, 8)
    search, rows = Search(values, start, within=1.5), []
    while sizes := search.next_sizes(Curve.of(rows, 0.5, may_fall=True), min(2, 40 - len(rows))):
        for seed, size in enumerate(sizes, len(rows)):
            rows.append((size, *run(1 / size if falls else size, seed)[1:]))
    curve = Curve.of(rows, 0.5, may_fall=True)
    # The truth is stated for the rising twin, so a falling curve is turned back to be judged.
    return dataclasses.replace(curve.mirrored, may_fall=True) if falls else curve


DESIGNS = {
    "either way, rising": lambda run: either_way(run, falls=False),
    "either way, falling": lambda run: either_way(run, falls=True),
    "search, 2 at once": lambda run: searched(run, max_runs=40, at_once=2),
    "search, 10 at once": lambda run: searched(run, max_runs=40, at_once=10),
    "steps of 2, 3 seeds": lambda run: on_grid(run, step=2, seeds=3),
    "steps of 4, 5 seeds": lambda run: on_grid(run, step=4, seeds=5),
}


def trial(rng, design, shape, noise, correlation):
    of_seeds = rng.normal(size=40)
    truth, factor = 6 * 16 ** rng.random(), 3 ** -rng.random()
    first, second = (
        DESIGNS[design](make_runs(rng, own_shape, own_truth, noise, correlation, of_seeds))
        for own_shape, own_truth in [(shape, truth), (rng.choice(list(SHAPES)), truth * factor)]
    )
    found, relative = first.threshold, ratio(second, first)
    return {
        "coverage": found.low <= truth <= found.high,
        "ratio_coverage": relative.low <= factor <= relative.high if relative.low >= 0 else np.nan,
        "width": found.high / found.low if found.low else np.inf,
        "runs": len(first),
    }


def measure(design, shape, noise, correlation, trials):
    """A trial that gives no interval for its threshold counts as a miss."""
    rng = np.random.default_rng(0)
    ends = pd.DataFrame([trial(rng, design, shape, noise, correlation) for _ in range(trials)])
    return {
        "coverage": ends["coverage"].mean(),
        "ratio_coverage": ends["ratio_coverage"].mean(),
        "median_width": ends["width"].median(),
        "mean_runs": ends["runs"].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--out", type=Path, default=Path("docs/tables/search_coverage.csv"))
    arguments = parser.parse_args()
    names = ["design", "shape", "noise", "correlation"]
    rows = [
        dict(zip(names, kind, strict=True)) | measure(*kind, arguments.trials)
        for kind in itertools.product(DESIGNS, SHAPES, NOISES, CORRELATIONS)
    ]
    write_csv(table := pd.DataFrame(rows).round(3), arguments.out)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
