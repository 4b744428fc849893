"""What each part of an experiment computes, as a digest of the program that JAX makes of it."""

import functools
import hashlib
from pathlib import Path

import jax

import tempdiv
from tempdiv import keys
from tempdiv.store import header
from tempdiv.training import Experiment
from tempdiv.training.parts import all_calls


def fingerprints(experiment: Experiment) -> dict[str, str]:
    """A digest for each part. Equal parts must have equal ones only in the same `environment`."""
    if jax.config.values["jax_disable_jit"]:
        return {}
    digests = {}
    for name, (function, *arguments) in all_calls(experiment).items():
        digests[name] = _digest(jax.jit(function).lower(*arguments).as_text())
    digests["environment"] = _digest(_environment())
    return digests


def _environment() -> str:
    """All but the parts themselves that decides their programs."""
    names = ["jax_enable_x64", "jax_default_matmul_precision", *keys.USUAL_GENERATOR]
    settings = [jax.config.values.get(name) for name in names]
    return repr([header.versions(), _own_code(), jax.default_backend(), settings])


@functools.cache
def _own_code() -> str:
    """Installed from Git, tempdiv changes without a new version number."""
    files = sorted(Path(tempdiv.__file__).parent.rglob("*.py"))
    return _digest("".join(file.read_text("utf-8") for file in files))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
