"""Tables and arrays in, matplotlib figures out."""

from typing import Any

import tempdiv
from tempdiv.plots.explanations import cycle_figure, memory_figure, window_figure
from tempdiv.plots.instability import instability_figure
from tempdiv.plots.priors import histograms_figure, readout_figure
from tempdiv.plots.shift import positions_figure, selection_figure, shift_figure, tasks_figure
from tempdiv.plots.tracking import experiment_figure, tracking_figure, tracking_grid
from tempdiv.plots.transition import threshold_figure, transition_figure

__all__ = [
    "cycle_figure",
    "experiment_figure",
    "histograms_figure",
    "instability_figure",
    "memory_figure",
    "plot",  # pyright: ignore[reportUnsupportedDunderAll]
    "positions_figure",
    "readout_figure",
    "selection_figure",
    "shift_figure",
    "tasks_figure",
    "threshold_figure",
    "tracking_figure",
    "tracking_grid",
    "transition_figure",
    "window_figure",
]


def __getattr__(name: str) -> Any:
    """`plots.plot` is `tempdiv.plot`, which reads folders and so lives a layer above."""
    if name == "plot":
        return tempdiv.plot
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
