"""A table of docs/results-priors.md: each model's error under three ways of shifting its tasks.

python benchmarks/protocols.py FOLDER [--out docs/tables/protocols.csv]

FOLDER has the runs of `tempdiv sweep tails`. The three ways are the paper's text, which is
`--shift`, and the two of examples/priors_protocol.py, which follow its released code.
"""

import argparse
import runpy
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import pandas as pd

import tempdiv
from tempdiv import analysis
from tempdiv.instruments.conditions import Shift
from tempdiv.store.writing import write_csv

PLUGIN = runpy.run_path(str(Path(__file__).parents[1] / "examples/priors_protocol.py"))
CONDITIONS = [Shift(), PLUGIN["ScaledShift"](), PLUGIN["JointShift"]()]
SHIFTS = [0.0, 1.0, 2.0, 4.0]


@eqx.filter_jit
def last_error(model, problem, key, shift, which: int, count: int):
    """The model's `mse_last` on `count` sequences, under the condition of number `which`."""

    def draw(index):
        return CONDITIONS[which].draw(problem, jax.random.fold_in(key, index), shift)

    return analysis.target_errors(model, {}, draw, count)["model"]["mse"][-1]


def measure(folder: Path) -> pd.DataFrame:
    """A row for each run, condition and shift."""
    rows = []
    for name, config in tempdiv.read_sweep("tails").runs.items():
        run = tempdiv.load(folder / name)
        problem, count = run.experiment.posed, config.eval_batch_size
        for which, condition in enumerate(CONDITIONS):
            key = condition.key(run.key)
            for shift in SHIFTS:
                error = last_error(run.model, problem, key, jnp.float32(shift), which, count)
                cell = name.partition("/")[0]
                rows.append((cell, condition.name, shift, float(error)))
    return pd.DataFrame(rows, columns=["cell", "condition", "shift", "mse_last"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/tables/protocols.csv"))
    arguments = parser.parse_args()
    by_cell = measure(arguments.folder).groupby(["cell", "condition", "shift"], sort=False)
    table = by_cell["mse_last"].agg(mse_last="mean", mse_last_sem="sem", seeds="count")
    write_csv(table.reset_index(), arguments.out)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
