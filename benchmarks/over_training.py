"""The study `time`: its figure, its thresholds, the weights' norms, and a rival to averaging.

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
from tempdiv.analysis.measures import SCORE
from tempdiv.analysis.verdict import LATE
from tempdiv.store.csv_files import write_csv
from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.ratio import ratio

STEPS = {"urn": [4000, 16_000, 64_000], "regression": [3000, 6000, 12_000]}


def thresholds(folder: Path) -> pd.DataFrame:
    """Each threshold at three steps, and its ratio to that at the one before, with paired seeds."""
    lengths = " or ".join(f"num_steps == {steps[-1]}" for steps in STEPS.values())
    rows, names = [], ["process", "drift", "optimiser"]
    for cell, own in tempdiv.histories(folder).query(lengths).groupby(names):
        labels, earlier = dict(zip(names, cell, strict=True)), None
        for step in STEPS[labels["process"]]:
            late = own[own["step"].between((1 - LATE) * step, step, "right")]
            runs = late.groupby(["task_diversity", "seed"], as_index=False)["score"].mean()
            curve = Curve.of(runs.to_numpy(), SCORE.level)
            row = dict(zip(["threshold", "low", "high"], curve.threshold, strict=True))
            if earlier:
                row |= zip(["ratio", "ratio_low", "ratio_high"], ratio(curve, earlier), strict=True)
            rows.append(labels | {"step": step} | row)
            earlier = curve
    return pd.DataFrame(rows)


def norms(folder: Path) -> pd.DataFrame:
    """The mean norm of a drifting model's attention weights, and of all its weights."""
    runs = tempdiv.results(folder).query("num_steps == 64000 and nonstat == 'resample'")
    rows = [
        (run.optimiser, kept.step, norm(kept.model.blocks[0].attention), norm(kept.model))
        for run in runs.query("state == 'done'").itertuples()
        for kept in tempdiv.checkpoints(folder / run.run)
    ]
    table = pd.DataFrame(rows, columns=["optimiser", "step", "attention", "all"])
    return table.groupby(["optimiser", "step"], as_index=False).mean()


def norm(weights) -> float:
    return float(optax.tree.norm(weights))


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


def averaging(folder: Path) -> pd.DataFrame:
    """The mean score of each run and of its rival, with their standard errors over seeds."""
    runs = (
        tempdiv.results(folder).query("num_steps == 16000 and state == 'done'").fillna({"ema": 0})
    )
    rivals = []
    for row in runs.itertuples():
        run = tempdiv.load(folder / row.run)
        rival = tempdiv.wrap(memoriser_of_the_horizon(run, row.ema), run.config)
        rivals.append(tempdiv.verdict(rival).score)
    cells = runs.assign(rival_score=rivals).groupby(["drift", "task_diversity", "ema"])
    measures = cells[["score", "rival_score", "id_loss"]]
    return measures.mean().join(measures.sem().add_suffix("_sem")).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs"))
    arguments = parser.parse_args()
    figure = tempdiv.figure(
        arguments.folder,
        x="step",
        y="threshold",
        hue="drift",
        col="process",
        where={"num_steps": [steps[-1] for steps in STEPS.values()], "optimiser": "adam"},
    )
    figure.savefig(arguments.out / "figures/threshold_over_training.png", dpi=120)
    for make in (thresholds, norms, averaging):
        table = make(arguments.folder)
        write_csv(table, arguments.out / f"tables/time_{make.__name__}.csv")
        print(table.to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
