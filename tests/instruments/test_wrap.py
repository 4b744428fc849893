"""Models in memory and plain functions on NumPy batches, measured as a checkpoint is."""

import dataclasses
import json
import threading

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY, flags, tiny

import tempdiv
from tempdiv.predictors import AbstractPredictor

URN = {"V": 3, "K": 12, "M": 4, "eval_batch_size": 40}

PREDICTORS = """
import numpy as np
print("Loading.")

def zero(xs, ys):
    print("Called.")
    return np.zeros_like(ys), np.ones_like(ys)
"""


def ridge(xs, ys):
    xs, ys = xs.astype(float), ys.astype(float)
    means, variances = np.zeros(ys.shape), np.zeros(ys.shape)
    for k in range(ys.shape[1]):
        x, y, query = xs[:, :k], ys[:, :k, None], xs[:, k, :, None]
        covariance = np.linalg.inv(x.mT @ x / 0.25 + np.eye(xs.shape[2]))
        means[:, k] = (query.mT @ covariance @ x.mT @ y)[:, 0, 0] / 0.25
        variances[:, k] = (query.mT @ covariance @ query)[:, 0, 0] + 0.25
    return means, variances


def counting(tokens):
    drawn = np.eye(3)[tokens]
    counts = 1 + drawn.cumsum(axis=1) - drawn
    return counts / counts.sum(axis=2, keepdims=True)


def on_regression(predict, **more):
    return tempdiv.wrap(predict, tiny(), **more)


def on_urns(predict, **more):
    return tempdiv.wrap(predict, "small-urn", **URN | more)


@pytest.mark.slow
@pytest.mark.parametrize(("wrap", "rule"), [(on_regression, ridge), (on_urns, counting)])
def test_an_exact_rule_has_full_skill_and_the_floors_of_its_rollouts(wrap, rule):
    subject = wrap(rule)
    verdict = tempdiv.verdict(subject)
    assert (verdict.skill > 0.999, verdict.share > 0.999) == (True, True)
    assert "generalises to new tasks" in str(verdict)

    metrics = tempdiv.pmc(subject, rollouts=2000).metrics
    assert metrics["energy_to_prior"] == pytest.approx(metrics["energy_to_prior_floor"], abs=3e-3)
    assert metrics["energy_to_tasks"] > metrics["energy_to_tasks_floor"] + 0.02


@pytest.mark.slow
def test_after_a_prompt_the_counting_rule_samples_its_posterior():
    samples = tempdiv.pmc(on_urns(counting), rollouts=2000, prompt=[1, 1, 1, 0]).samples
    assert samples.mean(axis=0) == pytest.approx(np.array([2, 4, 1]) / 7, abs=0.02)


@pytest.mark.slow
def test_a_wrapped_checkpoint_gets_its_own_metrics(finished):
    run = tempdiv.load(finished)
    subject = on_regression(lambda xs, ys: run.model.predict(jnp.asarray(xs), ys).mean())
    np.testing.assert_array_equal(subject.tasks, run.tasks)
    expected, found = (tempdiv.evaluate(x, switch_at=3) for x in (run, subject))
    names = [x for x in expected if x.startswith(("id_", "ood_")) and not x.endswith("loss")]
    assert len(names) > 15
    assert [found[x] for x in names] == pytest.approx([expected[x] for x in names], abs=1e-5)
    assert found["prompts"][0]["by_position"]["mse"] == pytest.approx(
        expected["prompts"][0]["by_position"]["mse"], abs=1e-5
    )


@pytest.mark.slow
def test_a_wrapped_checkpoint_draws_the_same_rollouts(tmp_path):
    config = tempdiv.configure("small-urn", num_steps=20, **URN)
    tempdiv.run(config, tmp_path)
    run = tempdiv.load(tmp_path)

    def predict(tokens):
        return run.model.predict(jnp.zeros((*tokens.shape, 0)), tokens.astype("int32")).mean()

    subjects = run, tempdiv.wrap(predict, config)
    expected, found = (tempdiv.pmc(x, rollouts=30, prompt=[2, 0]).samples for x in subjects)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_calls_are_from_this_thread_in_batches_and_one_for_each_position():
    calls = []

    def recorded(xs, ys):
        calls.append((threading.current_thread(), type(xs), len(xs)))
        return ridge(xs, ys)

    subject = on_regression(recorded, predict_batch_size=10)
    calls.clear()
    tempdiv.pmc(subject, rollouts=15)
    here = threading.current_thread()
    of_samples, of_checks = calls[: 2 * TINY["K"]], calls[2 * TINY["K"] :]
    assert of_samples == [(here, np.ndarray, 10), (here, np.ndarray, 5)] * TINY["K"]
    assert all(call[:2] == (here, np.ndarray) and call[2] <= 10 for call in of_checks)


