"""A run's batches and weights, as another framework gets them."""

import dataclasses
import json
import os
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import tiny
from safetensors import safe_open

import tempdiv
from tempdiv.distributions import Point
from tempdiv.predictors import AbstractPredictor

PHASES = [{"num_steps": 300, "R": 9}, {"num_steps": 3, "M": 5, "gamma": 0.1}, {"num_steps": 4}]
BRIEF = {"M": 3, "D": 2, "K": 4, "batch_size": 5, "eval_batch_size": 2}


class Constant(AbstractPredictor):
    value: jax.Array

    def __call__(self, xs, ys):
        return Point(self.value * xs[:, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"num_steps": 300, "R": 50, "reweight": 0.5},
        pytest.param({"phase": PHASES}, marks=pytest.mark.slow),
    ],
)
def test_descending_on_the_batches_in_numpy_ends_where_training_does(settings):
    experiment = dataclasses.replace(
        tempdiv.experiment(**BRIEF | settings),
        make_model=lambda key: Constant(jnp.zeros(())),
        optimiser=optax.sgd(0.003),
    )
    state, _ = tempdiv.train(experiment, jax.random.key(7))

    value, batches = 0.0, list(tempdiv.batches(tempdiv.configure(**BRIEF | settings), seed=7))
    for batch in batches:
        slopes = 2 * (value * batch.xs[..., 0] - batch.ys) * batch.xs[..., 0]
        value -= 0.003 * np.mean(slopes.mean(axis=1) * batch.weights)
    assert [x.step for x in batches] == list(range(experiment.num_steps))
    assert value == pytest.approx(float(state.model.value), abs=1e-6)
    np.testing.assert_allclose(batches[-1].tasks, state.tasks, atol=1e-6)


def test_on_tokens_a_batch_has_integers_and_probabilities():
    batch = next(tempdiv.batches(tempdiv.configure("small-urn", M=2, num_steps=1)))
    assert (batch.ys.dtype, batch.ys.shape, batch.ys.flags.writeable) == (np.int64, (32, 32), True)
    assert batch.tasks.sum(axis=1) == pytest.approx([1, 1])
    with pytest.raises(tempdiv.InputError, match="no configuration"):
        tempdiv.batches("small")


def test_an_export_has_every_weight_and_the_settings(command, finished):
    assert command("export", finished, "--out=a/b.safetensors")[0] == 0
    model = tempdiv.load(finished).model
    with safe_open("a/b.safetensors", "np") as file:
        assert tempdiv.Config(**json.loads(file.metadata()["settings"])) == tiny()
        assert file.metadata()["format"] == "pt"
        assert len(file.keys()) == len(jax.tree.leaves(eqx.filter(model, eqx.is_array)))
        found = file.get_tensor("blocks.0.attention.qkv.weight")
    np.testing.assert_array_equal(found, model.blocks[0].attention.qkv.weight)
    assert "ends in .safetensors" in command("export", finished, "--out", finished / "ckpt.eqx")[2]


def printed_by(script, folder):
    variables = {name: x for name, x in os.environ.items() if "PREALLOCATE" not in name}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=variables, capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().splitlines()


FORKS = """
import multiprocessing, jax, tempdiv
config = tempdiv.configure(num_steps=2, batch_size=2)

def attempt(call):
    try:
        print(call(), flush=True)
    except tempdiv.InputError as error:
        print("forked" in str(error) and "refused", flush=True)

def in_a_fork(call):
    worker = multiprocessing.get_context("fork").Process(target=attempt, args=[call])
    worker.start()
    worker.join(40)
    worker.kill()

def count_twice():
    return [len(list(tempdiv.batches(config))) for _ in range(2)]

in_a_fork(count_twice)
jax.numpy.ones(2).sum()
in_a_fork(count_twice)
in_a_fork(lambda: tempdiv.wrap(lambda xs, ys: 0 * ys, config))
stream = tempdiv.batches(config)
for _ in range(2):
    in_a_fork(lambda: next(stream))
    print(next(stream).step, flush=True)
"""


@pytest.mark.slow
def test_a_fork_works_before_jax_has_started_and_is_refused_after(tmp_path):
    assert printed_by(FORKS, tmp_path) == ["[2, 2]", *["refused"] * 3, "0", "refused", "1"]


# A GPU's plugin reads its options just as this platform does, while JAX starts.
SPY = """
import os, sys, jax.extend.backend, tempdiv
from tempdiv.cli.main import main

def spy():
    print(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"), file=sys.__stdout__, flush=True)
    os._exit(0)

jax.config.update("jax_platforms", "")
jax.extend.backend.register_backend_factory("spy", spy)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("tempdiv.batches(tempdiv.configure())", "false"),
        ("tempdiv.wrap(print, 'small')", "false"),
        ("sys.argv[1:] = 'eval', '--predictor=mine.py:f'; main()", "false"),
        ("sys.argv[1:] = 'eval', '--predictor=mine.py:f', '--device=gpu'; main()", "false"),
        ("os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'true'; tempdiv.wrap(print)", "true"),
        ("tempdiv.experiment(R=2)", "None"),
    ],
)
def test_serving_another_framework_starts_jax_with_no_reservation(tmp_path, call, expected):
    (tmp_path / "mine.py").write_text("f = print")
    assert printed_by(SPY + call, tmp_path) == [expected]


def test_tasks_may_be_column_vectors(tmp_path):
    tasks = np.arange(20.0).reshape(4, 5)
    np.save(tmp_path / "pool.npy", tasks[..., None])
    config = tempdiv.configure(D=5, tasks=tmp_path / "pool.npy", num_steps=1, batch_size=2)
    for run in (config, tempdiv.experiment(tasks=tasks[..., None], num_steps=1, batch_size=2)):
        np.testing.assert_array_equal(next(tempdiv.batches(run)).tasks, tasks)
