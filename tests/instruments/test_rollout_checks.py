"""The checks of `pmc`, on rules whose nature is known."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempdiv
from tempdiv.distributions import Normal
from tempdiv.instruments import rollouts
from tempdiv.predictors import AbstractPredictor


class Altered(AbstractPredictor):
    """Ridge, times `factor`, on only the last `window` examples."""

    factor: float = 1.0
    window: int = eqx.field(static=True, default=99)

    def __call__(self, xs, ys):
        lags = jnp.arange(len(ys))[:, None] - jnp.arange(len(ys))[None]
        seen = ((lags > 0) & (lags <= self.window)).astype("f4")
        grams = jnp.einsum("kj,jd,je->kde", seen, xs, xs) + 0.25 * jnp.eye(xs.shape[1])[None]
        solved = jax.vmap(tempdiv.devices.one_at_a_time(jnp.linalg.solve))(grams, xs)
        means = jnp.einsum("kd,kj,jd,j->k", solved, seen, xs, ys)
        return Normal(self.factor * means, 0.25 * (1 + jnp.sum(solved * xs, axis=1)))


def failed(subject, outside=None):
    length = subject.experiment.process.num_examples
    found = rollouts.checked(subject, outside, None, 5000, length)
    return {x for x in ("martingale_gap", "rollout_drift") if found[x] > found[f"{x}_limit"]}


@pytest.mark.parametrize("preset", ["small", "small-urn", "small-markov"])
@pytest.mark.slow
def test_both_exact_rules_pass(preset):
    experiment = tempdiv.experiment(preset)
    tasks = tempdiv.wrap(experiment.posed.generaliser(), preset).tasks
    for rule in [experiment.posed.generaliser(), experiment.posed.memoriser(tasks)]:
        assert failed(tempdiv.wrap(rule, preset)) == set()


@pytest.mark.slow
def test_shrunk_ridge_is_no_martingale_and_a_rule_that_forgets_does_not_settle():
    assert failed(tempdiv.wrap(Altered(), "small")) == set()
    assert "martingale_gap" in failed(tempdiv.wrap(Altered(factor=0.6), "small"))
    assert "rollout_drift" in failed(tempdiv.wrap(Altered(window=5), "small"))


@pytest.mark.slow
def test_the_gap_of_a_function_that_drifts_by_a_known_amount():
    """Its mean is a tenth of the position, so from position 2 to 7 it moves by exactly 0.5."""

    def climbing(xs, ys):
        return np.broadcast_to(np.arange(8) / 10, ys.shape), np.ones_like(ys)

    subject = tempdiv.wrap(climbing, "small", D=2, K=8, M="inf")
    metrics = tempdiv.pmc(subject).metrics
    assert metrics["martingale_gap"] == pytest.approx(0.5**2, rel=1e-4)
    assert "do not average to earlier ones" in " ".join(rollouts.in_words(metrics).split())
