import jax
import numpy as np
import pytest
from scipy import special, stats

from tempdiv import processes
from tempdiv.processes.distorted import Distorted

KEY = jax.random.key(0)


@jax.jit
def sample(process, tasks):
    return jax.vmap(process.sample_with_targets)(jax.random.split(KEY, len(tasks)), tasks)


def drift(task, x):
    dim = x.shape[-1]
    w1, b1, w2, b2 = np.split(task, np.cumsum([16 * dim, 16, 16 * dim]))
    inner = np.tanh(x @ w1.reshape(dim, 16) + b1) @ w2.reshape(dim, 16).T + b2
    return np.clip(10 * inner, -2, 2) - 0.1 * x


def volterra_paths(task, starts, alpha, noise_var, length, rng):
    """Eq. D.1, literally."""
    states, increments = [starts], []
    for n in range(1, 10 * length + 1):
        noise = (0.2 * noise_var) ** 0.5 * rng.normal(size=starts.shape)
        increments.append(0.2 * drift(task, states[-1]) + noise)
        states.append(starts + sum((n - i) ** -alpha * x for i, x in enumerate(increments)))
    return np.stack(states[10::10], axis=1)


def test_ou_steps_towards_its_mean_with_the_stated_noise():
    task = np.float32([2, -1, 3])
    drawn, targets = sample(processes.OrnsteinUhlenbeck(2, 5), np.tile(task, (1000, 1)))
    xs, ys = np.array(drawn.xs), np.array(drawn.ys)
    expected = xs + 0.8 * (0.3 + 0.2 * special.expit(-0.4 * 3)) * (task[:2] - xs)
    np.testing.assert_allclose(targets.mean, expected, atol=1e-5)
    np.testing.assert_array_equal(xs[:, 1:], ys[:, :-1])
    normals = np.concatenate([xs[:, :1], (ys - expected) / (0.5 * 0.8**0.5)], axis=1)
    assert stats.kstest(normals.ravel(), "norm").pvalue > 1e-3
    np.testing.assert_allclose(np.cov(normals.reshape(1000, -1).T), np.eye(12), atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1.0, 2.0])
def test_volterra_follows_its_equation(alpha):
    rng, quiet = np.random.default_rng(0), processes.Volterra(2, 3, alpha, noise_var=0.0)
    task = 0.2 * rng.normal(size=quiet.task_dim)
    tasks = np.tile(np.float32(task), (1500, 1))

    drawn, _ = sample(quiet, tasks)
    starts = np.array(drawn.xs, float)[:, 0]
    np.testing.assert_allclose(drawn.ys, volterra_paths(task, starts, alpha, 0, 3, rng), atol=1e-3)

    noisy = np.array(sample(processes.Volterra(2, 3, alpha), tasks)[0].ys) - np.array(drawn.ys)
    expected = volterra_paths(task, starts, alpha, 0.36, 3, rng) - np.array(drawn.ys)
    for k in range(3):
        assert stats.ks_2samp(noisy[:, k, 0], expected[:, k, 0]).pvalue > 1e-3


def test_a_volterra_path_is_the_same_under_any_vmap_and_has_a_gradient():
    def path(alpha, key, task):
        return processes.Volterra(2, 2, alpha).sample(key, task).ys

    alone = jax.jit(path)
    tasks = np.float32(0.05 * np.random.default_rng(0).normal(size=(3, 82)))
    given = np.float32([1, 1.5, 2]), jax.random.split(KEY, 3), tasks
    for axes in [(None, 0, 0), (None, 0, None), (0, 0, 0)]:
        arguments = [x[0] if axis is None else x for x, axis in zip(given, axes, strict=True)]
        for i, found in enumerate(jax.jit(jax.vmap(path, axes))(*arguments)):
            one = [x[0 if axis is None else i] for x, axis in zip(given, axes, strict=True)]
            np.testing.assert_allclose(found, alone(*one), atol=1e-4)

    slope = jax.jit(jax.grad(lambda alpha: path(alpha, KEY, tasks[0]).sum()))(1.5)
    above, below = (alone(np.float32(x), KEY, tasks[0]).sum() for x in (1.51, 1.49))
    np.testing.assert_allclose(slope, (above - below) / 0.02, rtol=0.01)


def test_volterras_targets_are_unbiased_and_know_their_variance():
    """A label is one more continuation: it differs from a mean of 32 by 33 times its variance."""
    process = processes.Volterra(2, 3, 1.0)
    tasks = 0.2 * np.random.default_rng(0).normal(size=(1500, process.task_dim))
    drawn, targets = sample(process, np.float32(tasks))
    errors = np.array(drawn.ys) - np.array(targets.mean)
    assert np.mean(errors**2) == pytest.approx(33 * float(targets.variance.mean()), rel=0.06)
    assert abs(np.corrcoef(errors.ravel(), np.ravel(drawn.xs))[0, 1]) < 0.04


def test_distorted_inputs_have_the_stated_spectrum_and_labels_the_stated_noise():
    plain, key = processes.Regression(3, 20_000, 0.25), jax.random.key(0)
    task = np.float32([1, -2, 0.5])

    @jax.jit
    def draw(scale, skew, rank, noise):
        settings = {"input_scale": scale, "input_skew": skew, "input_rank": rank}
        process = Distorted(plain, noise_var=noise, **settings)
        return process.sample_with_targets(key, task)

    for settings, spectrum in [
        ((2, 0, 3, 0.25), [4, 4, 4]),
        ((1, 2, 3, 1.0), np.array([1 / 9, 1 / 4, 1]) * 3 / (1 + 1 / 4 + 1 / 9)),
        ((1, 0, 2, 0.0), [0, 1.5, 1.5]),
    ]:
        drawn, targets = draw(*map(np.float32, settings))
        np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(drawn.xs.T)), spectrum, 0.05, 1e-5)
        np.testing.assert_allclose(targets.mean, drawn.xs @ task, atol=1e-4)
        assert np.var(drawn.ys - targets.mean) == pytest.approx(settings[-1], rel=0.05)
