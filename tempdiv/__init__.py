"""How the distribution of training tasks decides what a transformer learns in context.

The names in `__init__.pyi` are imported on first use, so importing tempdiv neither starts JAX nor
changes its settings.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
