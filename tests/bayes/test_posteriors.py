"""The posteriors of regression and of Ornstein-Uhlenbeck, on problems that Hypothesis draws.

Every number of a problem is drawn, so a failure shrinks to a small one. Each shape compiles, so
each size is one of a few. The oracles are float64, and see the same float32 numbers.
"""

import jax
import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from tempdiv import bayes, priors, processes
from tempdiv.bayes.quadrature import tilt

ROUNDING = 2.0**-24
"""The relative error of one operation in float32."""

NEGLIGIBLE = 0.03
"""A mean that errs by this part of the posterior's spread adds under 0.1% to the squared error."""


def rounded(x):
    return np.float32(x).astype(float)


def numbers(*shape, within):
    """Hundredths. A very large array has one value in all but a few places."""
    elements = st.integers(-100 * within, 100 * within)
    fill = st.nothing() if np.prod(shape) <= 200 else elements
    return arrays(int, shape, elements=elements, fill=fill).map(lambda x: rounded(x / 100))


def between(low, high):
    """Spread evenly in the logarithm."""
    return st.integers(0, 100).map(lambda n: float(rounded(high * (low / high) ** (n / 100))))


@st.composite
def nearly_singular(draw, count, dim):
    """Rows that lie anywhere, near one line through 0, or on it."""
    line = draw(numbers(count, 1, within=1)) * draw(numbers(1, dim, within=2))
    distance = draw(st.sampled_from([1, 1e-2, 1e-4, 0]))
    return rounded(line + distance * draw(numbers(count, dim, within=2)))


@st.composite
def regressions(draw, dims, lengths, noises):
    """The inputs, the labels, σ² and the task."""
    dim, length = draw(st.sampled_from(dims)), draw(st.sampled_from(lengths))
    xs, task = draw(nearly_singular(length, dim)), draw(numbers(dim, within=6))
    noise_var = draw(noises)
    ys = xs @ task + noise_var**0.5 * draw(numbers(length, within=3))
    return xs, rounded(ys), noise_var, task


@st.composite
def task_sets(draw, task, sizes):
    """Tasks so near the true one that the labels cannot tell them apart, or far from it."""
    offsets = draw(numbers(draw(st.sampled_from(sizes)), len(task), within=3))
    return rounded(task + draw(between(1e-3, 1)) * offsets)


def assert_within(found, expected, tolerance):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_array_less(np.abs(found - expected), tolerance + 1e-30)


def before(terms):
    """The sum of the rows above each."""
    return np.cumsum(np.concatenate([0 * terms[:1], terms[:-1]]), axis=0)


@jax.jit
def ridge(xs, ys, noise_var, std):
    rule = bayes.Ridge(noise_var, std)
    return bayes.ridge(xs, ys, noise_var, std), rule(xs, ys).variance, *rule.posterior(xs, ys)


@settings(max_examples=60)
@given(regressions([1, 2, 8], [1, 5, 24], between(1e-4, 100)), between(0.1, 10))
def test_ridge_has_the_gaussian_posterior(problem, std):
    """Ridge is least squares on A = [X/σ; I/s], whose condition number is at most κ = s‖A‖.

    A stable method errs in the task by κ(‖θ‖ + s‖r‖) roundings at each step, for a residual r.
    The normal equations would err by κ².
    """
    xs, ys, noise_var, _ = problem
    length, dim = xs.shape
    rows = np.concatenate([np.eye(dim) / std, xs / noise_var**0.5])
    labels = np.concatenate([np.zeros(dim), ys / noise_var**0.5])
    roots = [np.linalg.pinv(rows[: dim + k]) for k in range(length + 1)]
    means = np.array([root @ labels[: root.shape[1]] for root in roots])
    covariances = np.array([root @ root.T for root in roots])
    variances = np.einsum("ki,kij,kj->k", xs, covariances[:-1], xs) + noise_var

    relative = (length + dim + 4) * ROUNDING * std * np.linalg.norm(rows, 2)
    residual = np.linalg.norm(rows @ means[-1] - labels)
    in_task = relative * (np.linalg.norm(means, axis=1).max() + std * residual)
    predicted, variance, mean, covariance = ridge(xs, ys, noise_var, std)
    assert_within(predicted, np.sum(xs * means[:-1], axis=1), in_task * np.linalg.norm(xs, axis=1))
    assert_within(variance, variances, 2 * relative * variances)
    assert_within(mean, means[-1], in_task)
    assert_within(covariance, covariances[-1], 2 * relative * np.linalg.norm(covariances[-1], 2))


def misfits(labels, means, slack, noise_var):
    """Each task's (K, M) log-likelihoods, and how far float32 may move their sums.

    The means are (K, M, label), and each may be off by its `slack`.
    """
    errors = np.abs(labels[:, None] - means)
    logs = -np.sum(errors**2, axis=2) / (2 * noise_var)
    moved = np.sum(2 * errors * slack + slack**2, axis=2) / (2 * noise_var)
    return logs, moved + (labels.size + 4) * ROUNDING * np.abs(logs)


