"""Lu et al.'s transition in task diversity, from tempdiv's parts and examples/solvable.py.

python benchmarks/solvable.py [--table docs/tables/solvable.csv]

The table's columns `theirs` and `theirs_sem` are data of Lu et al. (PNAS 2025, arXiv 2405.11751):
`quick_and_easy_figure/saved_data` in `Pehlevan-Group/incontext-asymptotics-experiments` at 9f9b562,
under the MIT licence. Each is the error on new tasks less that on the training tasks, over 20
repeats, and their standard deviation over √20. This script fills in ours beside them, from seeds 0
to 19. Rows whose `fit` is "training" go through the training loop. The others solve least squares
on the run's frozen sequences, as Lu et al. do but for their negligible ridge of 10⁻⁶. `z` is
the difference from theirs, in its own standard errors.
"""

import argparse
import dataclasses
import runpy
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.linalg

import tempdiv
from tempdiv import schedules
from tempdiv.keys import Stream
from tempdiv.store.csv_files import write_csv

ROOT = Path(__file__).parents[1]
PLUGIN = runpy.run_path(str(ROOT / "examples/solvable.py"))
ALPHA, TAU, NOISE_VAR = 10, 10, 0.01


def setting(dim: int, kappa: float) -> tempdiv.Experiment:
    """κd tasks, and about τd² frozen sequences of αd examples and a query."""
    num_tasks = int(kappa * dim)
    return tempdiv.experiment(
        model="last-query",
        prior="sphere",
        D=dim,
        M=num_tasks,
        K=ALPHA * dim + 1,
        noise_var=NOISE_VAR,
        sequences_per_task=round(TAU * dim**2 / num_tasks),
        eval_batch_size=2,
        num_steps=600,
        batch_size=32,
    )


@eqx.filter_jit
def frozen_examples(experiment: tempdiv.Experiment, key: jax.Array, tasks: jax.Array):
    """For each of the run's frozen sequences, the features that Γ multiplies and the last label."""
    count, model = experiment.sequences_per_task, experiment.make_model(key)

    def example(i):
        index, number = jnp.divmod(i, count)
        sequence_key = jax.random.fold_in(Stream.FROZEN.key(key, index), number)
        drawn = experiment.process.sample(sequence_key, tasks[index])
        return jnp.outer(drawn.xs[-1], model.summary(drawn.xs, drawn.ys)).ravel(), drawn.ys[-1]

    return jax.lax.map(example, jnp.arange(len(tasks) * count))


def by_least_squares(experiment: tempdiv.Experiment, key: jax.Array):
    """The best Γ for the run's frozen sequences, and its tasks."""
    tasks = schedules.begin(experiment.schedule, key).tasks
    features, labels = (np.asarray(x, np.float64) for x in frozen_examples(experiment, key, tasks))
    gamma = scipy.linalg.solve(features.T @ features, features.T @ labels, assume_a="pos")
    return gamma.reshape(experiment.process.dim, -1), tasks


def no_references(prior, process, tasks) -> dict:
    """Ridge and dMMSE would take longer to compile than the model takes to train."""
    return {}


def by_training(experiment: tempdiv.Experiment, key: jax.Array):
    """The run's last Γ, and its tasks."""
    tasks = schedules.begin(experiment.schedule, key).tasks
    optimiser = PLUGIN["Newton"](tasks, experiment.process.num_examples, NOISE_VAR)
    experiment = dataclasses.replace(experiment, optimiser=optimiser, references=no_references)
    state, _ = tempdiv.train(experiment, key)
    return state.model.gamma, state.tasks


FITS = {"least squares": by_least_squares, "training": by_training}


def gaps(dim: int, kappa: float, fit: str, num_seeds: int = 20) -> pd.Series:
    """For each seed, the error on new tasks less that on the training tasks."""
    experiment, found = setting(dim, kappa), []
    for seed in range(num_seeds):
        gamma, tasks = FITS[fit](experiment, jax.random.key(seed))
        on_new, on_training = (
            PLUGIN["query_error"](gamma, x, experiment.process.num_examples, NOISE_VAR)
            for x in (None, tasks)
        )
        found.append(on_new - on_training)
    return pd.Series(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=ROOT / "docs/tables/solvable.csv")
    path = parser.parse_args().table
    table = pd.read_csv(path)
    for row in table.itertuples():
        ours = gaps(row.d, row.kappa, row.fit)
        z = (ours.mean() - row.theirs) / np.hypot(ours.sem(), row.theirs_sem)
        table.loc[row.Index, ["ours", "ours_sem", "z"]] = ours.mean(), ours.sem(), z
        print(*table.loc[row.Index], flush=True)
    write_csv(table, path)


if __name__ == "__main__":
    main()
