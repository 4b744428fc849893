"""A checkpoint's memory of its own task history: what `tempdiv memory` measures."""

from tempdiv import analysis
from tempdiv.config.general import MOST_MEMORY_SEQUENCES
from tempdiv.config.values import count
from tempdiv.measure.probes import measuring_key
from tempdiv.runs.reports import fit_window
from tempdiv.store.checkpoint import Checkpoint


def memory(
    run: Checkpoint, *, sequences: int | str = 1024, seed: int | str | None = None
) -> analysis.Memory:
    """Replay the run's tasks, and fit the window over them that best explains its model."""
    number = count("--sequences", sequences, 1, MOST_MEMORY_SEQUENCES)
    return fit_window(run, measuring_key(run, seed), number)
