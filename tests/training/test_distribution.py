"""Unequal chances, replay and a moving prior: training and every measurement follow them."""

import dataclasses
import shutil
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import tempdiv
from tempdiv import InputError, bayes, priors, schedules
from tempdiv.analysis.misfit import NUM_DRAWS, misfit
from tempdiv.config import ScheduleSpec

KEY = jax.random.key(0)
TINY = {"M": 3, "D": 2, "K": 6, "num_blocks": 1, "embed_size": 8, "mlp_size": 8}
TINY |= {"batch_size": 8, "num_steps": 20, "eval_period": 10, "eval_batch_size": 256}
ZIPF = np.array([6, 3, 2]) / 11


class Travelling(schedules.AbstractSchedule):
    """Every step has new tasks, from a prior whose mean moves by 0.3."""

    prior: priors.AbstractPrior
    num_tasks: int

    def moved(self, t):
        return priors.Moved(self.prior, 0.3 * t)

    def step(self, key, state, t):
        return schedules.TaskState(priors.draw(self.moved(t), key, self.num_tasks))


class Declared(Travelling):
    def task_distribution(self, state, t):
        return schedules.TaskDistribution(self.moved(t), state.tasks)


def nearest_tasks(xs, ys, tasks):
    return ((xs @ tasks.T - ys[..., None]) ** 2).sum(axis=1).argmin(axis=1)


@pytest.mark.parametrize("frozen", [None, 1000])
def test_tasks_are_drawn_by_their_rank(frozen):
    settings = {"batch_size": 2200, "noise_var": 1e-8, "zipf": 1, "sequences_per_task": frozen}
    batch = next(tempdiv.batches(tempdiv.configure(**TINY | settings)))
    counts = np.bincount(nearest_tasks(batch.xs, batch.ys, batch.tasks))
    assert stats.chisquare(counts, 2200 * ZIPF).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["small", "small-markov", "small-ou", "small-classes"])
def test_unequal_chances_give_the_references_of_a_set_with_repeated_tasks(preset):
    problem = tempdiv.experiment(preset, K=5).posed
    group = problem.process.tasks_per_sequence or 1
    tasks = priors.draw(problem.prior, KEY, 3 * group)
    repeated = jnp.concatenate([tasks[:group], tasks[:group], tasks[: 2 * group]])
    chances = jnp.repeat(jnp.array([0.75, 0.25, 0]), group) / group
    drawn = problem.process.sample(KEY, tasks[-group:] if group > 1 else tasks[-1])

    @jax.jit
    def predictions(*arguments):
        return {k: x(drawn.xs, drawn.ys) for k, x in problem.references(*arguments).items()}

    expected = predictions(repeated)
    for name, found in predictions(tasks, chances).items():
        np.testing.assert_allclose(found, expected[name], atol=1e-4)


@pytest.mark.slow
def test_the_exact_rule_for_zipfian_tasks_is_the_memoriser_in_every_measurement():
    tasks = np.float32([[2, 0], [0, 2], [-1, -1]])

    def exact(xs, ys):
        means = xs @ tasks.T
        misfits = (means - ys[..., None]) ** 2 / (2 * 0.25)
        before = np.cumsum(np.pad(misfits, [(0, 0), (1, 0), (0, 0)]), axis=1)[:, :-1]
        return (special.softmax(np.log(ZIPF) - before, axis=2) * means).sum(axis=2)

    settings = TINY | {"zipf": 1, "eval_batch_size": 4096}
    report = tempdiv.evaluate(tempdiv.wrap(exact, tasks=tasks, **settings))
    assert report["id_delta_dmmse"] < 1e-9
    variance = ZIPF @ ((tasks - ZIPF @ tasks) ** 2).sum(axis=1)
    assert report["by_position"]["id_mse"][0] == pytest.approx(variance + 0.25, rel=0.08)

    rule = bayes.Dmmse(jnp.asarray(tasks), 0.25, jnp.float32(ZIPF))
    readout = tempdiv.pmc(tempdiv.wrap(rule, tasks=tasks, **settings), rollouts=2000)
    np.testing.assert_allclose(readout.weights, ZIPF, rtol=1e-5)
    for samples in (readout.samples, readout.exact["tasks"]):
        nearest = np.linalg.norm(samples[:, None] - tasks[None], axis=2).argmin(axis=1)
        np.testing.assert_allclose(np.bincount(nearest) / 2000, ZIPF, atol=0.04)


def test_references_that_would_ignore_the_chances_are_refused():
    def references(prior, process, tasks):
        return {"dmmse": lambda xs, ys: bayes.dmmse(xs, ys, tasks, 0.25)}

    experiment = dataclasses.replace(tempdiv.experiment(zipf=1, **TINY), references=references)
    with pytest.raises(InputError, match="chances=None"):
        tempdiv.train(experiment, KEY)


def test_an_exponent_of_0_is_the_usual_run_and_one_without_a_set_is_refused():
    assert tempdiv.configure(zipf=0) == tempdiv.configure()
    with pytest.raises(InputError, match=r"--zipf 1\.0 does not apply"):
        tempdiv.configure(zipf=1, M="inf")


