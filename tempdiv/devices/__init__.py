"""The floor of the mathematics wing: finding the machine's devices, and spreading work over them.

The names in `__init__.pyi` are imported on first use, so finding the hardware starts no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
