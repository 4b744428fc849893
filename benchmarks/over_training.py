"""The figure of the study `time`, and its controls: the weights' norms, and a rival to averaging.

python benchmarks/over_training.py FOLDER [--out docs]

FOLDER has the runs of `tempdiv sweep time`. The rival is the exact memoriser of every task that a
run has trained on, which weighs each step's tasks as the average weighs that step's weights.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
from scipy.special import softmax

import tempdiv
from tempdiv import schedules
from tempdiv.store.csv_files import write_csv


def norms(folder: Path, runs: pd.DataFrame) -> pd.DataFrame:
    """The mean norm of all of a drifting model's weights, at each kept checkpoint."""
    rows = [
        (run.optimiser, checkpoint.step, float(optax.tree.norm(checkpoint.model)))
        for run in runs.query("num_steps == 64000 and nonstat == 'resample'").itertuples()
        for checkpoint in tempdiv.checkpoints(folder / run.run)
    ]
    table = pd.DataFrame(rows, columns=["optimiser", "step", "norm"])
    return table.groupby(["optimiser", "step"], as_index=False)["norm"].mean()


def memoriser_of_the_horizon(run: tempdiv.Checkpoint, decay: float):
    """A function from tokens to that memoriser's predictions, for `tempdiv.wrap`."""
    experiment, key = run.experiment, jax.random.key(run.config.seed)
    history = np.asarray(schedules.replay(experiment.schedule, key, run.step))
    steps, size, _ = history.shape
    logits, places = np.unique(history.reshape(steps * size, -1), axis=0, return_inverse=True)
    chances = np.bincount(places, np.repeat(decay ** np.arange(steps)[::-1], size))
    urns = np.asarray(experiment.process.probabilities(logits), np.float64)
    urns, chances = urns[chances > 0], chances[chances > 0]

    def predict(tokens: np.ndarray) -> np.ndarray:
        likelihoods = np.log(urns).T[tokens]
        earlier = likelihoods.cumsum(axis=1) - likelihoods
        return softmax(np.log(chances) + earlier, axis=-1) @ urns

    return predict


def averaging(folder: Path, runs: pd.DataFrame) -> pd.DataFrame:
    """The mean score of each run and of its rival, with their standard errors over seeds."""
    runs = runs.query("num_steps == 16000").fillna({"ema": 0})
    rivals = []
    for row in runs.itertuples():
        run = tempdiv.load(folder / row.run)
        rival = tempdiv.wrap(memoriser_of_the_horizon(run, row.ema), run.config)
        rivals.append(tempdiv.verdict(rival).score)
    cells = runs.assign(rival_score=rivals).groupby(["drift", "task_diversity", "ema"])
    measures = cells[["score", "rival_score", "id_loss"]]
    return measures.mean().join(measures.sem(), rsuffix="_sem").reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs"))
    arguments = parser.parse_args()
    runs = tempdiv.results(arguments.folder).query("process == 'urn' and state == 'done'")
    for make in (norms, averaging):
        table = make(arguments.folder, runs)
        write_csv(table, arguments.out / f"tables/time_{make.__name__}.csv")
        print(table.to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
