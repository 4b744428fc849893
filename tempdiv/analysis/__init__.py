"""Measurements of a predictor, and of runs side by side."""

from tempdiv.analysis.distances import compare, reading, ridge_share, summarise
from tempdiv.analysis.energy import energy_distance, energy_to_set
from tempdiv.analysis.pmc import Readout, read_out, sample_tasks
from tempdiv.analysis.stability import drifts, spikes
from tempdiv.analysis.thresholds import Threshold, crossing, threshold

__all__ = [
    "Readout",
    "Threshold",
    "compare",
    "crossing",
    "drifts",
    "energy_distance",
    "energy_to_set",
    "read_out",
    "reading",
    "ridge_share",
    "sample_tasks",
    "spikes",
    "summarise",
    "threshold",
]
