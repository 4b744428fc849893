"""Tables and arrays in, matplotlib figures out.

The names in `__init__.pyi` are imported on first use, so a process can unpickle a figure without
importing JAX.
"""

from typing import Any

import lazy_loader

import tempdiv

_find, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_names, "plot"]  # pyright: ignore[reportUnsupportedDunderAll]


def __dir__() -> list[str]:
    return sorted(__all__)


def __getattr__(name: str) -> Any:
    """`plots.plot` is `tempdiv.plot`, which reads folders and so lives a layer above."""
    return tempdiv.plot if name == "plot" else _find(name)
