"""The figure that all others are drawn on. Nothing here imports JAX or pandas."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure


class Canvas(Figure):
    """A figure that keeps its size when it is saved, and whose PDF a conference will take.

    By default matplotlib embeds Type 3 fonts, which many refuse. These are TrueType.
    """

    def savefig(self, fname: Any, **options: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "savefig.bbox": None}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """A notebook knows how to show a figure only once pyplot has been used there."""
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()
