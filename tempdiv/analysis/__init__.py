"""The mathematics wing's measurements of one predictor, and the score that follows from them.

The names in `__init__.pyi` are imported on first use, so `failure` and `sampler` start no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
