"""Which kind of device to compute on, and what to say if it is not there."""

import contextlib
import importlib.metadata
import logging
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

from tempdiv.devices.machine import start_python, to_parent, usable_memory
from tempdiv.errors import InputError, either

DEVICES = ("auto", "cpu", "gpu", "tpu")

_CUDA = (
    "pip install 'jax[cuda13]', or pip install 'jax[cuda12]' for a driver older than 580 or a GPU "
    "of compute capability under 7.5, such as a V100"
)
_INSTALL = {"gpu": _CUDA, "tpu": "pip install 'jax[tpu]'"}
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

# Whether this process is a fork of one in which JAX had started.
_inherited_jax = False


class Hardware(NamedTuple):
    """JAX's platform, and the number, the make and the bytes of memory of its devices."""

    platform: str
    num_devices: int = 1
    kind: str = ""
    memory: int = 0

    @classmethod
    def here(cls, device: str = "auto") -> "Hardware":
        """This starts JAX, and so claims any GPU. It refuses a `device` that JAX cannot use."""
        import jax

        if device in _INSTALL:
            try:
                jax.devices(device)
            except RuntimeError as error:
                raise InputError(_why_not(device, error)) from None
        first, count = jax.local_devices()[0], jax.local_device_count()
        memory = (first.memory_stats() or {}).get("bytes_limit") or usable_memory() // count
        return cls(jax.default_backend(), count, first.device_kind, memory)

    @classmethod
    def probed(cls, device: str = "auto") -> "Hardware":
        """Asked of another process, so that this one claims no GPU."""
        process, connection = start_python("tempdiv.devices.hardware", device)
        with process, connection, contextlib.suppress(EOFError):
            if isinstance(answer := connection.recv(), InputError):
                raise answer
            return cls(*answer)
        raise OSError("JAX could not start: see its error above.")

    def __str__(self) -> str:
        if self.platform == "cpu":
            return f"{self.num_devices} CPU device{'s' * (self.num_devices > 1)}"
        return f"{self.num_devices} × {self.kind}"


def choose(device: str) -> str:
    """Steer JAX, here and in workers, before it starts. Returns the device's proper name."""
    if (name := device.lower()) not in DEVICES:
        raise InputError(f"--device is {device}: give {either(DEVICES)}.")
    if name != "auto":
        platforms = os.environ["JAX_PLATFORMS"] = "cpu" if name == "cpu" else ""
        if "jax" in sys.modules:
            sys.modules["jax"].config.update("jax_platforms", platforms)
    return name


def keep_to_cpu() -> None:
    """Keep this process's JAX on the CPU. The processes that it starts still get any device."""
    import jax

    jax.config.update("jax_platforms", "cpu")


def share_gpu() -> None:
    """Have JAX take a GPU's memory only as it needs it, unless it has started or the user chose."""
    if not _jax_has_started():
        os.environ.setdefault(_PREALLOCATE, "false")


def require_support(device: str) -> None:
    """Judge by the packages alone, since a login node lacks the other nodes' devices."""
    if device in _INSTALL and not _is_supported(device):
        raise InputError(
            f"The jobs ask for a {device.upper()}, which the JAX installed here cannot use: "
            f"{_INSTALL[device]}."
        )


def warn_of_idle_gpu() -> None:
    is_meant = (
        os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    )
    if is_meant or not shutil.which("nvidia-smi") or _is_supported("gpu"):
        return
    if subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU"):
        logging.getLogger("tempdiv").warning(
            f"This machine has a GPU that JAX cannot use, so the CPU will compute: {_CUDA}."
        )


def refuse_if_held() -> None:
    """Workers need the accelerator, which a notebook's JAX may have taken."""
    if not _jax_has_started():
        return
    platform = sys.modules["jax"].default_backend()
    is_shared = (  # As jaxlib reads them, for which "FALSE" is true.
        os.environ.get(_PREALLOCATE) in ("false", "False", "0")
        or os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR", "").lower() == "platform"
    )
    if platform != "cpu" and not (platform == "gpu" and is_shared):
        raise InputError(
            f"This process has computed on the {platform.upper()} and holds its memory, which a "
            "sweep's workers need. A plugin that makes an array as it is imported does that too. "
            "Sweep before either, use `tempdiv sweep` or, on a GPU, set "
            f"{_PREALLOCATE}=false before importing JAX."
        )


def note_fork() -> None:
    """Is called in each new fork, before that can have started JAX itself."""
    global _inherited_jax
    _inherited_jax = _jax_has_started()


def refuse_if_forked() -> None:
    """A fork has none of JAX's threads, and would wait for them for ever."""
    if _inherited_jax:
        raise InputError(
            "This process was forked after JAX had started, so JAX would hang in it. Call tempdiv "
            'in the main process, or start processes by the method "spawn".'
        )


def _jax_has_started() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")  # Nothing public can ask without starting JAX.
    return bridge is not None and bridge.backends_are_initialized()


def _why_not(device: str, error: RuntimeError) -> str:
    words = f"--device {device} needs a {device.upper()}, and JAX cannot use one: {error}"
    if _is_supported(device):
        return words
    return f"{words.rstrip('.')}. If there is one, install JAX for it: {_INSTALL[device]}."


def _is_supported(device: str) -> bool:
    if device == "tpu":
        return any(importlib.metadata.distributions(name="libtpu"))
    return any(map(_fits_jaxlib, importlib.metadata.entry_points(group="jax_plugins")))


def _fits_jaxlib(plugin: importlib.metadata.EntryPoint) -> bool:
    """JAX passes over a CUDA plugin of another version, which an upgrade can leave behind."""
    if "cuda" not in plugin.name or plugin.dist is None:
        return True
    ours, theirs = importlib.metadata.version("jaxlib"), plugin.dist.version
    return ours.split(".")[:3] == theirs.split(".")[:3]


if __name__ == "__main__":
    with to_parent() as parent:
        try:
            parent.send(tuple(Hardware.here(sys.argv[2])))
        except InputError as refusal:
            parent.send(refusal)
