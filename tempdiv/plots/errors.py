"""One model's error along the context, beside that of every reference and baseline."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tempdiv.plots import style
from tempdiv.problems import Roles
from tempdiv.problems.base import label

_COLUMNS = 3
_TITLES = {"own_prior": "its own prior", "data": "your data"}
_OTHER_COLOURS = [style.POOL, style.ALERT, "#56B4E9", style.GREY]
_OTHER_DASHES = ["--", ":", "-.", (0, (6, 2, 1, 2, 1, 2))]


def errors_figure(errors: pd.DataFrame, roles: Roles, subject: str) -> Figure:
    """Each `predictor`'s `mse` against the `position`, with a panel for each `kind` and `value`."""
    tests = errors.groupby(["kind", "value"], dropna=False, sort=False)
    size = (3.6, 2.9) if tests.ngroups > 1 else (5.6, 3.6)
    figure, axes = style.wrapped(tests.ngroups, _COLUMNS, size)
    looks = _looks(list(errors["predictor"].unique()), roles)
    for ax, (_, rows) in zip(axes, tests, strict=False):
        _draw_test(ax, rows, looks)
    style.label_edges(figure.axes, "position in the context", "mean squared error")
    figure.suptitle(f"The error of {subject}", fontsize="medium", parse_math=False)
    style.legend(figure, "errors are against the labels without their noise, where those are known")
    return figure


def _draw_test(ax: Axes, rows: pd.DataFrame, looks: dict[str, dict[str, Any]]) -> None:
    kind, value = rows[["kind", "value"]].iloc[0]
    for name, own in rows.groupby("predictor", sort=False):
        marker = "o" if len(own) == 1 else ""
        ax.plot(own["position"], own["mse"], marker=marker, **looks[str(name)])
    if kind == "switch_at":
        ax.axvline(value + 0.5, color=style.GREY, linewidth=1, zorder=0)
    title = _TITLES.get(kind) or f"{kind.replace('_', ' ')} {value:g}"
    ax.set_title(title, size="medium")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    # Least squares has no bound where examples are as many as dimensions, so it sets no range.
    tame = rows.loc[(rows["predictor"] != "least_squares") & (rows["mse"] > 0), "mse"]
    if len(tame):
        style.log_axis(ax)
        ax.set_ylim(tame.min() / 1.5, 2 * tame.max())


def _looks(names: list[str], roles: Roles) -> dict[str, dict[str, Any]]:
    looks: dict[str, dict[str, Any]] = {"model": {"color": "black", "linewidth": 2}}
    looks |= {name: {"color": colour} for name, _, colour in style.references(roles)}
    others = [name for name in names if name not in looks]
    for number, name in enumerate(others):
        dashes = _OTHER_DASHES[(number + number // 4) % 4]
        looks[name] = {"color": _OTHER_COLOURS[number % 4], "linestyle": dashes}
    words = {"bayes": "Bayes-optimal", "restarted_bayes": "restarted Bayes-optimal"}
    return {name: look | {"label": words.get(name, label(name))} for name, look in looks.items()}
