"""A part at its neutral value, such as a walk with γ = 0, is the same as the default part."""

from collections.abc import Mapping
from typing import Any

from tempdiv.config import registry
from tempdiv.config.registry import PARTS


def simpler(values: Mapping[str, Any], only: float | None = None) -> dict[str, Any]:
    """The changes that put the default part for each one at its neutral value, such as γ = 0.

    With `only`, just the parts whose neutral value is that number are changed.
    """
    changes = {}
    for name, setting in registry.of_run(values).items():
        neutral = setting.traits.neutral
        chooser = setting.chooser
        is_neutral = neutral is not None and values.get(name) == neutral
        is_asked_for = only is None or neutral == only
        if not (chooser and is_neutral and is_asked_for):
            continue
        present = PARTS[chooser].get(values[chooser])
        if present is None or name not in present.uses():
            continue
        usual = {chooser: registry.settings()[chooser].default}
        before, after = registry.of_run(values), registry.of_run({**values, **usual})
        changes |= usual | dict.fromkeys(before.keys() - after.keys())
        changes |= {new: after[new].default for new in after.keys() - before.keys()}
    if changes.get("nonstat") and not values.get("phase"):
        changes["moving_tasks"] = None
    return changes
