"""Measurements of a predictor, and of runs side by side."""

from tempdiv.analysis.distances import compare, reading, ridge_share, summarise
from tempdiv.analysis.energy import energy_distance, energy_to_set
from tempdiv.analysis.pmc import Readout, read_out, sample_tasks
from tempdiv.analysis.shift import draw_shifted, shift_errors
from tempdiv.analysis.stability import drifts, spikes
from tempdiv.analysis.theory import concentration, generalisation_gap, renyi_divergence
from tempdiv.analysis.thresholds import Threshold, crossing, threshold

__all__ = [
    "Readout",
    "Threshold",
    "compare",
    "concentration",
    "crossing",
    "draw_shifted",
    "drifts",
    "energy_distance",
    "energy_to_set",
    "generalisation_gap",
    "read_out",
    "reading",
    "renyi_divergence",
    "ridge_share",
    "sample_tasks",
    "shift_errors",
    "spikes",
    "summarise",
    "threshold",
]