def test_given_tasks_are_the_ones_that_it_is_held_to_whatever_the_drift():
    tasks = np.array([[3.0, -1.0]])
    subject = on_regression(lambda xs, ys: xs @ tasks[0], tasks=tasks, M=1)
    verdict = tempdiv.verdict(subject)
    assert (verdict.reading, verdict.share) == ("dmmse", pytest.approx(0, abs=1e-5))
    with pytest.raises(tempdiv.InputError, match="holds 1 tasks"):
        on_regression(ridge, tasks=tasks, M=5)


def fail(xs, ys):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda xs, ys: ys, "changes with the label that it is predicting"),
        (lambda xs, ys: ridge(xs, ys)[0] + 0.01 * ys, "changes with the label that it is"),
        (lambda xs, ys: (0 * ys, 1 + ys**2), "changes with the label that it is predicting"),
        (lambda xs, ys: np.roll(xs[..., 0], -1, 1), "changes with the examples after"),
        (lambda xs, ys: xs[..., :1], r"means of shape \(8, 6, 1\): return \(8, 6\)"),
        (lambda xs, ys: np.where(np.arange(6) == 2, np.nan, 0 * ys), "NaN .* for prediction 2"),
        (lambda xs, ys: (0 * ys, 0 * ys), "a variance of 0"),
        (lambda xs, ys: None, "returned None"),
        (lambda xs, ys: "no", "NumPy cannot read"),
        (fail, r"fail failed at line \d+ of .*test_wrap.py.* KeyError: 'oops'"),
        ("ridge", "cannot be called"),
    ],
)
def test_a_bad_function_of_regression_is_refused(predict, message):
    with pytest.raises(tempdiv.InputError, match=message):
        on_regression(predict)


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda tokens: np.roll(counting(tokens), -1, 1), "changes with the label that it is"),
        (lambda tokens: 0.9 * counting(tokens), "sum to 0.9, and not to 1"),
        (lambda tokens: np.log(counting(tokens)), "negative probabilities"),
        (lambda tokens: counting(tokens)[:, -1], r"shape \(12, 3\): return \(12, 12, 3\)"),
    ],
)
def test_a_bad_function_of_tokens_is_refused(predict, message):
    with pytest.raises(tempdiv.InputError, match=message):
        on_urns(predict)


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, (1, 2), "holds 1 tasks, but the settings have M = 3"),
        ({}, (0, 2), "holds 0 tasks, but the settings have M = 3"),
        ({"M": "inf", "R": None}, (3, 2), "M = inf"),
        ({}, (3, 5), "the settings have --task-dim .* 2"),
        ({"tasks": "first.npy", "R": None}, (3, 2), "differs from .*first.npy"),
    ],
)
def test_given_tasks_must_fit_a_given_configuration(
    monkeypatch, tmp_path, settings, shape, message
):
    monkeypatch.chdir(tmp_path)
    np.save("first.npy", np.zeros((3, 2)))
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.wrap(ridge, tiny(**settings), tasks=np.ones(shape))


@pytest.mark.parametrize("shape", [(3, 2), (0, 4)])
def test_given_tasks_set_the_sizes_of_a_preset(shape):
    assert tempdiv.wrap(ridge, "small", tasks=np.ones(shape)).tasks.shape == shape


@pytest.mark.slow
def test_the_commands_seed_leaves_the_training_tasks(command, tmp_path):
    (task,) = next(tempdiv.batches(tiny(M=1, R=None))).tasks
    (tmp_path / "mine.py").write_text(f"def knows(xs, ys): return xs @ {task.tolist()}")

    def measured(*words):
        given = "--predictor=mine.py:knows", *flags(M=1, R=None), "--json"
        return json.loads(command("eval", *given, *words)[1])

    usual, seeded, other_run = measured(), measured("--seed=1"), measured("--train-seed=1")
    assert max(usual["id_delta_dmmse"], seeded["id_delta_dmmse"]) < 1e-10
    assert seeded["ood_mse"] != usual["ood_mse"]
    assert other_run["id_delta_dmmse"] > 0.01


