"""Readable folder names, which the same settings always find again."""

import hashlib
import os

from tempdiv.runs.config import DRIFT, SYMBOLS, Config
from tempdiv.runs.layers import PART_DEFAULTS, configure

_SHORT = {long: symbol for symbol, long in SYMBOLS.items()} | {
    "pool_size": "P",
    "cycle_period": "N",
    "init_from": "from-",
    "num_steps": "T",
    "batch_size": "B",
    "learning_rate": "lr",
    "num_components": "G",
    "prior": "",
    "nu": "nu",
    "beta": "beta",
    "alpha": "alpha",
    "process": "",
    "sequences_per_task": "S",
}
_LONGEST = 120


def folder_name(preset: str, config: Config) -> str:
    """The preset, M, the drift, and what else differs from the preset, but for seed and periods."""
    drift = ["task_diversity", *DRIFT]
    changed = [name for name in config.differences(configure(preset)) if name not in drift]
    if config.num_components == PART_DEFAULTS["num_components"] and "num_components" in changed:
        changed.remove("num_components")
    words = [preset]
    for name in [*drift, *changed]:
        value = getattr(config, name)
        if name in ("init_from", "tasks") and value:
            value = _digest(value)
        if name == "nonstat":
            words.append("stationary" if value == "none" else value)
        elif value is not None and name != "seed":
            words.append(_SHORT.get(name, name.replace("_", "-") + "-") + str(value))
    name = "_".join(words)
    if len(name) <= _LONGEST:
        return name
    return f"{name[: _LONGEST - 13]}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
