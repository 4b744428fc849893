"""The references for heavy tails and for processes, against quadrature and brute force."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from tempdiv import analysis, bayes, priors, processes
from tempdiv.bayes.heavy import renyi_divergence

KEY = jax.random.key(0)
GRID = np.sinh(np.linspace(-4.5, 4.5, 800))
optimal = jax.jit(bayes.optimal)


def log_masses(family, shape):
    """Of the cells of `GRID`, under a law of unit variance."""
    return family(shape, scale=1 / family(shape).std()).logpdf(GRID) + np.log(np.gradient(GRID))


def posterior(masses, xs, ys):
    """The points of the plane, and their probabilities."""
    points = np.stack(np.meshgrid(GRID, GRID), axis=-1).reshape(-1, 2)
    logs = np.add.outer(masses, masses).ravel() - 2 * np.sum((ys - points @ xs.T) ** 2, axis=1)
    return points, special.softmax(logs)


def examples(shift, length):
    rng = np.random.default_rng(length + shift)
    xs = rng.normal(size=(length, 2))
    return xs, xs @ (shift + rng.normal(size=2)) + 0.5 * rng.normal(size=length)


def test_the_optimal_prediction_uses_only_the_examples_before():
    (xs, ys), masses = examples(2, 4), log_masses(stats.t, 3)
    each = [posterior(masses, xs[:k], ys[:k]) for k in range(4)]
    expected = [weights @ points @ x for (points, weights), x in zip(each, xs, strict=True)]
    np.testing.assert_allclose(
        optimal(KEY, priors.StudentT(2, 3), xs, ys, 0.25), expected, atol=0.1
    )


@pytest.mark.parametrize("kind", [priors.StudentT, priors.Gaussian])
def test_posterior_draws_have_the_posteriors_spread(kind):
    prior, masses = (
        (kind(2, 3), log_masses(stats.t, 3))
        if kind is priors.StudentT
        else (kind(2), log_masses(stats.gennorm, 2))
    )
    xs, ys = map(np.float32, examples(2, 2))
    points, weights = posterior(masses, xs, ys)
    seen = np.ones((2, 4000), np.float32)
    _, draws = jax.jit(bayes.posteriors, static_argnums=6)(KEY, prior, xs, ys, 0.25, seen, 30)
    np.testing.assert_allclose(
        np.cov(draws), np.cov(points.T, aweights=weights), rtol=0.15, atol=0.01
    )


def ou_path(shift, length=6):
    rng, states = np.random.default_rng(shift), [np.zeros(2)]
    for _ in range(length):
        states.append(states[-1] + 0.3 * (shift - states[-1]) + 0.2**0.5 * rng.normal(size=2))
    return np.float32(states[:-1]), np.float32(states[1:])


def test_least_squares_is_numpys():
    xs, ys = examples(1, 6)
    expected = [x @ np.linalg.lstsq(xs[:k], ys[:k])[0] for k, x in enumerate(xs)]
    np.testing.assert_allclose(jax.jit(bayes.least_squares)(xs, ys), expected, atol=1e-4)


def test_the_simple_forecasts_match_loops():
    xs, ys = ou_path(1, length=12)
    expected = xs.copy()
    for k, j in np.ndindex(12, 2):
        rows = np.array([[1, xs[i - 1, j], xs[i, j]] for i in range(1, k + 1)])
        if len(rows) > 6:
            expected[k, j] = rows[-1] @ np.linalg.lstsq(rows[:-1], ys[1:k, j])[0]
    found = jax.jit(bayes.autoregression, static_argnums=2)(xs, ys, 2)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert (expected[7:] != xs[7:]).all()
    means = [xs[: k + 1].mean(axis=0) for k in range(12)]
    np.testing.assert_allclose(jax.jit(bayes.running_mean)(xs, ys), means, atol=1e-6)


def test_the_renyi_divergence_matches_its_definition():
    rng, task, truth = np.random.default_rng(0), np.array([1.0, -0.5]), np.array([0.2, 0.4])
    xs, noise = rng.normal(size=(10**6, 2)), 0.5 * rng.normal(size=10**6)
    ratios = np.exp(2 * (noise**2 - (noise + xs @ (truth - task)) ** 2))
    expected = -np.log(np.mean(ratios**0.3)) / 0.7
    assert renyi_divergence(task, truth, 0.25, 0.3) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_a_gaussian_posterior_concentrates_as_its_closed_form_says():
    rng, count = np.random.default_rng(0), 20_000
    truth, xs = 2 + rng.normal(size=(count, 2, 1)), rng.normal(size=(count, 3, 2))
    covariance = np.linalg.inv(4 * xs.mT @ xs + np.eye(2))
    errors = covariance @ (4 * xs.mT @ (xs @ truth + 0.5 * rng.normal(size=(count, 3, 1)))) - truth
    drawn = errors + np.linalg.cholesky(covariance) @ rng.normal(size=(count, 2, 1))
    expected = {
        "risk": np.mean(np.sum(errors**2, axis=1)),
        "renyi": np.mean(np.log1p(np.sum(drawn**2, axis=1))),
        "leading_term": -stats.norm.logpdf(truth).sum(axis=1).mean(),
    }
    found = analysis.concentration(
        KEY, priors.Gaussian(2), processes.Regression(2, 3, 0.25), 2.0, 2000
    )
    assert {name: float(x[-1]) for name, x in found.items()} == pytest.approx(expected, rel=0.12)
