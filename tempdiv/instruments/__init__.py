"""Instruments, the subjects that they measure, and the conditions that those are tested under.

Nothing here imports JAX until it measures, which keeps `--help` quick.

This package is in the wing of results.
"""

# Importing an instrument's file declares it.
from tempdiv.instruments import attention, coefficient, evaluation, memory, pmc  # noqa: F401
from tempdiv.instruments.base import Instrument
from tempdiv.instruments.conditions import Condition
from tempdiv.instruments.subject import Subject

__all__ = ["Condition", "Instrument", "Subject"]
