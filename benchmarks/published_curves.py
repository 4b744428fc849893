"""Hold trained transformers to two curves that others published.

tempdiv sweep benchmarks/published_curves.toml --plugin benchmarks/doubled_residual.py
python benchmarks/published_curves.py runs/published_curves [--out docs/tables/published_curves.csv]

In regression, the published values are the mean and the standard deviation over the five seeds in
`analysis/L2H4Minf/evals_over_time.pt` of `timaeus-research/icl`. They are of the mean squared
distance to ridge on new tasks.

On urns, they are read by eye from the one seed in `main_analysis.ipynb` of
`DanielWurgaft/rational-icl` (Wurgaft et al. 2025). Each is the step at which, on the training
tasks, the model becomes nearer the memorising rule than the generalising one.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from bft_pmc import distance

import tempdiv
from tempdiv.instruments import Subject
from tempdiv.store.csv_files import write_csv

TO_RIDGE = {
    2843: (1.90, 0.16),
    4832: (1.03, 0.10),
    10_704: (0.422, 0.020),
    23_711: (0.259, 0.009),
    52_524: (0.233, 0.006),
}
CROSSINGS = {16: 230, 32: 1300, 64: 4600, 128: 20_000}


def distances_to_ridge(run: Path) -> Iterator[tuple]:
    for checkpoint in tempdiv.checkpoints(run):
        if checkpoint.step in TO_RIDGE:
            delta = tempdiv.evaluate(checkpoint, eval_batch_size=16_384)["ood_delta_ridge"]
            ours = delta * checkpoint.config.task_dim
            yield "distance to ridge at a step", checkpoint.step, *TO_RIDGE[checkpoint.step], ours


def crossing_step(run: Path) -> Iterator[tuple]:
    """The step after which the symmetrised KL to the memorising rule stays the smaller."""
    subject, rng = Subject.of(run), np.random.default_rng(0)
    urns = np.asarray(tempdiv.load(run).tasks, np.float64)
    urns /= urns.sum(axis=1, keepdims=True)
    length = subject.experiment.process.num_examples
    tokens = np.int32([rng.choice(len(urn), length, p=urn) for urn in rng.choice(urns, 512)])
    prompts = np.zeros((*tokens.shape, 0), np.float32), tokens
    rules = subject.problem.references(subject.tasks)
    rules = {name: jax.jit(jax.vmap(rule))(*prompts) for name, rule in rules.items()}
    predict = jax.jit(lambda model: model.predict(*prompts).mean())

    steps, leads = [], []
    for checkpoint in tempdiv.checkpoints(run):
        to = functools.partial(distance, predict(checkpoint.model))
        steps.append(checkpoint.step)
        leads.append(to(rules["generalising"]) - to(rules["memorising"]))
    before = np.flatnonzero(np.array(leads) < 0)[-1]
    pair = slice(before, before + 2)
    ours = np.exp(np.interp(0, leads[pair], np.log(steps[pair]), right=np.inf))
    yield "crossing step at an M", len(urns), CROSSINGS[len(urns)], np.nan, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/tables/published_curves.csv"))
    arguments = parser.parse_args()
    tempdiv.load_plugins(Path(__file__).with_name("doubled_residual.py"))
    measures = {"regression": distances_to_ridge, "urn": crossing_step}
    rows = [
        (*row, run.model, run.seed)
        for run in tempdiv.results(arguments.folder).query("state == 'done'").itertuples()
        for row in measures[run.process](arguments.folder / run.run)
    ]
    columns = ["quantity", "at", "theirs", "their_sd", "ours", "model", "seed"]
    table = pd.DataFrame(rows, columns=columns).sort_values(["quantity", "at", "model", "seed"])
    write_csv(table, arguments.out)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
