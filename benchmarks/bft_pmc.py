"""Hold tempdiv's references, and a run of `full-urn`, to the published data of bft-pmc.

python benchmarks/bft_pmc.py DATA [--run RUN] [--out docs/tables/bft_pmc.csv]

DATA is the folder `paper_data` of `afiq-aswadi/bft-pmc` at 539deb3, under the MIT licence, and the
column `theirs` is copied from it. Every number is measured on their own prompts. On urns those are
128 sequences of only 16 tokens, and a distance is the mean of the KL divergence in both directions.
RUN is made by `tempdiv train --preset full-urn --M 1024 --out RUN`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import rel_entr

import tempdiv
from tempdiv import bayes
from tempdiv.instruments import Subject
from tempdiv.store.csv_files import write_csv

Row = tuple[str, int, float, float]


def published(data: Path, family: str) -> pd.DataFrame:
    """Their results, with a row for each M."""
    table = pd.read_csv(data / family / "sweep/metrics.csv")
    return table.drop_duplicates("num_tasks").set_index("num_tasks")


def ridge_errors(data: Path) -> Iterator[Row]:
    """Ridge's squared error over D, on their prompts from each set of training tasks."""
    ridge = jax.jit(jax.vmap(lambda xs, ys: bayes.ridge(xs, ys, noise_var=0.25, std=1.0)))
    for num_tasks, row in published(data, "lr").iterrows():
        prompts = np.load(data / f"lr/eval_datasets/{row['run_id']}.npz")
        xs, ys = prompts["memorising_xs"], prompts["memorising_ys"]
        ours = float(np.mean((ridge(xs, ys) - ys) ** 2)) / xs.shape[-1]
        yield "ridge's error", num_tasks, row["data_memorising/baseline_generalising_mse"], ours


def urn_prompts(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Their sequences of new urns, as tempdiv's inputs and labels."""
    tokens = np.load(data / "bau/eval_datasets/shared.npz")["generalising_tokens"]
    return np.zeros((*tokens.shape, 0), np.float32), tokens.astype(np.int32)


def distance(one: jax.Array, other: jax.Array) -> float:
    one, other = np.asarray(one, np.float64), np.asarray(other, np.float64)
    return (rel_entr(one, other) + rel_entr(other, one)).sum(axis=-1).mean() / 2


def urn_gaps(data: Path) -> Iterator[Row]:
    """Our memorising rule for their urns stands in for their model, where that is close to it."""
    problem, prompts = tempdiv.experiment("full-urn").posed, urn_prompts(data)
    for num_tasks, row in published(data, "bau").loc[:4].iterrows():
        urns = np.load(data / f"bau/eval_datasets/{row['run_id']}.npz")["theta_pool"]
        rules = problem.references(problem.held(urns)).values()
        ours = distance(*(jax.jit(jax.vmap(rule))(*prompts) for rule in rules))
        theirs = row["data_generalising/delta_vs_baseline_generalising"]
        yield "the urns' memorising rule to the generalising", num_tasks, theirs, ours


def run_distances(data: Path, run: Path) -> Iterator[Row]:
    """The run's model to each rule, beside their model for as many urns after 100,000 steps."""
    subject, prompts = Subject.of(run), urn_prompts(data)
    row = published(data, "bau").loc[len(subject.tasks)]
    model = subject.model.predict(*prompts).mean()
    for name, rule in subject.problem.references(subject.tasks).items():
        theirs = row[f"data_generalising/delta_vs_baseline_{name}"]
        ours = distance(model, jax.jit(jax.vmap(rule))(*prompts))
        quantity = f"a model to the {name} rule (ours at step {subject.step})"
        yield quantity, len(subject.tasks), theirs, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/tables/bft_pmc.csv"))
    arguments = parser.parse_args()
    rows = [*ridge_errors(arguments.data), *urn_gaps(arguments.data)]
    if arguments.run:
        rows += run_distances(arguments.data, arguments.run)
    table = pd.DataFrame(rows, columns=["quantity", "task_diversity", "theirs", "ours"])
    write_csv(table, arguments.out)
    print(table.to_string(index=False, float_format="{:.8f}".format))


if __name__ == "__main__":
    main()
