"""A model's implicit prior, beside its training tasks."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tempdiv.analysis import Readout
from tempdiv.plots import style

_SAMPLES = "#6A51A3"
_TRUTH = style.POOL
_MOST_POINTS = 5000
MOST_TASKS = 256


def readout_figure(readout: Readout, title: str = "", truth: str = "the true prior") -> Figure:
    """Draw the samples beside the training tasks and draws from the true prior.

    That is a histogram if D = 1, and otherwise pairs of coordinates. Probabilities get their
    `marginals_figure`.

    Args:
        readout: What `tempdiv.pmc` returned.
        title: The figure's title.
        truth: The legend's name for those draws. After a prompt, they are from the posterior.

    Returns:
        The figure.
    """
    samples, weights = np.asarray(readout.samples), np.asarray(readout.weights)
    are_probabilities = (
        samples.shape[-1] > 1 and samples.min() >= 0 and np.allclose(samples.sum(axis=-1), 1)
    )
    if are_probabilities:
        return marginals_figure(readout, title, truth)
    likeliest = np.argsort(-weights, kind="stable")[:MOST_TASKS]
    tasks, weights = np.asarray(readout.tasks)[likeliest], weights[likeliest]
    label = (
        "training tasks"
        if len(tasks) == len(readout.tasks)
        else f"{len(tasks)} of the training tasks"
    )
    samples = samples[np.isfinite(samples).all(axis=1)]
    dim = samples.shape[1]
    draws = _bulk(readout.draws, dim)
    pairs = [(i, (i + 1) % dim) for i in range(0, min(dim, 8), 2)]
    figure, (axes,) = style.panels(1, len(pairs), (3.8, 3.6))
    for ax, (i, j) in zip(axes, pairs, strict=True):
        if dim == 1:
            ax.hist(
                samples[:, 0], bins=80, density=True, color=_SAMPLES, label="the model's samples"
            )
            if len(draws):
                outline = {"histtype": "step", "color": _TRUTH, "linewidth": 1.5}
                ax.hist(draws[:, 0], bins=40, density=True, label=truth, **outline)
            for task in tasks[:, 0]:
                ax.axvline(task, color="black", linewidth=1, label=label)
            ax.set(xlabel="task", ylabel="density")
            continue
        shown = samples[:_MOST_POINTS]
        dots = {"s": 5, "alpha": 0.3, "linewidths": 0, "rasterized": True}
        if len(draws):
            ax.scatter(*draws[:_MOST_POINTS, [i, j]].T, color=_TRUTH, label=truth, **dots)
        ax.scatter(shown[:, i], shown[:, j], color=_SAMPLES, label="the model's samples", **dots)
        if len(tasks):
            sizes = 10 + 50 * weights / weights.max()
            ax.scatter(tasks[:, i], tasks[:, j], sizes, "black", marker="x", label=label)
        ax.set(xlabel=f"task coordinate {i + 1}", ylabel=f"task coordinate {j + 1}")
    figure.suptitle(title)
    style.legend(figure)
    if dim > 1:  # The dots are too faint to tell apart one at a time.
        for handle in figure.legends[0].legend_handles:
            handle.set(alpha=1, sizes=[30])  # pyright: ignore[reportOptionalMemberAccess]
    return figure


def _bulk(draws: Any, dim: int) -> np.ndarray:
    """Without the furthest one in 200, which under heavy tails would leave no room for the rest."""
    if draws is None:
        return np.empty((0, dim))
    reach = np.abs(draws).max(axis=1)
    return np.asarray(draws)[reach <= np.quantile(reach, 0.995)]


def marginals_figure(readout: Readout, title: str = "", truth: str = "the true prior") -> Figure:
    """The distribution function of each probability, for the model and for the exact rules.

    Frequencies take few values, which a histogram's bins would catch unevenly. Of a larger
    vocabulary, the first rows and columns are shown. `truth` names the true draws in the legend.
    """
    shape = readout.samples.shape[1:]
    most = 12 if len(shape) == 1 else 4
    shown = [min(length, most) for length in shape]
    entries = list(np.ndindex(*shown))
    columns = min(shown[-1], 4)
    figure, axes = style.wrapped(len(entries), columns, (2.3, 1.8), sharex=True, sharey=True)
    curves = [
        (readout.draws, truth, style.GREY, 1.2),
        (readout.exact.get("tasks"), "the memorising rule's", style.DMMSE, 1.2),
        (readout.exact.get("prior"), "the generalising rule's", style.RIDGE, 1.2),
        (readout.samples, "the model's samples", style.ALERT, 2),
    ]
    for ax, entry in zip(axes, entries, strict=True):
        for samples, label, colour, width in curves:
            if samples is None:
                continue
            values = np.asarray(samples)[:, *entry]
            ax.ecdf(values, color=colour, linewidth=width, label=label)
        ax.set_title("p(" + " | ".join(map(str, entry[::-1])) + ")", fontsize="medium")
    figure.supylabel("fraction of rollouts at or below", fontsize="medium")
    if tuple(shown) != shape:
        title += f", for {len(entries)} of {np.prod(shape)} probabilities"
    figure.suptitle(title)
    style.legend(figure)
    return figure
