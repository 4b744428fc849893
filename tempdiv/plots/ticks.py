"""What a pickled figure needs of tempdiv. Nothing here imports JAX or pandas."""

from collections.abc import Sequence

from matplotlib.ticker import LogLocator


class Decades(LogLocator):
    """Powers of ten, with steps between them where the axis spans few."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        steps = range(1, 10) if vmax < 4 * vmin else [1, 2, 5] if vmax < 60 * vmin else [1]
        return LogLocator(subs=list(steps), numticks=9).tick_values(vmin, vmax)
