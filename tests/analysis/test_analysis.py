import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import tempdiv
from tempdiv import analysis, bayes, priors, problems, processes
from tempdiv.analysis import pmc
from tempdiv.analysis.distances import compare, summarise
from tempdiv.analysis.energy import energy_to_set
from tempdiv.devices import spreading
from tempdiv.distributions import Point
from tempdiv.predictors import AbstractPredictor
from tempdiv.tables.stability import drifts, spikes

KEY = jax.random.key(0)
TASKS = jnp.array([[1.0, 1.0], [-1.0, 0.5], [0.0, -1.5]])
PROCESS = processes.Regression(2, 24, 0.25)
seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from([0, 1000]))
def test_energy_distance_is_the_u_statistic(seed, offset):
    rng = np.random.default_rng(seed)
    a, b = offset + rng.normal(size=(701, 3)), offset + 2 * rng.normal(size=(903, 3))
    expected = 2 * cdist(a, b).mean() - pdist(a).mean() - pdist(b).mean()
    assert analysis.energy_distance(a, b) == pytest.approx(expected, abs=1e-4)

    weights = rng.dirichlet(np.ones(5))
    between, within = (
        cdist(a, b[:5]).mean(axis=0) @ weights,
        weights @ cdist(b[:5], b[:5]) @ weights,
    )
    expected = 2 * between - pdist(a).mean() - within
    assert energy_to_set(a, b[:5], weights) == pytest.approx(expected, abs=1e-4)


def test_samples_of_different_widths_have_no_energy_distance():
    with pytest.raises(tempdiv.InputError, match=r"\(4, 2\) and \(4, 3\)"):
        analysis.energy_distance(np.ones((4, 2)), np.ones((4, 3)))


class LabelByLabel(AbstractPredictor):
    """A rule without its shortcut, so that it is rolled out as any model is."""

    rule: AbstractPredictor

    def __call__(self, xs, ys):
        return self.rule(xs, ys)


@pytest.mark.slow
@pytest.mark.parametrize("prompt_length", [0, 2])
@pytest.mark.parametrize("name", ["prior", "tasks"])
def test_rollouts_of_an_exact_rule_recover_its_prior_and_posterior(name, prompt_length):
    xs, ys = (
        np.array([[0.5, 0.2], [-0.3, 0.1]])[:prompt_length],
        np.array([0.2, 0.1])[:prompt_length],
    )
    prompt = processes.Sequence(jnp.array(xs), jnp.array(ys))
    if name == "prior":
        rule, covariance = bayes.Ridge(0.25), np.linalg.inv(xs.T @ xs / 0.25 + np.eye(2))
        mean = covariance @ xs.T @ ys / 0.25
    else:
        rule, tasks = bayes.Dmmse(TASKS, 0.25), np.array(TASKS)
        weights = stats.norm.pdf(ys, tasks @ xs.T, 0.5).prod(axis=1)
        mean, covariance = (
            weights @ tasks / weights.sum(),
            np.cov(tasks.T, aweights=weights, ddof=0),
        )

    posed = problems.pose(priors.Gaussian(2), PROCESS)
    rolled_out = pmc.roll_out(LabelByLabel(rule), KEY, posed, 4000, 12, prompt)
    found = spreading.together(pmc.judge)(rolled_out, KEY, posed, TASKS, 12, prompt)
    samples, fit_noise = np.array(found.samples), 0.25 / (12 - 2 - 1) * np.eye(2)
    np.testing.assert_allclose(samples.mean(axis=0), mean, atol=0.06)
    np.testing.assert_allclose(np.cov(samples.T), covariance + fit_noise, atol=0.08)
    other = {"prior": "tasks", "tasks": "prior"}[name]
    energy = {key.removeprefix("energy_to_"): float(x) for key, x in found.metrics.items()}
    assert energy[name] == pytest.approx(energy[f"{name}_floor"], abs=0.008)
    assert energy[other] > energy[f"{other}_floor"] + 0.05


class Blend(AbstractPredictor):
    share: jax.Array

    def __call__(self, xs, ys):
        ends = bayes.dmmse(xs, ys, TASKS, 0.25), bayes.ridge(xs, ys, 0.25)
        return Point((1 - self.share) * ends[0] + self.share * ends[1])


