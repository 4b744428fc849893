"""Runs that did not train steadily (Effiezal Aswadi et al. 2026, Figure 16)."""

import pandas as pd
from matplotlib.figure import Figure

from tempdiv.plots import style
from tempdiv.studies.families import rate_label
from tempdiv.tables.runs import Runs, roles_of

_MOST_PANELS = 9


def unsteady(family: Runs) -> list[pd.DataFrame]:
    """The configurations that have a flagged seed or did not converge."""
    cells = (cell for _, cell in family.table.groupby(["task_diversity", "rate"]))
    return [seeds for seeds in cells if seeds["flag"].notna().any() or not seeds["converged"].all()]


def instability_figure(cells: list[pd.DataFrame], histories: pd.DataFrame, kind: str) -> Figure:
    """Draw the losses of each of the `unsteady` configurations."""
    shown = sorted(cells, key=lambda cell: not cell["converged"].all())[:_MOST_PANELS]
    figure, axes = style.wrapped(len(shown), 3)
    for ax, cell in zip(axes, shown, strict=False):
        rows = histories[histories["run"].isin(cell["run"])].dropna(subset="id_mse")
        for run in cell.to_dict("records"):
            colour, label = style.GREY, "other seeds"
            if isinstance(run["flag"], str):
                colour, label = style.ALERT, "flagged seed"
            elif not run["converged"]:
                colour, label = style.MODEL, "converged to neither"
            own = rows[rows["run"] == run["run"]]
            ax.plot(own["step"], own["id_mse"], color=colour, label=label, linewidth=1.2)
        for name, label, colour in style.references(roles_of(cell)):
            if f"id_mse_{name}" in rows:
                ax.axhline(rows[f"id_mse_{name}"].mean(), color=colour, linestyle="--", label=label)
        first = cell.iloc[0]
        title = [f"M = {style.diversity_label(first['task_diversity'])}"]
        title += [rate_label(kind, first["rate"]), *sorted(set(cell["flag"].dropna()))]
        ax.set(ylabel="MSE in distribution", title=", ".join(title))
        style.log_axis(ax)
        style.step_axis(ax)
    if len(cells) > len(shown):
        figure.suptitle(f"{len(shown)} of {len(cells)} unsteady configurations")
    style.legend(figure)
    return figure
