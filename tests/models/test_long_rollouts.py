"""Only a long rollout enlarges its cache as it goes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close

import tempdiv
from tempdiv.predictors import plain_rollout


@pytest.mark.slow
def test_a_rollout_in_several_stages_equals_an_uncached_one():
    shape = {"D": 2, "K": 35, "num_blocks": 2, "embed_size": 8, "mlp_size": 8}
    key, rng = jax.random.key(0), np.random.default_rng(0)
    shapes = jax.eval_shape(tempdiv.experiment(**shape, head_type="gaussian").make_model, key)
    model = jax.tree.map(lambda x: jnp.array(0.4 * rng.normal(size=x.shape), x.dtype), shapes)
    arguments = model, key, jnp.array(rng.normal(size=(35, 2)), jnp.float32), jnp.zeros(0)
    cached, uncached = (jax.jit(x)(*arguments) for x in (type(model).rollout, plain_rollout))
    assert_close(cached, uncached, 1e-3)