def ridge_about(mean):
    def predict(xs, ys):
        found = []
        for k in range(ys.shape[1]):
            x, y = np.float64(xs[:, :k]), ys[:, :k] - mean * xs[:, :k].sum(axis=2)
            task = np.linalg.solve(x.mT @ x + 0.25 * np.eye(2), x.mT @ y[..., None])[..., 0] + mean
            found.append((xs[:, k] * task).sum(axis=1))
        return np.stack(found, axis=1)

    return predict


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 8])
def test_new_tasks_and_ridge_follow_a_prior_that_has_moved(size):
    usual = tempdiv.experiment(**TINY)
    experiment = dataclasses.replace(usual, schedule=Declared(usual.prior, size))
    report = tempdiv.evaluate(tempdiv.wrap(ridge_about(0.3 * 19), experiment))
    assert report["ood_delta_ridge"] < 1e-8 and report["ood_skill"] > 0.999
    assert report["by_position"]["ood_mse"][0] == pytest.approx(2.25, rel=0.3)
    assert tempdiv.analysis.reading(report, 2) == "ridge"


def test_given_tasks_cannot_stand_for_a_distribution_of_the_schedules_own():
    usual = tempdiv.experiment(**TINY)
    experiment = dataclasses.replace(usual, schedule=Declared(usual.prior, 3))
    with pytest.raises(InputError, match="leave them out"):
        tempdiv.wrap(ridge_about(0), experiment, tasks=np.ones((3, 2)))


def test_there_is_no_verdict_if_the_prior_has_moved_and_the_schedule_does_not_say_so():
    usual = tempdiv.experiment(**TINY)
    experiment = dataclasses.replace(usual, schedule=Travelling(usual.prior, 8))
    verdict = tempdiv.verdict(tempdiv.wrap(ridge_about(0.3 * 19), experiment))
    assert verdict.reading is None and "plainly not from the prior" in verdict.text


@pytest.mark.slow
def test_a_run_its_checkpoint_and_pure_training_measure_under_the_same_moved_prior(tmp_path):
    class DeclaredSpec(ScheduleSpec):
        name = "declared"

        def build(self, config, prior):
            return Declared(prior, config.num_tasks)

    settings = TINY | {"nonstat": "declared", "pmc_period": 20, "pmc_rollouts": 64}
    (outcome,) = tempdiv.run(tempdiv.configure(**settings), tmp_path)
    _, history = tempdiv.train(tempdiv.experiment(**settings), KEY)
    assert outcome.metrics["ood_mse_ridge"] < 3 and outcome.metrics["prior_misfit"] < 1
    for found in (tempdiv.evaluate(tmp_path)["ood_mse"], history["ood_mse"][-1]):
        assert found == pytest.approx(outcome.metrics["ood_mse"], rel=1e-3)
    assert tempdiv.pmc(tmp_path, rollouts=200).draws.mean() == pytest.approx(0.3 * 19, abs=0.2)


@eqx.filter_jit
def misfits(prior, size, key, scale=1.0, shift=0.0):
    def one(key):
        tasks, draws = map(priors.draw, [prior] * 2, jax.random.split(key), [size, NUM_DRAWS])
        return misfit(scale * tasks + shift, draws)

    return jax.lax.map(one, jax.random.split(key, 20))


@pytest.mark.slow
@given(st.integers(0, 2**16), st.sampled_from([1, 8, 16]), st.floats(2.1, 100))
def test_tasks_from_the_prior_are_never_taken_for_others(seed, size, nu):
    assert misfits(priors.StudentT(2, nu), size, jax.random.key(seed)).max() < 1


@pytest.mark.parametrize(("scale", "shift"), [(1, 3), (0.01, 0), (30, 0)])
def test_eight_tasks_with_another_mean_or_spread_are_found(scale, shift):
    assert misfits(priors.Gaussian(4), 8, KEY, jnp.float32(scale), jnp.float32(shift)).min() > 1


def test_tasks_that_all_lie_on_one_line_are_found():
    draws = priors.draw(priors.Gaussian(4), KEY, NUM_DRAWS)
    places = np.random.default_rng(0).normal(size=(32, 1))
    assert misfit(jnp.asarray(places * [[1, -1, 1, 1]]), draws) > 1


@pytest.fixture
def replay(tmp_path):
    tempdiv.load_plugins(shutil.copy(Path(__file__).parents[2] / "examples/replay.py", tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("moving", [None, 2])
def test_replay_draws_evenly_from_the_last_sets(replay, moving):
    settings = {"R": 10, "replay_steps": 7, "batch_size": 2100, "noise_var": 1e-8}
    config = tempdiv.configure(**TINY | settings, moving_tasks=moving)
    *earlier, last = tempdiv.batches(config)
    recent = np.concatenate([x.tasks for x in [*earlier[-6:], last]])
    tasks, times = np.unique(recent, axis=0, return_counts=True)
    counts = np.bincount(nearest_tasks(last.xs, last.ys, tasks), minlength=len(tasks))
    assert len(tasks) > 5 and stats.chisquare(counts, 100 * times).pvalue > 1e-3


@pytest.mark.slow
def test_replay_of_one_step_is_resampling_and_a_longer_one_is_memorised_whole(replay):
    states = [
        tempdiv.train(tempdiv.experiment(**TINY, R=10, **more), KEY)[0]
        for more in ({}, {"replay_steps": 1})
    ]
    assert eqx.tree_equal(states[0].model, states[1].model, atol=1e-6)
    config = tempdiv.configure(**TINY, R=10, replay_steps=7)
    recent = np.concatenate([x.tasks for x in list(tempdiv.batches(config))[-7:]])
    subject = tempdiv.wrap(bayes.Dmmse(jnp.asarray(recent), 0.25), config)
    assert tempdiv.evaluate(subject)["ood_delta_dmmse"] < 1e-8
