"""The arithmetic of matrix products: true float32 for data and measurements, on any device."""

import contextlib
from collections.abc import Iterator

import jax

# Within `full_precision`, the precision that was in force outside it. Programs are cached by it.
_callers_precision = jax.make_user_context(None)


def arithmetic(precision: str) -> str:
    """Which of float32, tf32 and bfloat16 is nearest to what a `--precision` gives here."""
    if precision != "fp32":
        return {"bf16": "bfloat16", "highest": "float32"}[precision]
    asked = jax.config.values["jax_default_matmul_precision"] or "default"
    if asked in ("highest", "float32", "TF32_TF32_F32_X3") or asked.endswith(("X6", "X9")):
        return "float32"
    if asked.isupper():  # An algorithm, which names its operands' format and holds on any device.
        if asked.startswith(("F32", "F64")):
            return "float32"
        return "tf32" if asked.startswith(("TF32", "F16")) or asked.endswith("X3") else "bfloat16"
    if jax.default_backend() == "tpu":
        return "tf32" if asked in ("high", "tensorfloat32") else "bfloat16"
    # NVIDIA's GPUs have TF32 from compute capability 8.0.
    major = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
    return "tf32" if major.isdigit() and int(major) >= 8 else "float32"


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Make the matrix products that are traced within it true float32, on any device.

    tempdiv draws data and measures within it, so a part may multiply with a plain `@`.

    Returns:
        A context manager, which can also decorate a function.
    """
    with _callers_precision(_usual_precision()), jax.default_matmul_precision("highest"):
        yield


@contextlib.contextmanager
def model_precision() -> Iterator[None]:
    """Leave `full_precision` for a model's own products, which take JAX's default precision."""
    with jax.default_matmul_precision(_usual_precision()), _callers_precision(None):
        yield


def _usual_precision() -> str:
    """Never None, with which a product's gradient would take the precision of its surroundings."""
    asked = jax.config.values["jax_default_matmul_precision"]
    return _callers_precision.value or asked or "default"
