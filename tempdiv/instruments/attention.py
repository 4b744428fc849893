"""Where a model's heads look: what `tempdiv attention` measures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tempdiv
from tempdiv._common.progress import OnProgress
from tempdiv.config import setting
from tempdiv.instruments.base import Instrument, Report
from tempdiv.instruments.subject import Subject

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float
    from matplotlib.figure import Figure

    from tempdiv.instruments.base import Files

    Patterns = Float[np.ndarray, "blocks heads tokens tokens"]


class Attention(Instrument):
    """Draw where each of a model's heads looks.

    It gives each head's mean pattern on new tasks, and its reach: how many tokens back it looks on
    average.

    Example: tempdiv attention runs/first
    """

    name = "attention"
    needs = ("attention",)
    sequences: int | None = setting(
        "The sequences to average over.", None, between=(1, 2**16), shown="256, or fewer long ones"
    )

    def measure(self, subject: Subject, on_progress: OnProgress) -> Patterns:
        import numpy as np

        from tempdiv.devices.programs import jit_quickly

        length = subject.experiment.process.num_examples
        count = self.sequences or max(8, min(256, 2**13 // length))
        mean_patterns = jit_quickly(tempdiv.training.attention)
        return np.asarray(mean_patterns(subject.experiment, subject.key, subject.model, count))

    def report(self, subject: Subject, result: Patterns) -> Report:
        import numpy as np

        places, weights = np.arange(result.shape[-1]), np.abs(result)
        distances = places[:, None] - places[None]
        reaches = ((weights * distances).sum(axis=-1) / weights.sum(axis=-1)).mean(axis=-1)
        return {f"reach_b{b}_h{h}": float(reaches[b, h]) for b, h in np.ndindex(reaches.shape)}

    def figure(self, subject: Subject, result: Patterns) -> Figure:
        from tempdiv.plots.attention import attention_figure

        return attention_figure(result, f"Attention of {subject.title}, on new tasks")

    def files(self, subject: Subject, result: Patterns) -> Files:
        arrays: Files = {"patterns": {"patterns": result}}
        return arrays | super().files(subject, result)
