"""Readable folder names, which the same settings always find again."""

import hashlib
import os
import re

from tempdiv.config import registry
from tempdiv.config.configuration import Config
from tempdiv.config.precedence import preset_layer
from tempdiv.config.specs import ScheduleSpec

# Stored sweeps find their runs by names with these in this order, so it can never change. Any other
# setting follows them: first those that choose parts, and alphabetically.
_ORDER = """
    tasks prior nu beta prior_std reweight process alpha sequences_per_task task_dim num_examples
    noise_var block_style head_type num_components num_blocks num_heads embed_size mlp_size
    num_steps batch_size learning_rate lr_schedule warmup_fraction optimiser weight_decay precision
    init_from eval_batch_size pmc_rollouts pmc_length
""".split()  # noqa: SIM905
_LONGEST = 120


def folder_name(preset: str, config: Config) -> str:
    """The preset, M, the drift, and what else differs from the preset, but for seed and periods."""
    known, drift = registry.settings(), registry.uses(type(config.spec(ScheduleSpec)))
    changed = config.differences(Config.of(preset_layer(preset))).keys()
    changed |= {x for x in registry.of_parts("metrics") if getattr(config, x) != known[x].default}
    changed -= {"task_diversity", "nonstat", "seed", *drift}
    changed -= {
        x for x in changed if known[x].traits.quiet and getattr(config, x) == known[x].default
    }

    words = [preset, f"M{config.task_diversity}"]
    words.append("stationary" if config.nonstat == "none" else config.nonstat)
    later = sorted(changed - set(_ORDER), key=lambda x: (x not in registry.PARTS, x))
    for name in [*drift, *(x for x in _ORDER if x in changed), *later]:
        if (value := getattr(config, name)) is not None:
            traits, text = known[name].traits, str(value)
            if name in ("init_from", "tasks") or not re.fullmatch(r"[A-Za-z0-9.+-]*", text):
                text = _digest(text)
            label = traits.alias or name.replace("_", "-") + "-"
            words.append((label if traits.short is None else traits.short) + text)
    name = "_".join(words)
    if len(name) <= _LONGEST:
        return name
    return f"{name[: _LONGEST - 13]}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
