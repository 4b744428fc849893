import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tempdiv
from tempdiv import priors, schedules

KEY = jax.random.key(0)
draw = jax.jit(functools.partial(priors.draw, key=KEY, count=4000))


def matched(family, shape, std=0.7):
    return family(shape, scale=std / family(shape).std())


CASES = [
    *[(priors.StudentT, x, matched(stats.t, x)) for x in (2.5, 3, 10, 1e4)],
    *[(priors.GeneralisedNormal, x, matched(stats.gennorm, x)) for x in (1, 1.5, 2.5, 10)],
]


@pytest.mark.parametrize(("kind", "shape", "law"), CASES)
def test_a_prior_has_scipys_density_and_draws(kind, shape, law):
    prior = kind(5, shape, std=0.7)
    tasks = np.array(draw(prior))
    assert stats.kstest(tasks.ravel(), law.cdf).pvalue > 1e-3
    assert abs(stats.spearmanr(abs(tasks[:, 0]), abs(tasks[:, 1])).statistic) < 0.06
    far = np.sum(abs(tasks) > law.isf(0.001))
    assert stats.binomtest(far, tasks.size, 0.002).pvalue > 1e-3
    task = np.float32([-1.3, -0.2, 0, 0.4, 1.1])
    assert jax.jit(kind.log_prob)(prior, task) == pytest.approx(law.logpdf(task).sum(), rel=1e-3)


@pytest.mark.parametrize(("kind", "shape", "law"), [CASES[1], CASES[4]])
def test_a_drifting_set_keeps_a_heavy_tailed_marginal(kind, shape, law):
    schedule = schedules.Mala(kind(2, shape, std=0.7), num_tasks=3000, step_size=0.5)
    early, late = np.array(schedules.replay(schedule, KEY, num_steps=100, period=50))
    assert np.mean(early != late) > 0.99
    assert stats.kstest(late.ravel(), law.cdf).pvalue > 1e-3
    assert stats.kstest(late.ravel(), stats.norm(scale=0.7).cdf).pvalue < 1e-6


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(priors.StudentT, 2), (priors.StudentT, math.inf), (priors.GeneralisedNormal, 0.9)],
)
def test_a_shape_out_of_range_is_refused(kind, shape):
    with pytest.raises(tempdiv.InputError, match=f"is {shape}: give a number"):
        kind(2, shape)


def test_an_impossible_gamma_order_ends_its_loop(monkeypatch):
    monkeypatch.setenv("TEMPDIV_TUNING", "cpu")  # The accelerator's has no loop.
    assert not priors.gamma(KEY, jnp.float32("nan"), (2,)).any()
