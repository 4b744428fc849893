import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import errors_under

import tempdiv
from tempdiv import training
from tempdiv.devices import programs, spreading
from tempdiv.instruments.conditions import InputSkew, Shift

# Three seeds and one seed, with a batch of 37: none of these divides by 2 or by 4.
SCRIPT = """
import sys, jax, numpy as np, tempdiv
from helpers import tiny

tempdiv.use_all_cores()
assert jax.local_device_count("cpu") == int(sys.argv[2])
config = tiny(batch_size=37, num_steps=4, R=3, pmc_period=None, pmc_rollouts=None)
runs = tempdiv.run(config, sys.argv[1] + "/three", seeds=3)
runs += tempdiv.run(config.model_copy(update={"seed": 2}), sys.argv[1] + "/one")
states = [tempdiv.load(run.folder).state for run in runs]
np.savez(
    sys.argv[1] + "/found.npz",
    tasks=[x.tasks for x in states],
    weights=[np.concatenate([np.ravel(w) for w in jax.tree.leaves(x.model)]) for x in states],
    metrics=[list(run.metrics.values()) for run in runs],
)
"""


@pytest.mark.slow
def test_one_two_and_four_devices_train_alike(tmp_path):
    found = []
    for count in "124":
        settings = {"JAX_NUM_CPU_DEVICES": count, "PYTHONPATH": str(Path(__file__).parent)}
        command = [sys.executable, "-Pc", SCRIPT, tmp_path / count, count]
        subprocess.run(command, env=os.environ | settings, check=True)
        with np.load(tmp_path / count / "found.npz") as arrays:
            found.append(dict(arrays))
    for name, tolerance in {"tasks": 0, "weights": 1e-5, "metrics": 1e-4}.items():
        expected = found[0][name][[0, 1, 2, 2]]
        for other in found:
            np.testing.assert_allclose(other[name], expected, rtol=0, atol=tolerance)
    assert len(np.unique(found[0]["tasks"], axis=0)) == 3


@pytest.mark.parametrize(("count", "chunk"), [(1, 4), (7, 2), (8, 100), (33, 5)])
def test_sums_and_maps_visit_each_index_once(count, chunk):
    @spreading.together
    def visit():
        squares = spreading.total(lambda i, weights: (weights * (i + 1) ** 2).sum(), count, chunk)
        return squares, spreading.gather(lambda i: 3 * i, count, chunk)

    squares, triples = visit()
    assert squares == count * (count + 1) * (2 * count + 1) / 6
    assert triples.tolist() == list(range(0, 3 * count, 3))


@pytest.mark.parametrize(
    ("num_devices", "seeds", "batch_size", "teams"),
    [(8, 1, 256, 1), (8, 2, 256, 2), (8, 3, 256, 4), (8, 20, 256, 8), (32, 1, 32, 8)],
)
def test_seeds_get_a_team_each_and_no_device_a_trifling_share(
    monkeypatch, num_devices, seeds, batch_size, teams
):
    monkeypatch.setattr(jax, "local_device_count", lambda: num_devices)
    assert spreading.count_teams(seeds, batch_size) == teams


@pytest.mark.parametrize("compiling", [programs.jit_quickly, programs.overlapping])
def test_the_installed_xla_knows_the_options_that_a_gpu_gets(monkeypatch, compiling):
    """On any device, XLA refuses an option or a value that it does not know."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_device_count", lambda: 1)
    monkeypatch.delenv("XLA_FLAGS")

    def double(x):
        return 2 * x

    assert compiling(double) is not double
    assert compiling(double)(jax.numpy.int32(3)) == 6


def test_an_accelerator_takes_its_batch_whole(monkeypatch):
    from tempdiv.training.step import micro_batch_size

    for backend, size in {"cpu": 16, "gpu": 256, "tpu": 256}.items():
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        assert micro_batch_size(256, 16) == size


@pytest.mark.slow
def test_no_measurement_gives_lapack_a_batch_which_can_deadlock_a_device_per_core():
    key = jax.random.key(0)

    def measure(preset):
        experiment = tempdiv.experiment(preset, num_blocks=1)
        state = training.init(experiment, key)
        if preset == "small-ou":
            return errors_under(Shift(), 0.0, experiment, state)
        snapshot = training.snapshot(experiment, key, state.model, state.tasks, 0)
        return errors_under(InputSkew(), 1.0, experiment, state), snapshot

    text = jax.jit(lambda: [measure("small"), measure("small-ou")]).lower().as_text()
    calls = re.findall(r'@lapack_s(gesdd|geqrf|getrf)_ffi.*num_batch_dims = "(\d+)"', text)
    assert set(calls) == {("gesdd", "0"), ("geqrf", "0"), ("getrf", "0")}
