"""Draw the README's picture, `figures/drift_score.png`, from the committed tables.

    python docs/overview.py [FOLDER]

With the FOLDER of the four searches in `results.md`, it first makes those tables again.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

import tempdiv
from tempdiv.analysis.measures import SCORE
from tempdiv.plots import style
from tempdiv.store.csv_files import write_csv
from tempdiv.thresholds.curve import Curve
from tempdiv.thresholds.ratio import ratio

DOCS = Path(__file__).resolve().parent
RUNS, THRESHOLDS = DOCS / "tables/threshold_runs.csv", DOCS / "tables/thresholds.csv"

PANELS = {
    "regression": "Linear regression",
    "urn": "Urns",
    "markov": "Markov chains",
    "classes": "Classification",
}
SERIES = {
    "stationary": ("stationary tasks", style.RIDGE),
    "R = 100": ("drifting tasks (R = 100)", style.ALERT),
}


def curve_of(runs: pd.DataFrame, process: str, drift: str) -> Curve:
    own = runs[(runs["process"] == process) & (runs["drift"] == drift)]
    return Curve.of(own[["task_diversity", "seed", "score"]].to_numpy(), SCORE.level)


def tabulate(folder: str) -> None:
    columns = ["process", "drift", "task_diversity", "seed", "score", "share", "skill", "reading"]
    runs = tempdiv.results(folder)[columns].sort_values(columns[:4])
    rows = []
    for process in PANELS:
        for drift in SERIES:
            curve = curve_of(runs, process, drift)
            row = {"process": process, "drift": drift, "runs": len(curve)}
            row |= zip(["threshold", "low", "high"], curve.threshold, strict=True)
            if drift != "stationary":
                relative = ratio(curve, curve_of(runs, process, "stationary"))
                row |= zip(["ratio", "ratio_low", "ratio_high"], relative, strict=True)
            rows.append(row)
    write_csv(runs, RUNS)
    write_csv(pd.DataFrame(rows), THRESHOLDS)


def draw_panel(ax: Axes, runs: pd.DataFrame, process: str) -> None:
    for drift, (label, colour) in SERIES.items():
        curve = curve_of(runs, process, drift)
        ax.plot(curve.distinct_sizes, curve.means, color=colour, label=label)
        ax.scatter(curve.sizes, curve.values, 12, colour, linewidths=0)
        estimate, low, high = curve.threshold
        ax.fill_betweenx([0, 0.8], low, high, color=colour, alpha=0.15, linewidth=0)
        ax.text(estimate, 0.82, f"{estimate:.0f}", c=colour, weight="bold", ha="center")
    style.mark_level(ax, SCORE)
    most = runs.loc[runs["process"] == process, "task_diversity"].max()
    style.diversity_axis(ax, [4**power for power in range(1, 6) if 4**power <= 2 * most])
    ax.minorticks_off()
    ax.set(xlabel="number of tasks M", title=PANELS[process], ylim=(0, 0.9))


def main() -> None:
    for folder in sys.argv[1:]:
        tabulate(folder)
    figure, (axes,) = style.panels(1, len(PANELS), (2.6, 2.9), sharey=True)
    for ax, process in zip(axes, PANELS, strict=True):
        draw_panel(ax, pd.read_csv(RUNS), process)
    axes[0].set_ylabel("score on new tasks")
    note = "Dots are runs. Each number is a threshold, and its band is the 95% interval."
    style.legend(figure, note, [label for label, _ in SERIES.values()])
    figure.savefig(DOCS / "figures/drift_score.png")


if __name__ == "__main__":
    main()
