"""A run's batches and weights, as another framework gets them."""

import dataclasses
import json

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
        assert len(file.keys()) == len(jax.tree.leaves(eqx.filter(model, eqx.is_array)))
        found = file.get_tensor("blocks.0.attention.qkv.weight")
    np.testing.assert_array_equal(found, model.blocks[0].attention.qkv.weight)
    assert "ends in .safetensors" in command("export", finished, "--out", finished / "ckpt.eqx")[2]
