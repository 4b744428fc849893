"""Each mixer against a float64 loop over tokens, and its two forms against each other."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import tempdiv
from tempdiv.models.blocks import MIXERS
from tempdiv.models.layers import Style
from tempdiv.predictors import plain_rollout

WIDTH, HEADS, SIZE, LENGTH = 8, 2, 4, 7
X = np.random.default_rng(0).normal(size=(2, LENGTH, WIDTH)).astype(np.float32)
NEW = ["linear", "gated", "lstm"]
EACH = [("softmax", True), ("lstm", False), *((x, y) for x in NEW[:2] for y in (False, True))]


def make(name, rotary):
    """With weights so large that no part of the formula is negligible."""
    layer = MIXERS[name](WIDTH, HEADS, Style.named("gpt2", 1), rotary, key=jax.random.key(0))
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), layer)


@eqx.filter_jit
def mix(layer, x, memory=None, position=0):
    return layer(x, slice(None), memory, position)


def affine(layer, x):
    return x @ layer.weight.astype(float) + (0 if layer.bias is None else layer.bias)


def turn(vectors, t, rotary):
    pairs = (vectors[:, :2] + 1j * vectors[:, 2:]) * np.exp(1j * t * rotary * np.array([1, 0.01]))
    return np.hstack([pairs.real, pairs.imag])


def softmax(layer, xs):
    past = []
    for t, x in enumerate(xs):
        q, k, v = affine(layer.qkv, x).reshape(3, HEADS, SIZE)
        past.append((turn(k, t, layer.rotary), v))
        keys, values = map(np.array, zip(*past, strict=True))
        weights = np.exp((keys * turn(q, t, layer.rotary)).sum(2, keepdims=True) / 2)
        yield (weights * values).sum(0) / weights.sum(0)


def linear(layer, xs):
    products, keys = np.zeros((HEADS, SIZE, SIZE)), np.zeros((HEADS, SIZE))
    for t, x in enumerate(xs):
        q, k, v = affine(layer.qkv, x).reshape(3, HEADS, SIZE)
        q, k = (np.where(u > 0, u, np.expm1(u)) + 1 for u in (q, k))
        products += np.einsum("hi,hj->hij", turn(k, t, layer.rotary), v)
        keys += k
        read = np.einsum("hi,hij->hj", turn(q, t, layer.rotary), products)
        yield read / (q * keys).sum(1, keepdims=True)


def gated(layer, xs):
    state = np.zeros((HEADS, SIZE, SIZE))
    for t, x in enumerate(xs):
        convolved = sum(layer.convolution[3 - lag] * xs[t - lag] for lag in range(min(t + 1, 4)))
        q, k, v = affine(layer.qkv, convolved).reshape(3, HEADS, SIZE)
        state *= expit(affine(layer.forget, x))[:, None, None]
        state += np.einsum("hi,hj->hij", turn(k, t, layer.rotary), v)
        read = np.einsum("hi,hij->hj", turn(q, t, layer.rotary), state) / 2
        yield read / np.sqrt((read**2).mean(1, keepdims=True) + 1e-6)


def lstm(layer, xs):
    hidden = cell = np.zeros(WIDTH)
    for x in xs:
        i, f, g, o = np.split(affine(layer.gates, x) + affine(layer.recurrent, hidden), 4)
        cell = expit(f + 1) * cell + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(cell)
        yield hidden


def looped(name, layer, x):
    mixed = [list(globals()[name](layer, one)) for one in np.asarray(x, float)]
    return affine(layer.out, np.reshape(mixed, x.shape))


@pytest.mark.parametrize(("name", "rotary"), EACH)
def test_a_mixer_is_its_formula_and_is_causal(name, rotary):
    layer = make(name, rotary)
    outputs = mix(layer, X)[0]
    np.testing.assert_allclose(outputs, looped(name, layer, X), atol=1e-4)

    changed = mix(layer, X + (np.arange(LENGTH) >= 4)[:, None].astype(np.float32))[0]
    np.testing.assert_array_equal(changed[:, :4], outputs[:, :4])
    assert not np.allclose(changed[:, 4], outputs[:, 4], atol=1e-2)


@pytest.mark.parametrize(("name", "rotary"), EACH[1:])
def test_token_by_token_it_gives_the_same_from_a_memory_of_one_size(name, rotary):
    layer = make(name, rotary)
    whole, last_memory, _ = mix(layer, X)
    first, memory, _ = mix(layer, X[:, :1])
    pieces = [first]
    for t in range(1, LENGTH, 2):
        assert jax.tree.map(jnp.shape, memory) == jax.tree.map(jnp.shape, last_memory)
        piece, memory, _ = mix(layer, X[:, t : t + 2], memory, jnp.int32(t))
        pieces.append(piece)
    np.testing.assert_allclose(np.concatenate(pieces, axis=1), whole, atol=1e-4)


@pytest.mark.parametrize("name", NEW)
def test_its_gradient_is_the_slope_of_the_loop(name):
    layer, rng = make(name, False), np.random.default_rng(2)
    direction = jax.tree.map(lambda x: rng.normal(size=x.shape), (layer, X))

    def moved(step):
        return jax.tree.map(lambda x, d: x + step * d, (layer, X), direction)

    losses = [np.sin(looped(name, *moved(step))).sum() for step in (1e-6, -1e-6)]
    grads = jax.jit(jax.grad(lambda both: jnp.sin(mix(*both)[0]).sum()))((layer, X))
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads, direction)))
    assert slope == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=2e-3)


def test_the_matrix_of_linear_attention_times_the_values_is_its_output():
    layer = make("linear", False)
    outputs, _, pattern = mix(layer, X)
    values = affine(layer.qkv, X)[..., 2 * WIDTH :].reshape(2, LENGTH, HEADS, SIZE)
    mixed = np.einsum("bhij,bjhs->bihs", pattern, values).reshape(X.shape)
    np.testing.assert_allclose(outputs, affine(layer.out, mixed), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEW)
def test_a_models_rollout_is_the_plain_one(name):
    sizes = {"D": 2, "K": 5, "num_blocks": 2, "embed_size": 8, "head_type": "gaussian"}
    key = jax.random.key(0)
    model = eqx.filter_jit(tempdiv.experiment(mixer=name, **sizes).make_model)(key)
    xs, prompt = X[0, :5, :2], X[1, 0, :2]
    both = eqx.filter_jit(lambda m: (m.rollout(key, xs, prompt), plain_rollout(m, key, xs, prompt)))
    np.testing.assert_allclose(*both(model), atol=1e-4)
