import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close
from hypothesis import given
from hypothesis import strategies as st
from plain import Plain, weights_of
from scipy import stats

import tempdiv
from tempdiv.devices import spreading
from tempdiv.predictors import plain_rollout
from tempdiv.training import batches
from tempdiv.training.step import gradient

SHAPE = {"D": 3, "K": 9, "num_blocks": 2, "embed_size": 12, "mlp_size": 10, "batch_size": 67}
KEY = jax.random.key(0)
seeds = st.integers(0, 2**31 - 1)
call = eqx.filter_jit(lambda model, xs, ys: model(xs, ys))
gradient = spreading.together(gradient)


def random_model(seed, **settings):
    """Every weight is random, as biases and norms are not at the start of training."""
    experiment, rng = tempdiv.experiment(**SHAPE | settings), np.random.default_rng(seed)
    shapes = jax.eval_shape(experiment.make_model, KEY)
    model = jax.tree.map(lambda x: jnp.array(0.4 * rng.normal(size=x.shape), x.dtype), shapes)
    xs, ys = (jnp.array(rng.normal(size=shape), jnp.float32) for shape in [(9, 3), 9])
    return experiment, model, xs, ys


@given(seeds, st.integers(0, 8))
def test_no_prediction_sees_its_own_label_or_a_later_example(seed, k):
    _, model, xs, ys = random_model(seed)
    later_xs, later_ys = np.array(xs), np.array(ys)
    later_ys[k:] += 1
    later_xs[k + 1 :] += 1
    before, after = (np.array(call(model, *x).logits) for x in [(xs, ys), (later_xs, later_ys)])
    np.testing.assert_array_equal(before[: k + 1], after[: k + 1])
    assert (before[k + 1 :] != after[k + 1 :]).any(axis=1).all()


@pytest.mark.parametrize("head", ["point", "mog"])
def test_the_tuned_gradient_is_the_plain_one(head):
    """A batch of 67 divides neither among the devices nor into micro-batches."""
    experiment, model, tasks, _ = random_model(0, head_type=head)

    @jax.jit
    def plain(weights):
        batch = jax.vmap(lambda i: batches.sequence(experiment, KEY, tasks, 0, i))(jnp.arange(67))
        return jax.value_and_grad(Plain(2, model.head).loss)(weights, batch.xs, batch.ys)

    loss, grads = gradient(experiment, KEY, model, tasks, 0)
    with jax.default_matmul_precision("highest"):
        assert_close((loss, weights_of(grads)), plain(weights_of(model)), 2e-5)


def test_bf16_stays_near_float32():
    found = {}
    for precision in ["fp32", "bf16"]:
        experiment, model, tasks, _ = random_model(0, precision=precision)
        loss, grads = gradient(experiment, KEY, model, tasks, 0)
        assert {x.dtype.name for x in jax.tree.leaves((loss, grads))} == {"float32"}
        found[precision] = loss, np.concatenate([np.ravel(x) for x in jax.tree.leaves(grads)])
    (loss, grads), (rough_loss, rough_grads) = found.values()
    assert rough_loss == pytest.approx(float(loss), rel=0.01)
    assert 1e-4 < np.linalg.norm(rough_grads - grads) / np.linalg.norm(grads) < 0.05


@functools.partial(jax.jit, static_argnums=0)
def rollouts(prompt_length, model, key, xs, ys):
    prompt = ys[:prompt_length]
    plain = Plain(2, model.head).rollout(weights_of(model), key, xs, prompt)
    return model.rollout(key, xs, prompt), plain_rollout(model, key, xs, prompt), plain


@pytest.mark.parametrize(("head", "prompt_length"), [("mog", 0), ("gaussian", 4)])
@given(seeds)
def test_cached_rollouts_equal_uncached_ones(head, prompt_length, seed):
    _, model, xs, ys = random_model(seed, head_type=head)
    cached, uncached, plain = rollouts(prompt_length, model, jax.random.key(seed), xs, ys)
    assert_close([cached, uncached], [plain, plain], 1e-3)
    np.testing.assert_array_equal(np.equal(cached, ys), np.arange(9) < prompt_length)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"process": "markov", "D": None, "K": 40, "positions": "rope"},
        {"process": "urn", "D": None, "positions": "none", "mlp_size": 0},
        pytest.param({"K": 20, "positions": "rope", "mlp_size": 0}, marks=pytest.mark.slow),
        pytest.param({"positions": "rope"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_other_tokens_positions_and_blocks_predict_and_roll_out_as_the_plain_model(settings):
    experiment, model, _, _ = random_model(0, **settings)
    plain = Plain(2, model.head, settings["positions"] == "rope")

    @jax.jit
    def both(model):
        drawn = experiment.process.sample(KEY, experiment.schedule.prior.sample(KEY))
        xs, ys, weights = drawn.xs, drawn.ys, weights_of(model)
        return (
            [model(xs, ys).mean(), *(model.rollout(KEY, xs, ys[:n]) for n in (0, 3))],
            [
                plain.predict(weights, xs, ys).mean(),
                *(plain.rollout(weights, KEY, xs, ys[:n]) for n in (0, 3)),
            ],
        )

    assert_close(*both(model), 1e-3)


def test_gpt2_blocks_have_gpt2s_weights_and_perceptron():
    model = eqx.filter_jit(tempdiv.experiment("paper-ou", num_blocks=2).make_model)(KEY)
    block = model.blocks[0]
    layers = [block.attention.qkv, block.mlp_in, block.attention.out, block.mlp_out]
    assert [np.std(x.weight) for x in layers] == pytest.approx([0.02, 0.02, 0.01, 0.01], rel=0.03)
    assert not any(np.any(x.bias) or x.bias is None for x in layers)
    x = np.float32([-2, -0.5, 1])
    np.testing.assert_allclose(block.activation(x), x * stats.norm.cdf(x), atol=1e-3)


def test_no_forecast_sees_a_later_state():
    _, model, xs, _ = random_model(0, process="ou", block_style="gpt2")
    before, after = (np.array(call(model, x, -x).mean()) for x in [xs, xs.at[5:, 0].add(1)])
    np.testing.assert_array_equal(before != after, np.tile(np.arange(9)[:, None] >= 5, 3))


def test_a_sequence_longer_than_the_model_reads_is_refused():
    with pytest.raises(tempdiv.InputError, match=r"10 examples is too long.*at most 9"):
        random_model(0)[1](jnp.zeros((10, 3)), jnp.zeros(10))
