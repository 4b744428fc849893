"""Tables and arrays in, matplotlib figures out. `plot` draws all that a folder supports."""

from tempdiv.plots.instability import instability_figure
from tempdiv.plots.priors import histograms_figure, readout_figure
from tempdiv.plots.report import plot
from tempdiv.plots.shift import positions_figure, selection_figure, shift_figure, tasks_figure
from tempdiv.plots.tracking import tracking_figure, tracking_grid
from tempdiv.plots.transition import threshold_figure, transition_figure

__all__ = [
    "histograms_figure",
    "instability_figure",
    "plot",
    "positions_figure",
    "readout_figure",
    "selection_figure",
    "shift_figure",
    "tasks_figure",
    "threshold_figure",
    "tracking_figure",
    "tracking_grid",
    "transition_figure",
]
