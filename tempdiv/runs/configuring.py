"""A configuration from a preset, or from the run that it goes on from. Nothing here starts JAX."""

from typing import Any

from tempdiv.config import Config
from tempdiv.config.precedence import Layer, parse_layer, preset_layer
from tempdiv.runs import header


def configure(preset: str | None = None, **settings: Any) -> Config:
    """A preset, by default small, with some settings changed: `configure("paper", M=64)`."""
    return resolve(preset, parse_layer(settings))


def resolve(
    preset: str | None, *layers: Layer, tasks_shape: tuple[int, ...] | None = None
) -> Config:
    """Lay `layers` over a preset or, with none, over the settings of the run in `init_from`.

    `tasks_shape` is that of first tasks that come as an array, not as a file.
    """
    first, sources = preset_layer(preset), [x["init_from"] for x in layers if "init_from" in x]
    if preset is None and sources:
        found, _ = header.read(header.locate(sources[-1]))
        if found.config is not None:
            found.config.specs()  # Names every part whose plugin is missing.
            first = parse_layer(found.config.model_dump(exclude={"init_from", "tasks", "train"}))
    return Config.of(first, *layers, tasks_shape=tasks_shape)
