"""The settings and storage wing's specs and presets. Nothing imports JAX until a spec builds."""

# The shipped parts come first: their settings are the fields of `Config`.
from tempdiv.config import shipped as shipped
from tempdiv.config.configuration import Config
from tempdiv.config.fields import setting
from tempdiv.config.plugins import load_plugins
from tempdiv.config.specs import (
    HeadSpec,
    MetricSpec,
    ModelSpec,
    OptimiserSpec,
    PriorSpec,
    ProblemSpec,
    ScheduleSpec,
    Size,
    Spec,
)

__all__ = [
    "Config",
    "HeadSpec",
    "MetricSpec",
    "ModelSpec",
    "OptimiserSpec",
    "PriorSpec",
    "ProblemSpec",
    "ScheduleSpec",
    "Size",
    "Spec",
    "load_plugins",
    "setting",
]
