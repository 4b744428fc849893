import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempdiv
from tempdiv import analysis

KEY = jax.random.key(0)
CURVATURES = np.float32([10, 3, 1, 0.3, 0, 0])
SETTINGS = {"n_beta": 60, "step_size": 2e-3, "localisation": 20, "chains": 16, "burn_in": 300}


def quadratic(params, key):
    """A batch's noise does not depend on the weights, so the estimate must cancel it."""
    return jnp.sum(CURVATURES * (params["w"] - 1) ** 2) / 2 + jax.random.normal(key)


@pytest.mark.slow
def test_a_quadratic_has_its_exact_value(either_tuning):
    found = analysis.learning_coefficient(
        KEY, quadratic, {"w": jnp.ones(6)}, draws=2010, **SETTINGS
    )
    pull = 60 * CURVATURES + 20
    exact = np.sum(60 * CURVATURES / (pull * (1 - 2e-3 * pull / 4))) / 2
    assert abs(found.mean - exact) < 3 * found.sem < 0.1
    assert (found.traces.shape, found.warnings) == ((16, 2310), [])


@pytest.mark.parametrize(
    ("start", "changes", "words"),
    [
        (3.0, {}, "below zero"),
        (1.0, {"step_size": 0.1}, "diverged"),
        (1.0, {"step_size": 2e-6, "burn_in": 0}, "not levelled off"),
    ],
)
def test_doubtful_chains_give_no_estimate_and_say_why(start, changes, words):
    found = analysis.learning_coefficient(
        KEY, quadratic, {"w": jnp.full(6, start)}, **SETTINGS | changes
    )
    assert [words in x for x in found.warnings] == [True]
    assert np.isnan([found.mean, found.sem]).all()


def test_settings_that_cannot_sample_are_refused():
    with pytest.raises(tempdiv.InputError, match="above 0"):
        analysis.learning_coefficient(KEY, quadratic, {"w": jnp.ones(6)}, draws=0)


def aoyagi_watanabe(inputs, hidden, outputs, rank):
    """Their 2005 theorem, in its case where no size exceeds the sum of the others."""
    assert max(inputs + rank - outputs - hidden, hidden + rank - inputs - outputs) <= 0
    ends, middle = inputs + outputs, hidden + rank
    return (2 * middle * ends - (inputs - outputs) ** 2 - middle**2 + (ends + middle) % 2) / 8


@pytest.mark.slow
@pytest.mark.parametrize(("rank", "known"), [(3, 10.5), (0, 6.5)])
def test_a_reduced_rank_regression_is_near_its_known_coefficient(rank, known):
    assert aoyagi_watanabe(5, 3, 5, rank) == known
    first = jnp.eye(5, 3) * (jnp.arange(3) < rank)[None]

    def loss(params, key):
        return jnp.sum((params[0] @ params[1] - first @ first.T) ** 2) / 2

    settings = {
        "n_beta": 1000,
        "step_size": 5e-5,
        "localisation": 1,
        "draws": 4000,
        "burn_in": 2000,
    }
    found = analysis.learning_coefficient(KEY, loss, (first, first.T), **settings)
    assert found.mean == pytest.approx(known, rel=0.1)
