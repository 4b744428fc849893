"""How work is cut up and laid out, for each kind of device. Nothing here starts JAX."""

import os
from dataclasses import dataclass

from tempdiv.errors import InputError


@dataclass(frozen=True)
class Tuning:
    """None of these changes a random number, or a result by more than rounding."""

    name: str
    packs: bool
    """Whether runs of one shape train fastest under one `vmap`, and not one after another."""
    steps_per_check: int
    """Updates between two looks at whether to go on. On a GPU each look waits for the host."""


CPU = Tuning("cpu", packs=False, steps_per_check=1)
ACCELERATOR = Tuning("accelerator", packs=True, steps_per_check=16)


def tuning_for(platform: str) -> Tuning:
    """That of one of JAX's platforms, unless `TEMPDIV_TUNING` names another."""
    name = os.environ.get("TEMPDIV_TUNING") or ("cpu" if platform == "cpu" else "accelerator")
    for tuning in (CPU, ACCELERATOR):
        if tuning.name == name:
            return tuning
    raise InputError(f"TEMPDIV_TUNING is {name}: give cpu or accelerator, or unset it.")