def weigh(logs, moved):
    """The tasks' probabilities, and how far those move if each of `logs` moves this far."""
    lowest, highest = (
        np.exp(np.minimum(logs + x - special.logsumexp(logs - x, axis=-1, keepdims=True), 0))
        for x in (-moved, moved)
    )
    return special.softmax(logs, axis=-1), highest - lowest


def average(labels, means, slack, noise_var):
    """Bayes' rule over a task set: the prediction of each label, and its tolerance."""
    logs, moved = misfits(labels, means, slack, noise_var)
    weights, doubt = (x[..., None] for x in weigh(before(logs), before(moved)))
    expected = np.sum(weights * means, axis=1)
    of_weights = doubt * np.abs(means - expected[:, None])
    of_sum = (weights + doubt) * (slack + (means.shape[1] + 4) * ROUNDING * np.abs(means))
    return expected, np.sum(of_weights + of_sum, axis=1)


@jax.jit
def dmmse(xs, ys, tasks, noise_var):
    rule = bayes.Dmmse(tasks, noise_var)
    return bayes.dmmse(xs, ys, tasks, noise_var), rule.posterior(xs, ys)


@settings(max_examples=60)
@given(regressions([1, 8], [2, 16], between(1e-4, 100)), st.data())
def test_dmmse_is_bayes_rule_over_the_set(problem, data):
    """A CPU takes 600 tasks in two chunks, of which the second is not full."""
    xs, ys, noise_var, task = problem
    tasks = data.draw(task_sets(task, [1, 5, 600]))
    slack = len(task) * ROUNDING * np.abs(xs) @ np.abs(tasks.T)
    fit = ys[:, None], (xs @ tasks.T)[..., None], slack[..., None], noise_var
    weights, doubt = weigh(*(x.sum(axis=0) for x in misfits(*fit)))

    predicted, posterior = dmmse(xs, ys, tasks, noise_var)
    assert_within(predicted[:, None], *average(*fit))
    assert_within(posterior, weights, doubt + (len(tasks) + 4) * ROUNDING * weights)


@st.composite
def heavy_tails(draw, lightest=3):
    """A prior, as a function of its dimension, and SciPy's law of one of its coordinates."""
    kind, family, shapes = draw(
        st.sampled_from(
            [
                (priors.StudentT, stats.t, between(2.5, 30)),
                (priors.GeneralisedNormal, stats.gennorm, between(1, lightest)),
            ]
        )
    )
    shape, std = draw(shapes), draw(between(0.5, 2))
    note(f"The prior is {kind.__name__}(dim, {shape}, {std})")
    return lambda dim: kind(dim, shape, std), family(shape, scale=std / family.std(shape))


@settings(max_examples=60)
@given(heavy_tails(lightest=10), st.integers(-10, 10), between(0.1, 1000))
def test_a_coordinates_posterior_is_found_even_far_from_prior_and_data(tails, distance, weight):
    """The data put it at this `distance`, with this `weight`, both in the prior's own units."""
    prior, law = tails
    centre, precision = rounded([distance * law.std(), weight / law.var()])
    points, spacing = np.linspace(-40 * law.std(), 40 * law.std(), 40_001, retstep=True)
    logs = law.logpdf(points) - precision * (points - centre) ** 2 / 2
    mean = special.softmax(logs) @ points
    spread = np.sqrt(special.softmax(logs) @ (points - mean) ** 2)

    found = jax.jit(tilt)(prior(1), np.array(centre), np.array(precision))
    assert_within(found[0], special.logsumexp(logs, b=spacing), NEGLIGIBLE)
    assert_within(found[1], mean, NEGLIGIBLE * spread)
    assert_within(found[2] ** 0.5, spread, NEGLIGIBLE * spread)


def nodes(std, centre, width):
    """The trapezoid rule's points and log weights, for a prior times a Gaussian likelihood.

    The points are dense within each factor, and reach 1,500 times the prior's `std`.
    """
    steps = np.linspace(-1, 1, 200)
    points = np.unique([std * np.sinh(8 * steps), centre + width * np.sinh(4 * steps)])
    return points, np.log(np.gradient(points))


def on_the_plane(law, xs, ys, noise_var):
    """The posterior's mean and standard deviations, by quadrature along the inputs' own axes."""
    curvatures, axes = np.linalg.eigh(xs.T @ xs / noise_var + np.eye(xs.shape[1]) / 100**2)
    centres = ys @ xs @ axes / noise_var / curvatures
    rules = [nodes(law.std(), *x) for x in zip(centres, curvatures**-0.5, strict=True)]
    places, logs = (np.reshape(np.meshgrid(*x), (len(x), -1)) for x in zip(*rules, strict=True))
    tasks = axes @ places
    misfit = np.sum((ys[:, None] - xs @ tasks) ** 2, axis=0) / (2 * noise_var)
    weights = special.softmax(np.sum(logs + law.logpdf(tasks), axis=0) - misfit)
    mean = tasks @ weights
    return mean, np.sqrt((tasks - mean[:, None]) ** 2 @ weights)


