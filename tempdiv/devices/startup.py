"""Setting up a process before JAX starts: its CPU devices, and its compilation cache."""

import contextlib
import os
from pathlib import Path

import jax
import platformdirs
from jax._src.compilation_cache import decompress_executable

from tempdiv.devices.machine import usable_cores

# By default XLA aborts when a CPU device is a minute late at a sum, as after a suspension.
_PATIENCE = " ".join(
    f"--xla_cpu_collective_{limit}_seconds={365 * 24 * 3600}"
    for limit in ("call_terminate_timeout", "call_warn_stuck_timeout", "timeout")
)


def use_all_cores() -> None:
    """Give JAX a CPU device per usable core, and a compilation cache that outlasts the process.

    Call this before the first JAX computation. The user's own `JAX_NUM_CPU_DEVICES`,
    `JAX_COMPILATION_CACHE_DIR` and `XLA_FLAGS` win.

    Example:
        >>> tempdiv.use_all_cores()
    """
    flags, settings = os.environ.get("XLA_FLAGS", ""), jax.config.values
    if _PATIENCE not in flags:
        os.environ["XLA_FLAGS"] = f"{_PATIENCE} {flags}"
    if settings["jax_compilation_cache_dir"] is None:
        _use_cache(platformdirs.user_cache_path("tempdiv") / "jax")
    if settings["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        try:
            jax.config.update("jax_num_cpu_devices", len(usable_cores()))
        except RuntimeError as error:
            raise RuntimeError(
                "Call tempdiv.use_all_cores() before the first JAX computation: "
                "in a notebook, restart the kernel and put it in the first cell."
            ) from error


def _use_cache(folder: Path) -> None:
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES" not in os.environ:
        # XLA's GPU autotuner would write there too, and it ends the compilation if it cannot.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    with contextlib.suppress(OSError):  # The cache may be read-only, or not there yet.
        _remove_spoiled(folder)


def _remove_spoiled(folder: Path) -> None:
    """JAX never replaces an entry that a full disk or a kill cut short. Each is checked once."""
    marker = folder / "checked"
    last_check = marker.stat().st_mtime if marker.exists() else 0
    marker.touch()
    for entry in folder.glob("*-cache"):
        if entry.stat().st_mtime >= last_check:
            try:
                decompress_executable(entry.read_bytes())
            except Exception:  # Its kind depends on the compressor that JAX has found.
                entry.unlink()
