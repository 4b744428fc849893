import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tempdiv import bayes

seeds = st.integers(0, 2**32 - 1)
noises = st.sampled_from([0.01, 0.25, 4.0])
scales = st.sampled_from([1.0, 6.0])
ridge, dmmse = jax.jit(bayes.ridge), jax.jit(bayes.dmmse)


def problem(seed, noise_var, scale=1.0, num_tasks=32, length=16, dim=8):
    """Float32 numbers held as float64, so that both precisions see the same problem."""
    rng = np.random.default_rng(seed)
    tasks, xs = scale * rng.normal(size=(num_tasks, dim)), rng.normal(size=(length, dim))
    ys = xs @ tasks[-1] + noise_var**0.5 * rng.normal(size=length)
    return [x.astype(np.float32).astype(float) for x in (xs, ys, tasks)]


def gaussian_posterior(xs, ys, noise_var):
    covariance = np.linalg.inv(xs.T @ xs / noise_var + np.eye(xs.shape[1]))
    return covariance @ xs.T @ ys / noise_var, covariance


def task_posterior(xs, ys, tasks, noise_var):
    return special.softmax(stats.norm.logpdf(ys, tasks @ xs.T, noise_var**0.5).sum(axis=1))


@pytest.mark.parametrize("length", [16, 64])
@given(seeds, noises, scales)
def test_ridge_matches_a_float64_loop(length, seed, noise_var, scale):
    xs, ys, _ = problem(seed, noise_var, scale, length=length)
    expected = [x @ gaussian_posterior(xs[:k], ys[:k], noise_var)[0] for k, x in enumerate(xs)]
    np.testing.assert_allclose(ridge(xs, ys, noise_var), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("num_tasks", [1, 32, 1300])
@given(seeds, noises, scales)
def test_dmmse_matches_a_float64_loop(num_tasks, seed, noise_var, scale):
    xs, ys, tasks = problem(seed, noise_var, scale, num_tasks)
    expected = [
        task_posterior(xs[:k], ys[:k], tasks, noise_var) @ tasks @ x for k, x in enumerate(xs)
    ]
    np.testing.assert_allclose(dmmse(xs, ys, tasks, noise_var), expected, rtol=0, atol=1e-3)


def test_dmmse_tends_to_ridge_as_the_task_set_grows():
    def distance(num_tasks):
        problems = [problem(seed, 0.25, 1, num_tasks, 6, 2) for seed in range(20)]
        return np.mean([(dmmse(*x, 0.25) - ridge(*x[:2], 0.25)) ** 2 for x in problems])

    few, many, very_many = map(distance, [8, 256, 8192])
    assert very_many < many / 10 < few / 100


@given(seeds, st.integers(0, 15))
def test_no_prediction_sees_its_own_label_or_a_later_example(seed, k):
    xs, ys, tasks = problem(seed, 4.0, scale=0.3)
    later_xs, later_ys = xs.copy(), ys.copy()
    later_xs[k + 1 :] += 1
    later_ys[k:] += 1
    for rule in (lambda *x: ridge(*x, 4.0), lambda *x: dmmse(*x, tasks, 4.0)):
        before, after = np.array(rule(xs, ys)), np.array(rule(later_xs, later_ys))
        np.testing.assert_array_equal(before[: k + 1], after[: k + 1])
        assert (before[k + 1 :] != after[k + 1 :]).all()


@jax.jit
def beliefs(rule, xs, ys):
    return rule.posterior(xs, ys), rule(xs, ys).log_prob(ys).sum()


@given(seeds)
def test_ridge_has_the_gaussian_posterior_and_evidence(seed):
    xs, ys, _ = problem(seed, 0.25)
    posterior, evidence = beliefs(bayes.Ridge(0.25), xs, ys)
    for found, expected in zip(posterior, gaussian_posterior(xs, ys, 0.25), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    marginal = stats.multivariate_normal(cov=xs @ xs.T + 0.25 * np.eye(len(xs)))
    assert evidence == pytest.approx(marginal.logpdf(ys), abs=1e-3)


@given(seeds)
def test_dmmse_has_the_discrete_posterior_and_evidence(seed):
    xs, ys, tasks = problem(seed, 0.25, scale=0.1)
    posterior, evidence = beliefs(bayes.Dmmse(tasks, 0.25), xs, ys)
    np.testing.assert_allclose(posterior, task_posterior(xs, ys, tasks, 0.25), atol=1e-4)
    likelihoods = stats.norm.logpdf(ys, tasks @ xs.T, 0.5).sum(axis=1)
    assert evidence == pytest.approx(special.logsumexp(likelihoods, b=1 / len(tasks)), abs=1e-3)