FROZEN = {"M": 1, "R": None, "sequences_per_task": 1, "num_steps": 2, "seed": 3}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, 1])
def test_a_function_that_knows_its_frozen_sequence_has_no_loss_on_it(seed):
    batch = next(tempdiv.batches(tiny(**FROZEN)))

    def by_heart(xs, ys):
        return np.isclose(xs[:, :1], batch.xs[0, 0]).all(axis=2) * batch.ys[0]

    metrics = tempdiv.evaluate(tempdiv.wrap(by_heart, tiny(**FROZEN)), seed=seed)
    assert metrics["frozen_loss"] == pytest.approx(0, abs=1e-10)
    assert metrics["generalisation_gap_sequences"] == pytest.approx(metrics["id_loss"])


@pytest.mark.slow
def test_a_checkpoints_frozen_loss_is_that_of_its_own_batch_under_any_seed(tmp_path):
    tempdiv.run(tiny(**FROZEN, pmc_period=None, pmc_rollouts=None), tmp_path)
    run = tempdiv.load(tmp_path)
    batch = next(tempdiv.batches(run.config))
    xs, ys = jnp.asarray(batch.xs[0]), jnp.asarray(batch.ys[0])
    expected = pytest.approx(float(run.model(xs, ys).loss(ys).mean()), rel=1e-5)
    assert [tempdiv.evaluate(run, seed=x)["frozen_loss"] for x in (None, 1)] == [expected] * 2


@pytest.mark.slow
@pytest.mark.parametrize("condition", [{"length": 9}, {"input_scale": 100}])
def test_a_leak_is_found_under_the_test_condition_that_brings_it_out(condition):
    def leaks_when_surprised(xs, ys):
        return ys * (ys.shape[1] > 6 or np.abs(xs[:, 0]).max() > 20)

    subject = on_regression(leaks_when_surprised)
    tempdiv.evaluate(subject)
    with pytest.raises(tempdiv.InputError, match="changes with the label"):
        tempdiv.evaluate(subject, **condition)


@pytest.mark.parametrize(
    ("instrument", "message"),
    [
        ("llc", "needs a model's weights"),
        ("memory", "needs the history"),
        ("attention", "needs a matrix of attention"),
        ("pmc", r"return \(means, variances\)"),
    ],
)
def test_an_instrument_that_needs_more_refuses_a_function(instrument, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.measure(on_regression(lambda xs, ys: 0 * ys), instrument)


@pytest.mark.slow
def test_the_commands_take_a_predictor_and_the_flags_of_train(command, tmp_path):
    (tmp_path / "mine.py").write_text(PREDICTORS)
    words = "--predictor=mine.py:zero", *flags(), "--json"
    status, output, _ = command("eval", *words)
    usual = json.loads(output)
    assert (status, usual["ood_skill"]) == (0, pytest.approx(0, abs=1e-6))
    noisy = json.loads(command("eval", *words, "--train-noise-var=100")[1])
    assert noisy["ood_mse"] > 10 * usual["ood_mse"] and "prompts" not in noisy

    assert command("pmc", *words, "--rollouts=15")[0] == 0
    assert np.load("predictor-prior.npz")["samples"].shape == (15, 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval"], "CKPT is missing"),
        (["eval", "run", "--M=4"], "--task-diversity describes a --predictor"),
        (["eval", "run", "--predictor=mine.py:zero"], "both given"),
        (["eval", "--predictor=mine.py"], "give FILE.py:NAME"),
        (["eval", "--predictor=mine.py:zeros"], "Did you mean zero?"),
        (["eval", "--predictor=absent.py:zero"], "The predictor absent.py does not exist"),
        (["llc", "--predictor=mine.py:zero", *flags()], "needs a model's weights"),
    ],
)
def test_a_bad_use_of_predictor_is_named(command, tmp_path, words, message):
    (tmp_path / "mine.py").write_text(PREDICTORS)
    status, output, errors = command(*words)
    assert (status, output) == (2, "")
    assert message in errors


SMALLEST = {"M": 3, "D": 2, "K": 4, "num_blocks": 1, "embed_size": 8, "mlp_size": 8}
BRIEF = SMALLEST | {"batch_size": 4, "eval_batch_size": 8}


@pytest.fixture(scope="module")
def trained():
    experiment = tempdiv.experiment(**BRIEF, R=5, num_steps=20)
    state, history = tempdiv.train(experiment, jax.random.key(3))
    return experiment, state, history


