import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close
from plain import Plain, weights_of

import tempdiv
from tempdiv import processes
from tempdiv.analysis.attention import head_scores
from tempdiv.models import Trace

KEY = jax.random.key(0)


def model_and_sequence(preset, **settings):
    experiment = tempdiv.experiment(preset, K=5, num_blocks=2, embed_size=8, **settings)
    drawn = experiment.process.sample(KEY, experiment.schedule.prior.sample(KEY))
    return experiment.make_model(KEY), drawn.xs, drawn.ys


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "positions"), [("small", "learned"), ("small-markov", "rope")])
def test_the_trace_is_the_plain_models_attention_and_the_models_own_prediction(preset, positions):
    model, xs, ys = model_and_sequence(preset, positions=positions)
    trace = jax.tree.map(lambda x: x[0], jax.jit(jax.vmap(model.trace))(xs[None], ys[None]))
    stream, attention = jax.jit(Plain(2, model.head, positions == "rope").read)(
        weights_of(model), xs, ys
    )
    assert trace.residual.shape == (3, len(stream), 8)
    assert_close((trace.attention, trace.residual[-1]), (attention, stream), 1e-5)
    assert_close(trace.prediction, eqx.filter_jit(model)(xs, ys), 1e-5)


@pytest.mark.unchecked
def test_an_ablated_head_is_one_with_no_values():
    model, xs, ys = model_and_sequence("small")
    weights = weights_of(model)
    queries, keys, values = weights["blocks"]["qkv"]
    weights["blocks"]["qkv"] = queries, keys, values.at[0, :, 4:].set(0)
    expected = jax.jit(Plain(2, model.head).predict)(weights, xs, ys)
    assert_close(eqx.filter_jit(model.ablate([(0, 1)]))(xs, ys), expected, 1e-5)
    mask = jnp.array([[False, True], [False, False]])
    assert_close(jax.jit(lambda x: model.ablate(x)(xs, ys))(mask), expected, 1e-5)
    for bad in [[(2, 0)], [(0, -1)], (0, 1), mask[0]]:
        with pytest.raises(tempdiv.InputError, match="give"):
            model.ablate(bad)


def test_a_perfect_induction_head_scores_one_and_an_even_head_nothing():
    tokens = [0, 1, 2, 0, 1, 0, 2, 2]
    inputs, even = ["start", *tokens[:-1]], np.tri(8) / np.arange(1, 9)[:, None]
    perfect = even.copy()
    for i in range(8):
        if followers := [j for j in range(1, i + 1) if inputs[j - 1] == inputs[i]]:
            perfect[i] = np.eye(8)[followers[-1]]

    class Fixed:
        def trace(self, xs, ys):
            return Trace(jnp.array([[perfect, even]]), None, None)

    targets = tempdiv.experiment("small-markov").posed.attention_targets
    found = head_scores(Fixed(), targets, lambda i: processes.Sequence.of_tokens(tokens), 1)
    np.testing.assert_allclose(found["induction"], [[1, 0]], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("mixer", ["softmax", "linear", "gated", "lstm"])
def test_an_edit_replaces_the_stream_under_jit_vmap_and_grad(mixer):
    experiment = tempdiv.experiment(
        "small", D=2, K=3, embed_size=8, mlp_size=8, num_blocks=2, mixer=mixer
    )
    model = experiment.make_model(jax.random.key(0))
    xs, ys = jax.random.normal(jax.random.key(1), (2, 3, 2)), jnp.arange(6.0).reshape(2, 3)

    @jax.jit
    def patched(amount, at):
        """The first prompt's prediction, with a part of the second's stream at one layer."""
        donor = model.trace(xs[1], ys[1]).residual

        def edit(layer, residual):
            return residual + amount * (layer == at) * (donor[layer] - residual)

        return model.trace(xs[0], ys[0], edit=edit).prediction.mean()

    layers = jnp.arange(len(model.blocks) + 1)
    own, other = model.predict(xs, ys).mean()
    np.testing.assert_allclose(patched(0.0, 1), own, atol=1e-5)
    np.testing.assert_allclose(
        jax.vmap(patched, (None, 0))(1.0, layers), [other] * len(layers), atol=1e-5
    )
    slope = float((patched(0.51, 1) - patched(0.49, 1)).sum()) / 0.02
    assert jax.grad(lambda amount: patched(amount, 1).sum())(0.5) == pytest.approx(slope, abs=0.02)
    with pytest.raises(tempdiv.InputError, match="At layer 0, `edit` returns nothing"):
        model.trace(xs[0], ys[0], edit=lambda layer, residual: None)


@pytest.mark.unchecked
def test_a_batch_is_refused_with_the_way_to_trace_it(finished):
    model = tempdiv.load(finished).model
    with pytest.raises(tempdiv.InputError, match=r"one sequence.*jax.vmap"):
        model.trace(np.zeros((500, 4, 2)), np.zeros((500, 4)))
