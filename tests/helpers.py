"""One tiny configuration serves most tests, so that they share its compilation."""

import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from typer.main import get_command

import tempdiv
from tempdiv.cli.main import make_app
from tempdiv.cli.settings import new_run
from tempdiv.instruments import trials
from tempdiv.store.folder import RunFolder

TEMPDIV = [sys.executable, "-P", "-m", "tempdiv.cli"]
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"

on_a_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs no accelerator")

TINY = {
    "M": 3,
    "D": 2,
    "K": 6,
    "R": 20,
    "num_components": 2,
    "num_blocks": 1,
    "embed_size": 8,
    "mlp_size": 8,
    "batch_size": 17,
    "num_steps": 1200,
    "eval_period": 70,
    "eval_batch_size": 21,
    "pmc_period": 300,
    "pmc_rollouts": 15,
    "checkpoint_period": 25,
}
# Pure training saves nothing.
PURE = TINY | {"checkpoint_period": None}

# A part of each kind from examples/my_parts.py.
MINE = {
    **{"nonstat": "oldest-out", "period": 7, "prior": "uniform", "process": "saturating"},
    **{"model": "gru", "hidden_size": 4, "head_type": "fixed", "optimiser": "lion"},
    **{"metrics": "weight-norm", "M": 3, "D": 2, "K": 6, "batch_size": 8, "num_steps": 40},
    **{"eval_period": 20, "eval_batch_size": 16},
}


def tiny(**changes):
    return tempdiv.configure(**TINY | changes)


def flags(base=TINY, /, **changes):
    settings = {name: x for name, x in (base | changes).items() if x is not None}
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def settings_of(*words):
    """Those that `train` makes of these flags, without training."""
    given = get_command(make_app()).commands["train"].make_context("train", list(words)).params
    own = ["config", "seeds", "out", "force_restart", "same_version", "resume", "dry_run"]
    own += ["as_json", "plugin", "device", "tensorboard"]
    given = {name: x for name, x in given.items() if x is not None and name not in own}
    given = {name.removeprefix("setting_"): x for name, x in given.items()}
    return new_run(given, None, None, None).config


def toml(**settings):
    return "".join(f"{name} = {json.dumps(x)}\n" for name, x in settings.items() if x is not None)


def weights(folder):
    """A checkpoint's bytes after its header."""
    return (folder / "ckpt.eqx").read_bytes().partition(b"\n")[2]


def errors_under(condition, value, experiment, state):
    """The program with which `tempdiv eval` measures a test condition, for a caller to trace."""
    source, key = condition.source(experiment.posed, value), condition.key(jax.random.key(0))
    trial = trials.Trial(condition, source, jax.numpy.float32(value), key)
    count = experiment.measuring.eval_batch_size
    return trials._errors(experiment, state.model, state.tasks, trial, count)


def assert_same_run(folder, other):
    assert weights(folder) == weights(other)
    assert (folder / "metrics.jsonl").read_text() == (other / "metrics.jsonl").read_text()
    assert sorted(x.name for x in folder.glob("pmc/*")) == sorted(
        x.name for x in other.glob("pmc/*")
    )
    np.testing.assert_equal(list(RunFolder(folder).snapshots()), list(RunFolder(other).snapshots()))


def assert_close(tree, other, tolerance):
    for a, b in zip(jax.tree.leaves(tree), jax.tree.leaves(other), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def saved_step(folder):
    return RunFolder(folder).recorded_status().step


def wait_until(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def stop_after(step):
    """An `on_progress` that interrupts a run in this process."""

    def on_progress(done, total):
        if done >= step:
            raise KeyboardInterrupt

    return on_progress
