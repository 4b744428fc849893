"""What a pickled figure needs of tempdiv. Nothing here imports JAX or pandas."""

from collections.abc import Sequence

from matplotlib.ticker import LogLocator


class Decades(LogLocator):
    """Powers of ten, with steps between them where the axis spans few."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        if vmax < 4 * vmin:
            steps = list(range(1, 10))
        elif vmax < 60 * vmin:
            steps = [1, 2, 5]
        else:
            steps = [1]
        return LogLocator(subs=steps, numticks=9).tick_values(vmin, vmax)
