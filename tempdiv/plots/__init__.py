"""Tables and arrays in, matplotlib figures out. `plot` draws all that a folder supports."""

from tempdiv.plots.instability import instability_figure
from tempdiv.plots.priors import histograms_figure, readout_figure
from tempdiv.plots.report import plot
from tempdiv.plots.tracking import tracking_figure, tracking_grid
from tempdiv.plots.transition import threshold_figure, transition_figure

__all__ = [
    "histograms_figure",
    "instability_figure",
    "plot",
    "readout_figure",
    "threshold_figure",
    "tracking_figure",
    "tracking_grid",
    "transition_figure",
]