def draw(index):
    return PROCESS.sample(jax.random.fold_in(KEY, index), jnp.array([0.3, 0.3]))


@spreading.together
def curves_of(predictor):
    references = problems.pose(priors.Gaussian(2), PROCESS).references(TASKS)
    return compare(predictor, references, draw, 45)


def test_a_blend_of_the_references_has_its_own_share_and_equation_6s_distances():
    curves = curves_of(Blend(jnp.float32(0.3)))
    batch = jax.vmap(draw)(jnp.arange(45))
    dmmse = np.array(jax.vmap(bayes.dmmse, (0, 0, None, None))(batch.xs, batch.ys, TASKS, 0.25))
    ridge = np.array(jax.vmap(bayes.ridge, (0, 0, None))(batch.xs, batch.ys, 0.25))
    gap = ((dmmse - ridge) ** 2).mean(axis=0) / 2
    for name, expected in {
        "gap": gap,
        "delta_dmmse": 0.3**2 * gap,
        "delta_ridge": 0.7**2 * gap,
        "mse": ((0.7 * dmmse + 0.3 * ridge - batch.ys) ** 2).mean(axis=0),
        "mse_ridge": ((ridge - batch.ys) ** 2).mean(axis=0),
    }.items():
        np.testing.assert_allclose(curves[name], expected, rtol=1e-3, atol=1e-7)
    means = summarise(curves)
    assert (means["ridge_share"], means["off_line"]) == pytest.approx((0.3, 0), abs=1e-4)


@given(st.floats(-2, 3), st.floats(0, 2))
def test_the_share_is_the_nearest_point_of_the_segment(x, y):
    """In a plane, with dMMSE at the origin and ridge at (2, 0)."""
    share, off_line = analysis.ridge_share(*jnp.array([x**2 + y**2, (x - 2) ** 2 + y**2, 4]))
    nearest = np.clip(x, 0, 2)
    assert (share, off_line) == pytest.approx((nearest / 2, (x - nearest) ** 2 + y**2), abs=1e-5)


def test_a_model_far_off_the_line_is_like_neither_and_without_a_line_has_no_reading():
    row = {"ood_ridge_share": 0.7, "id_gap": 0.2, "id_mse_ridge": 1.0}
    assert analysis.reading(row | {"id_off_line": 0.05}, 4) == "ridge"
    assert analysis.reading(row | {"id_off_line": 0.05, "ood_ridge_share": 0.2}, 4) == "dmmse"
    assert analysis.reading(row | {"id_off_line": 0.5}, 4) == "neither"
    share, off_line = map(float, analysis.ridge_share(*jnp.array([0.1, 0.1, 0.0])))
    assert analysis.reading(row | {"ood_ridge_share": share, "id_off_line": off_line}, 4) is None


def test_the_threshold_is_interpolated_in_log_m_or_is_off_the_grid():
    assert analysis.threshold({4: [0.25], 16: [0.75]}).estimate == pytest.approx(8)
    assert math.isnan(analysis.threshold({4: [0.25], 16: [0.75]}).low)
    assert analysis.threshold({4: [0.1, 0.1], 16: [0.2, 0.2]}) == (math.inf,) * 3
    assert analysis.threshold({4: [0.8, 0.8], 16: [0.9, 0.9]}) == (0,) * 3


def test_the_thresholds_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    intervals = [
        analysis.threshold(
            {m: 0.5 + 0.2 * np.log2(m / 11) + 0.06 * rng.normal(size=4) for m in [4, 8, 16, 32]}
        )
        for _ in range(200)
    ]
    assert np.mean([x.low < 11 < x.high for x in intervals]) >= 0.95
    assert np.median([x.high / x.low for x in intervals]) < 2.2


@given(seeds)
def test_only_the_seed_that_spikes_or_drifts_is_flagged(seed):
    rng = np.random.default_rng(seed)
    losses = (1 + 3 * np.exp(-np.arange(40) / 4)) * np.exp(0.03 * rng.normal(size=(7, 40)))
    losses[1, 30] *= 4
    losses[2, 24:] *= np.linspace(1, 1.8, 16)
    losses[3] *= 1.4  # A harder task set is no instability.
    assert np.flatnonzero(spikes(losses[:, 20:])).tolist() == [1]
    assert np.flatnonzero(drifts(losses[:, 20:])).tolist() == [2]