@pytest.mark.slow
def test_a_state_or_its_model_gets_the_metrics_of_its_training(trained):
    experiment, state, history = trained
    for measured in (state, state.model, lambda xs, ys: state.model.predict(xs, ys).mean()):
        metrics = tempdiv.evaluate(tempdiv.wrap(measured, experiment, seed=3))
        for name in ("id_mse", "ood_mse", "ood_mse_dmmse"):
            assert metrics[name] == pytest.approx(float(history[name][-1]), rel=1e-4)


@pytest.mark.slow
def test_a_state_in_phases_is_measured_as_its_stored_run_is(tmp_path):
    # This drift keeps its clock through the change, so the state does not show when that came.
    phases = [{"num_steps": 20}, {"num_steps": 20, "M": 4}]
    settings = BRIEF | {"nonstat": "equispaced", "R": 6, "phase": phases}
    experiment = tempdiv.experiment(**settings)
    state, _ = tempdiv.train(experiment, jax.random.key(3))
    subject = tempdiv.wrap(state, experiment, seed=3)
    tempdiv.run(tempdiv.configure(**settings, seed=3), tmp_path)

    ours, stored = (tempdiv.memory(x, sequences=16) for x in (subject, tmp_path))
    np.testing.assert_allclose(ours.delta, stored.delta, rtol=1e-3)
    ours, stored = (tempdiv.measure(x, "attention", sequences=4) for x in (subject, tmp_path))
    np.testing.assert_allclose(ours, stored, atol=1e-4)
    tempdiv.save(tmp_path / "copy.eqx", subject)
    assert tempdiv.load(tmp_path / "copy.eqx", like=experiment).step == 40


@pytest.mark.slow
def test_a_state_of_an_unknown_key_has_its_own_tasks_and_no_history(trained):
    experiment, state, _ = trained
    subject = tempdiv.wrap(state, experiment)
    np.testing.assert_array_equal(subject.tasks, state.tasks)
    subject.require("weights", "llc")
    with pytest.raises(tempdiv.InputError, match="with its `seed`"):
        tempdiv.memory(subject)


def test_a_state_that_does_not_fit_its_description_is_refused(trained):
    experiment, state, history = trained
    frozen = dataclasses.replace(experiment, sequences_per_task=2)
    linear = tempdiv.configure(**BRIEF, R=5, num_steps=20, seed=3, mixer="linear")
    for message, (measured, run, more) in {
        "not those of seed 4": (state, experiment, {"seed": 4}),
        "after 2 steps": (state, experiment, {"seed": 3, "step": 2}),
        "holds 2 runs": (jax.tree.map(lambda x: jnp.stack([x, x]), state), experiment, {}),
        "before its history": ((state, history), experiment, {}),
        "this run has M = 8": (state, "small", {}),
        "another model": (state, linear, {}),
        "frozen sequences": (state, frozen, {}),
        "built already": (state, experiment, {"K": 3}),
        "leave `tasks` out": (state, experiment, {"tasks": state.tasks}),
        "this run has M = 3": (ridge, experiment, {"tasks": np.ones((4, 2))}),
    }.items():
        with pytest.raises(tempdiv.InputError, match=message):
            tempdiv.wrap(measured, run, **more)


def test_whatever_needs_a_stored_run_refuses_a_function(trained, tmp_path):
    experiment = trained[0]
    subject = tempdiv.wrap(ridge, experiment)
    for call in (
        *[tempdiv.trajectory, tempdiv.load, tempdiv.checkpoints, tempdiv.plot, tempdiv.shifts],
        *[tempdiv.results, tempdiv.histories],
        lambda x: tempdiv.export(x, tmp_path / "weights.safetensors"),
        lambda x: tempdiv.save(tmp_path / "copy.eqx", x),
        lambda x: tempdiv.going_on(experiment, x),
        lambda x: tempdiv.figure(x, x="step", y="ood_mse"),
    ):
        with pytest.raises(tempdiv.InputError, match="function ridge is only in memory"):
            call(subject)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("base", "message"), [(eqx.Module, "AbstractPredictor"), (AbstractPredictor, "no prediction")]
)
def test_a_model_of_the_wrong_kind_is_told_what_to_be(trained, base, message):
    class Net(base):
        weight: jax.Array

        def __call__(self, xs, ys):
            return xs @ self.weight

    experiment = dataclasses.replace(trained[0], make_model=lambda key: Net(jnp.zeros(2)))
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.train(experiment, jax.random.key(0))
