"""The results wing's instruments, the subjects that they measure, and their test conditions.

Nothing here imports JAX until it measures, which keeps `--help` quick.
"""

# Importing an instrument's file declares it.
from tempdiv.instruments import attention, coefficient, evaluation, memory, pmc  # noqa: F401
from tempdiv.instruments.base import Instrument
from tempdiv.instruments.conditions import Condition
from tempdiv.instruments.subject import Subject

__all__ = ["Condition", "Instrument", "Subject"]
