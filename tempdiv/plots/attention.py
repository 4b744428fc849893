"""Where a transformer's heads look."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.colors import CenteredNorm, PowerNorm
from matplotlib.figure import Figure

from tempdiv.plots import style
from tempdiv.tables.runs import boundaries


def attention_figure(
    patterns: Float[np.ndarray, "blocks heads tokens tokens"], title: str
) -> Figure:
    """Draw each head's pattern in a panel, with the blocks from left to right.

    Args:
        patterns: What each token pays to each other, for each block and head.
        title: The figure's title.

    Returns:
        The figure.
    """
    blocks, heads = patterns.shape[:2]
    figure, axes = style.panels(heads, blocks, (2.3, 2.1), sharex=True, sharey=True)
    colours: dict[str, Any] = {"cmap": "Purples", "norm": PowerNorm(0.5, 0, 1)}
    if patterns.min() < 0:
        colours = {"cmap": "PuOr", "norm": CenteredNorm(0, np.abs(patterns).max())}
    for (block, head), ax in zip(np.ndindex(blocks, heads), axes.T.flat, strict=True):
        ax.imshow(patterns[block, head], **colours)
        ax.set_title(f"block {block}, head {head}", size="medium")
    figure.colorbar(axes[0, 0].images[0], ax=axes, label="mean attention", shrink=0.8)
    figure.supxlabel("token attended to", size="medium")
    figure.supylabel("attending token", size="medium")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    return figure


def head_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    """The metrics that score heads, such as `induction_b1_h0`, by their kind."""
    by_kind = defaultdict(list)
    for name in rows.columns:
        if (match := re.fullmatch(r"(.+)_b\d+_h\d+", name)) and rows[name].count():
            by_kind[match[1]].append(name)
    return by_kind


def heads_figure(rows: pd.DataFrame, kind: str) -> Figure:
    """Draw each head's score over training. Seeds stay apart, since their heads do not correspond.

    Args:
        rows: One configuration's rows of `tempdiv.histories`.
        kind: The name of the score, such as "induction".

    Returns:
        The figure.
    """
    runs = rows.groupby("seed")
    names = head_columns(rows)[kind]
    figure, axes = style.wrapped(len(runs), 4, sharex=True, sharey=True)
    for ax, (seed, own) in zip(axes, runs, strict=True):
        own = own.dropna(subset=names[0])
        for name in names:
            block, head = re.findall(r"\d+", name.removeprefix(kind))
            label, dashes = f"block {block}, head {head}", ["-", "--", ":", "-."][int(head) % 4]
            ax.plot(own["step"], own[name], ".", label=label, color=f"C{block}", linestyle=dashes)
        for step in boundaries(own):
            style.mark_phase(ax, step)
        ax.set(title=f"seed {seed}", ylabel=f"{kind} score")
        style.step_axis(ax)
    style.legend(figure, "0 is even attention, and 1 is all on target")
    return figure
