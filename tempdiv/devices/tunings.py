"""How work is cut up and laid out, for each kind of device."""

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
    branches: bool
    """Whether data may decide to skip work or end a loop. A GPU asks the host each time."""
    lapack: bool
    """Whether small SVDs and QRs go to a library, which takes a batch a matrix at a time."""
    batch_last: bool
    """Whether `batching.batch_last` moves the batch's axis."""
    unrolls: bool
    """Whether the loops that draw a path are written out, so the compiler can fuse across them."""
    reordered_width: int | None
    """From this width on, `models.products.product` reorders a gradient. None is never."""

    # How much is computed at once. A CPU is fastest on what stays in its cache.
    gradient_examples: int | None
    """Of a micro-batch. None takes the batch whole."""
    evaluation_examples: int
    shift_examples: int
    rollout_examples: int
    memory_sequences: int
    dmmse_tasks: int
    energy_pairs: int


CPU = Tuning(
    "cpu",
    packs=False,
    steps_per_check=1,
    branches=True,
    lapack=True,
    batch_last=True,
    unrolls=False,
    reordered_width=256,
    gradient_examples=256,
    evaluation_examples=512,
    shift_examples=1024,
    rollout_examples=1024,
    memory_sequences=4,
    dmmse_tasks=512,
    energy_pairs=2**18,
)
ACCELERATOR = Tuning(
    "accelerator",
    packs=True,
    steps_per_check=16,
    branches=False,
    lapack=False,
    batch_last=False,
    unrolls=True,
    reordered_width=None,
    gradient_examples=None,
    evaluation_examples=2**14,
    shift_examples=2**14,
    rollout_examples=2**16,
    memory_sequences=64,
    dmmse_tasks=4096,
    energy_pairs=2**26,
)


def tuning_for(platform: str) -> Tuning:
    """That of one of JAX's platforms, unless `TEMPDIV_TUNING` names another."""
    name = os.environ.get("TEMPDIV_TUNING") or ("cpu" if platform == "cpu" else "accelerator")
    for tuning in (CPU, ACCELERATOR):
        if tuning.name == name:
            return tuning
    raise InputError(f"TEMPDIV_TUNING is {name}: give cpu or accelerator, or unset it.")


def tuning() -> Tuning:
    """That of the devices in use. This starts JAX."""
    import jax

    return tuning_for(jax.default_backend())
