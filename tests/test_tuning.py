"""Under either tuning the random numbers are the same, and the results are to rounding."""

import shutil
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close
from release.store import recipe
from scipy import stats

import tempdiv
from tempdiv import bayes, priors, processes, schedules
from tempdiv.devices.precision import arithmetic
from tempdiv.devices.tunings import tuning
from tempdiv.processes.distorted import Distorted

KEY = jax.random.key(0)
RELEASE = Path(__file__).parent / "fixtures" / "release"


def under_each(monkeypatch, function):
    """Each call has its own `jit`, so `function` must call nothing that is compiled apart."""
    for name in ["cpu", "accelerator"]:
        monkeypatch.setenv("TEMPDIV_TUNING", name)
        yield jax.jit(lambda key: function(key))(KEY)


@pytest.mark.parametrize("name", ["cpu", "accelerator"])
def test_the_variable_chooses_the_tuning_and_not_the_platform(monkeypatch, name):
    monkeypatch.setenv("TEMPDIV_TUNING", name)
    assert tuning().name == name
    for platform, is_cpu in {"cpu": True, "gpu": False, "tpu": False}.items():
        monkeypatch.setattr(jax, "default_backend", lambda platform=platform: platform)
        assert (tuning().name, (jax.default_backend() == "cpu")) == (name, is_cpu)


@pytest.mark.parametrize(
    ("platform", "capability", "asked", "expected"),
    [
        ("cpu", "", None, "float32"),
        ("cpu", "", "bfloat16", "float32"),
        ("gpu", "7.5", None, "float32"),
        ("gpu", "12.0", None, "tf32"),
        ("gpu", "8.0", "highest", "float32"),
        ("gpu", "8.0", "BF16_BF16_F32", "bfloat16"),
        ("tpu", "", None, "bfloat16"),
        ("tpu", "", "tensorfloat32", "tf32"),
        ("tpu", "", "F32_F32_F32", "float32"),
    ],
)
def test_the_arithmetic_is_that_which_jax_documents(
    monkeypatch, platform, capability, asked, expected
):
    device = types.SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    with jax.default_matmul_precision(asked):
        found = [arithmetic(x) for x in ["fp32", "bf16", "highest"]]
    assert found == [expected, "bfloat16", "float32"]


@pytest.mark.slow
@pytest.mark.parametrize("resamples", [50, 2000])
def test_resampling_changes_the_same_tasks_at_the_same_updates(monkeypatch, resamples):
    """R = T is the most that takes a fixed number of passes."""
    schedule = schedules.Resample(priors.Gaussian(1), 200, resamples, 50)

    def history(key):
        def update(state, t):
            return (schedules.advance(schedule, key, state, t),) * 2

        return jax.lax.scan(update, schedules.begin(schedule, key), jnp.arange(50))[1]

    looped, fixed = under_each(monkeypatch, history)
    assert_close(looped, fixed, 1e-5)
    assert not fixed.changes_left[-1].any()


@pytest.mark.slow
def test_gamma_draws_are_the_same_and_have_scipys_law(monkeypatch):
    looped, fixed = under_each(monkeypatch, lambda x: priors.gamma(x, jnp.float32(1), (10**5,)))
    assert_close(looped, fixed, 1e-5)
    assert stats.kstest(fixed, stats.gamma(1).cdf).pvalue > 0.01


@pytest.mark.slow
def test_distorted_and_volterra_sequences_are_the_same(monkeypatch):
    skewed = Distorted(processes.Regression(7, 4, 0.25), input_skew=2, input_rank=5)

    def draw(key):
        return [
            jax.vmap(x.sample_with_targets)(
                jax.random.split(key, 9), jnp.full((9, x.task_dim), 0.1)
            )
            for x in [skewed, processes.Volterra(2, 3, 1.5)]
        ]

    assert_close(*under_each(monkeypatch, draw), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("length", "dim", "rank"), [(4, 1, 1), (16, 7, 3), (70, 20, 20)])
def test_least_squares_is_numpys_at_any_rank(monkeypatch, length, dim, rank):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(dim, rank)))[0]
    xs, ys = rng.normal(size=(length, rank)) @ basis.T, rng.normal(size=length)
    expected = [x @ np.linalg.pinv(xs[:k], 1e-10) @ ys[:k] for k, x in enumerate(xs)]
    given = jnp.float32(xs), jnp.float32(ys)
    for found in under_each(monkeypatch, lambda _: bayes.least_squares(*given)):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("either_tuning", ["accelerator"], indirect=True)
@pytest.mark.parametrize("name", ["resample", "equispaced", "fresh"])
def test_a_stored_run_resumes_to_its_end_under_the_accelerators_tuning(
    either_tuning, name, tmp_path
):
    """`tests/release` does so under the CPU's. The first run has rollouts and a memory fit."""
    folder = shutil.copytree(RELEASE / name, tmp_path / name)
    (outcome,) = tempdiv.run(recipe(name), folder / "half")
    (expected,) = tempdiv.run(recipe(name), folder / "finished")
    assert (outcome.trained, expected.trained) == (True, False)
    for metric, value in expected.metrics.items():
        if isinstance(value, float):
            assert outcome.metrics[metric] == pytest.approx(value, rel=1e-2, abs=1e-3), metric
    resumed, finished = (tempdiv.load(folder / x).state for x in ["half", "finished"])
    assert_close([resumed.task_state, resumed.loss], [finished.task_state, finished.loss], 1e-4)
