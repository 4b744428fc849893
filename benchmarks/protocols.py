"""A table of docs/results-priors.md: Gaussian models' errors under three ways of shifting tasks.

python benchmarks/protocols.py FOLDER [--out docs/tables/protocols.csv]

FOLDER has the runs of `tempdiv sweep tails`. The three ways are the paper's text, which is
`--shift`, and the two of examples/priors_protocol.py, which follow its released code.
"""

import argparse
import itertools
import runpy
from pathlib import Path

import equinox as eqx
import pandas as pd

import tempdiv
from tempdiv.analysis.shift import target_errors
from tempdiv.instruments import Subject
from tempdiv.instruments.conditions import Shift
from tempdiv.instruments.trials import Trial, prepare
from tempdiv.store.csv_files import write_csv

PLUGIN = runpy.run_path(str(Path(__file__).parents[1] / "examples/priors_protocol.py"))
CONDITIONS = [Shift(), PLUGIN["ScaledShift"](), PLUGIN["JointShift"]()]
SHIFTS = [0.0, 1.0, 2.0, 4.0]


@eqx.filter_jit
def last_error(model, trial: Trial, count: int):
    """The model's `mse_last` on `count` sequences. The dear baselines of `eval` are left out."""
    return target_errors(model, {}, lambda i: trial.draw(i), count)["model"]["mse"][-1]


def measure(folder: Path) -> pd.DataFrame:
    """A row for each run of an unweighted Gaussian prior, condition and shift."""
    rows = []
    for name, config in tempdiv.read_sweep("tails").runs.items():
        if config.prior != "gaussian" or config.reweight:
            continue
        subject, cell = Subject.of(folder / name), name.partition("/")[0]
        for condition, shift in itertools.product(CONDITIONS, SHIFTS):
            trial = prepare(subject, condition, shift)
            error = last_error(subject.model, trial, config.eval_batch_size)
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
