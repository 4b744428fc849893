"""The plugin with sparse regression and a ReLU teacher."""

import itertools
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import Lasso

import tempdiv

RNG = np.random.default_rng(0)
XS = RNG.normal(size=(12, 5)).astype(np.float32)
YS = (XS @ [0, 2, 0, 0, -1] + 0.3 * RNG.normal(size=12)).astype(np.float32)


@pytest.fixture
def plugin(tmp_path):
    path = shutil.copy(Path(__file__).parents[2] / "examples/function_classes.py", tmp_path)
    tempdiv.load_plugins(path)
    return sys.modules["function_classes"]


def test_lasso_is_scikit_learns_at_every_position(plugin):
    problem = tempdiv.experiment(process="sparse-linear", D=5, K=12, noise_var=0.09).posed
    expected = [0.0]
    for k in range(1, 12):
        penalty = 0.3 * np.sqrt(k * np.log(5) / 2)
        fit = Lasso(penalty / k, fit_intercept=False, tol=1e-12, max_iter=10**6)
        expected.append(XS[k] @ fit.fit(XS[:k].astype(float), YS[:k]).coef_)
    assert jax.jit(lambda x, y: problem.lasso(x, y))(XS, YS) == pytest.approx(expected, abs=2e-3)


def test_the_posterior_over_supports_is_that_of_their_gaussian_evidences(plugin):
    found = jax.jit(lambda xs, ys: plugin.posterior_over_supports(xs, ys, 2, 0.09))(XS, YS)
    for k in (1, 3, 11):
        means, evidences = [], []
        for support in map(list, itertools.combinations(range(5), 2)):
            inputs = XS[:k, support].astype(float)
            covariance = inputs @ inputs.T + 0.09 * np.eye(k)
            means.append(XS[k, support] @ inputs.T @ np.linalg.solve(covariance, YS[:k]))
            evidences.append(multivariate_normal(cov=covariance).pdf(YS[:k]))
        assert found[k] == pytest.approx(np.average(means, weights=evidences), abs=1e-3)


def test_with_too_many_supports_lasso_holds_the_role_as_a_baseline(plugin):
    few, many = (tempdiv.experiment(process="sparse-linear", D=x).posed for x in (8, 100))
    assert (few.roles.generalising, few.generalises_exactly) == ("posterior", True)
    assert (many.roles.generalising, many.generalises_exactly) == ("lasso", False)


def test_gradient_descent_is_a_float64_loop_on_the_examples_before(plugin):
    found = jax.jit(plugin.gradient_descent)(XS, YS)
    start = np.array(jax.random.normal(jax.random.key(0), (32, 6)), float)
    inner, outer, xs, ys = start[:, :-1], np.zeros(32), XS[:7].astype(float), YS[:7]
    rate = 1 / (np.sum(xs**2) + np.sum(ys**2))
    for _ in range(100):
        hidden = np.maximum(xs @ inner.T, 0)
        errors = (hidden @ outer / 4 - ys) / 4
        inner = inner - rate * ((hidden > 0) * errors[:, None] * outer).T @ xs
        outer = outer - rate * hidden.T @ errors
    assert found[7] == pytest.approx(np.maximum(inner @ XS[7], 0) @ outer / 4, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("process", "references"),
    [
        ("sparse-linear", {"posterior", "lasso", "least_squares"}),
        ("relu-teacher", {"gradient_descent"}),
    ],
)
def test_each_trains_under_drift_and_is_drawn_by_position(plugin, command, process, references):
    sizes = "--M=3", "--R=2", "--K=6", "--num-steps=4", "--num-blocks=1", "--eval-batch-size=8"
    assert command("train", f"--process={process}", *sizes, "--out=run")[0] == 0
    assert command("eval", "run", "--figure=errors.png")[0] == 0
    assert set(pd.read_csv("errors.csv")["predictor"]) == {"model", "dmmse", "ridge", *references}
