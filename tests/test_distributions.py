import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tempdiv import models, processes


@jax.jit
def loss_and_mean(head, outputs, labels):
    return head(outputs).loss(labels), head(outputs).mean()


def variance(raw):
    return np.logaddexp(0, raw) + 1e-6


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 10]))
def test_each_heads_loss_matches_scipy(seed, scale):
    rng = np.random.default_rng(seed)
    outputs, labels = scale * rng.normal(size=(5, 9)), scale * rng.normal(size=5)
    logits, means, raw = np.split(outputs, 3, axis=1)
    weights = special.softmax(logits, axis=1)
    densities = stats.norm.logpdf(labels[:, None], means, variance(raw) ** 0.5)
    first, std = outputs[:, 0], variance(outputs[:, 1]) ** 0.5
    for head, expected in [
        (models.PointHead(), [(first - labels) ** 2, first]),
        (models.GaussianHead(), [-stats.norm.logpdf(labels, first, std), first]),
        (
            models.MixtureHead(3),
            [-special.logsumexp(densities, 1, weights), (weights * means).sum(axis=1)],
        ),
    ]:
        found = loss_and_mean(head, outputs[:, : head.size], labels)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_mixture_draws_from_its_density():
    outputs = np.tile(np.array([0, 1, -3, 2, -1, 2], np.float32), (5000, 1))
    draws = jax.jit(lambda key: models.MixtureHead(2)(outputs).sample(key))(jax.random.key(0))

    def cdf(x):
        parts = stats.norm.cdf(x[:, None], [-3, 2], variance(np.array([-1, 2])) ** 0.5)
        return parts @ special.softmax([0, 1])

    assert stats.kstest(np.array(draws), cdf).pvalue > 1e-4


def test_regression_draws_gaussian_inputs_and_noise():
    task = np.array([2.0, -1.0], np.float32)
    drawn = processes.Regression(2, 4000, 0.25).sample(jax.random.key(0), task)
    xs, ys = np.array(drawn.xs), np.array(drawn.ys)
    covariance = np.cov(np.column_stack([xs, (ys - xs @ task) / 0.5]).T)
    assert covariance == pytest.approx(np.eye(3), abs=0.08)


def test_tokens_alternate_inputs_and_labels():
    tokens = processes.Interleaved(2)(np.array([[1.0, 2], [3, 4]]), np.array([5.0, 6]))
    np.testing.assert_array_equal(tokens, [[0, 1, 2], [5, 0, 0], [0, 3, 4], [6, 0, 0]])