@settings(max_examples=24)
@given(regressions([1, 2], [1, 2, 6], between(0.01, 4)), heavy_tails())
def test_the_posterior_mean_under_heavy_tails_matches_quadrature(problem, tails):
    """Within five standard errors, if only one draw in ten is independent.

    An example with x = 0 says nothing, so one program serves every length.
    """
    (xs, ys, noise_var, task), (prior, law) = problem, tails
    mean, spread = on_the_plane(law, xs, ys, noise_var)
    padded = np.pad(xs, [(0, 6 - len(xs)), (0, 0)]), np.pad(ys, (0, 6 - len(ys)))
    found = bayes.posterior_mean(
        jax.random.key(0), prior(len(task)), *padded, np.array(noise_var), chains=128, sweeps=400
    )
    assert_within(found, mean, 5 * spread / (128 * 400 / 10) ** 0.5)


def pull(u):
    return 0.8 * (0.3 + 0.2 * special.expit(-0.4 * u))


@st.composite
def paths(draw, shapes, noises):
    """Ornstein-Uhlenbeck's states, next states, σ² and task. A path may all but stand still."""
    (dim, length), noise_var = draw(st.sampled_from(shapes)), draw(noises)
    task = draw(numbers(dim + 1, within=6))
    states = [task[:-1] if draw(st.booleans()) else draw(numbers(dim, within=3))]
    for shock in draw(nearly_singular(length, dim)):
        drift = pull(task[-1]) * (task[:-1] - states[-1])
        states.append(states[-1] + drift + (0.8 * noise_var) ** 0.5 * shock)
    return rounded(states[:-1]), rounded(states[1:]), noise_var, task


ou_dmmse, ou_optimal = jax.jit(bayes.ou_dmmse), jax.jit(bayes.ou_optimal)


@settings(max_examples=40)
@given(paths([(1, 2), (4, 12)], between(1e-4, 100)), st.data())
def test_the_next_state_under_a_task_set_is_bayes_rule(path, data):
    xs, ys, noise_var, task = path
    tasks = data.draw(task_sets(task, [1, 5, 600]))
    states, centres = xs[:, None], tasks[None, :, :-1]
    means = states + pull(tasks[:, -1:]) * (centres - states)
    slack = 8 * ROUNDING * (np.abs(states) + np.abs(centres))  # A mean takes eight operations.
    process = processes.OrnsteinUhlenbeck(xs.shape[1], len(xs), noise_var)
    assert_within(ou_dmmse(xs, ys, tasks, process), *average(ys, means, slack, 0.8 * noise_var))


def next_state(law, xs, ys, state, noise_var):
    """The posterior's mean and standard deviation of the mean of the state after `state`.

    Given u, the coordinates of μ are independent, so each is a quadrature of its own.
    """
    steps = np.linspace(-7, 7, 200)
    us = law.std() * np.sinh(steps)
    of_u, pulls = law.logpdf(us) + np.log(np.cosh(steps)), pull(us)[:, None]
    moments = []
    for starts, ends, now in zip(xs.T, ys.T, state, strict=True):
        count, usual = max(len(xs), 1), pull(0)
        centre = np.sum(starts + (ends - starts) / usual) / count
        mus, logs = nodes(law.std(), centre, (0.8 * noise_var / count) ** 0.5 / usual)
        logs = logs + law.logpdf(mus) + 0 * pulls
        for x, y in zip(starts, ends, strict=True):
            logs -= (y - x - pulls * (mus - x)) ** 2 / (2 * 0.8 * noise_var)
        of_u += special.logsumexp(logs, axis=1)
        weights, moves = special.softmax(logs, axis=1), pulls * (mus - now)
        moments.append([np.sum(weights * moves**power, axis=1) for power in (1, 2)])
    move, square = (moments @ special.softmax(of_u)).T
    return state + move, np.sqrt(square - move**2)


@pytest.mark.slow
@settings(max_examples=30)
@given(paths([(1, 4), (3, 12)], between(0.01, 4)), heavy_tails(), st.data())
def test_the_optimal_next_state_matches_quadrature(path, tails, data):
    (xs, ys, noise_var, task), (prior, law) = path, tails
    k = data.draw(st.integers(0, len(xs) - 1))
    mean, spread = next_state(law, xs[:k], ys[:k], xs[k], noise_var)
    process = processes.OrnsteinUhlenbeck(xs.shape[1], len(xs), noise_var)
    assert_within(ou_optimal(xs, ys, prior(len(task)), process)[k], mean, NEGLIGIBLE * spread)
