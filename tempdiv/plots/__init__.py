"""The results wing's figures. `tempdiv.figure` and `tempdiv.plot` draw folders.

The names in `__init__.pyi` are imported on first use, so a process can unpickle a figure without
importing JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
