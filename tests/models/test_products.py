"""The reordered products have the derivatives of a plain one."""

import jax
import numpy as np
import pytest

from tempdiv.models.products import product


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("inner, columns", [(3, 256), (256, 3)])
def test_both_modes_give_the_derivatives_worked_out_by_hand(batch, inner, columns, monkeypatch):
    monkeypatch.setenv("TEMPDIV_TUNING", "cpu")
    normal = np.random.default_rng(0).standard_normal
    left, d_left = normal((2, *batch, 5, inner), np.float32)
    right, d_right = normal((2, *batch, inner, columns), np.float32)
    d_result = normal((*batch, 5, columns), np.float32)

    def derivatives(left, right):
        _, forward = jax.jvp(product, (left, right), (d_left, d_right))
        return forward, *jax.vjp(product, left, right)[1](d_result)

    assert "optimization_barrier" in str(jax.make_jaxpr(derivatives)(left, right))
    by_hand = d_left @ right + left @ d_right, d_result @ right.mT, left.mT @ d_result
    with jax.default_matmul_precision("highest"):
        for found, expected in zip(jax.jit(derivatives)(left, right), by_hand, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-3)
