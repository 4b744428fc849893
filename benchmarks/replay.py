"""The skill under replay, beside the predictions of the window hypothesis and of its rivals.

python benchmarks/replay.py FOLDER [--out FILE]

FOLDER has the runs of `examples/replay.toml`. Nothing is fitted to them: the window and the
stationary curve are those of the committed tables.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import tempdiv
from tempdiv.store.csv_files import write_csv

TABLES = Path(__file__).parent.parent / "docs/tables"


def compared(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each rate of resampling and length of replay."""
    fits = pd.read_csv(TABLES / "window_errors.csv")
    window = fits.query("process == 'urn' and measure == 'skill' and shape == 'sharp'")["window"]
    curve = pd.read_csv(TABLES / "grid_skill.csv")
    curve = curve.query("process == 'urn' and drift == 'stationary'")

    settings = ["task_diversity", "num_steps", "num_resamples", "replay_steps"]
    cells = (
        runs.groupby(settings)["skill"].agg(skill="mean", sem="sem", seeds="count").reset_index()
    )
    rate = (cells["num_resamples"] - 1) / cells["num_steps"]

    def predicted(window: float) -> np.ndarray:
        diversity = cells["task_diversity"] * (1 + rate * (window + cells["replay_steps"] - 1))
        return np.interp(np.log(diversity), np.log(curve["task_diversity"]), curve["skill"])

    unreplayed = cells.groupby("num_resamples")["skill"].transform("first")
    return cells.assign(
        law=predicted(window.iloc[0]), without_window=predicted(0), without_replay=unreplayed
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=TABLES / "replay.csv")
    arguments = parser.parse_args()
    table = compared(tempdiv.results(arguments.folder))
    write_csv(table, arguments.out)
    print(table.to_string(index=False, float_format="{:.3g}".format))
    replayed = table[table["replay_steps"] > 1]
    for name in ("law", "without_window", "without_replay"):
        print(f"Error of {name}: {((replayed[name] - replayed['skill']) ** 2).mean() ** 0.5:.3f}")
    print(f"Error of the best constant: {replayed['skill'].std(ddof=0):.3f}")


if __name__ == "__main__":
    main()
