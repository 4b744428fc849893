"""The record of each start of a run: when, on what, and with which code."""

import datetime
import platform
import sys

import jax

from tempdiv.config import plugins
from tempdiv.devices.precision import arithmetic
from tempdiv.devices.tunings import tuning
from tempdiv.store import files, header
from tempdiv.store.folder import RunFolder
from tempdiv.store.record import Record
from tempdiv.training import Experiment


def add(
    folder: RunFolder, experiment: Experiment, record: Record, step: int, pack: str | None
) -> None:
    launch = {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "step": step,
        "command": sys.argv,
        "device": jax.local_devices()[0].device_kind,
        "device_count": jax.local_device_count(),
        "tuning": tuning().name,
        "arithmetic": _arithmetic(experiment),
        "versions": {"python": platform.python_version(), **header.versions()},
    }
    if pack:
        launch["pack"] = pack
    if code := plugins.code_of(record.specs()):
        launch["plugins"] = code
    files.append_json(folder.launches, launch)


def _arithmetic(experiment: Experiment) -> str:
    """What the model's matrix products use here. One that does not say has JAX's default."""
    architecture = getattr(experiment.make_model, "make_model", experiment.make_model)
    if getattr(architecture, "dtype", None) == "bfloat16":
        return arithmetic("bf16")
    if getattr(architecture, "precision", None) == "highest":
        return arithmetic("highest")
    return arithmetic("fp32")
