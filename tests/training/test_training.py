import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import TINY, assert_close
from hypothesis import given
from hypothesis import strategies as st

import tempdiv
from tempdiv import analysis, processes, schedules, training
from tempdiv.devices import spreading
from tempdiv.store.folder import RunFolder

KEY = jax.random.key(0)
PURE = TINY | {"checkpoint_period": None}
BRIEF = PURE | {"num_steps": 6, "R": None, "gamma": 0.1, "pmc_period": None, "pmc_rollouts": None}


@pytest.mark.slow
def test_train_is_the_run_that_the_command_makes(finished):
    state, history = tempdiv.train(tempdiv.experiment(**PURE), KEY)
    run, folder = tempdiv.load(finished), RunFolder(finished)
    np.testing.assert_array_equal(state.tasks, run.tasks)
    assert_close(state.model, run.model, 1e-3)

    rows = [row for row in folder.rows() if "id_mse" in row]
    for name in ["step", "train_loss", "id_mse", "ood_ridge_share"]:
        np.testing.assert_allclose(history[name], [row[name] for row in rows], atol=1e-3)
    assert history["pmc_step"].tolist() == [300, 600, 900, 1200]
    np.testing.assert_array_equal(history["pmc_tasks"], [x["tasks"] for x in folder.snapshots()])


def test_training_learns_to_use_the_context(finished):
    curves = tempdiv.evaluate(tempdiv.load(finished), eval_batch_size=2000)["by_position"]
    assert curves["id_mse"][-1] < 0.85 * curves["id_mse"][0]
    assert np.mean(curves["id_mse"]) > np.mean(curves["id_mse_dmmse"]) > 0.25


def test_a_runs_tasks_can_be_replayed_from_its_configuration(finished):
    tasks = schedules.replay(tempdiv.load(finished).experiment.schedule, KEY, 1200, period=300)
    np.testing.assert_array_equal(tasks, [x["tasks"] for x in RunFolder(finished).snapshots()])
    assert (tasks[0] != tasks[-1]).all()


@pytest.mark.slow
def test_seeds_and_swept_values_train_alike_alone_and_together():
    keys = jax.vmap(jax.random.key)(jnp.arange(3))
    gammas, rates = jnp.array([0.1, 0.0, 0.5]), jnp.array([3e-3, 1e-2, 1e-3])

    def train(key, gamma, rate):
        experiment = tempdiv.experiment(**BRIEF | {"gamma": gamma, "learning_rate": rate})
        return tempdiv.train(experiment, key)

    mapped = jax.vmap(train)(keys, gammas, rates)
    for i in range(3):
        alone = train(keys[i], float(gammas[i]), float(rates[i]))
        assert_close(alone, jax.tree.map(lambda x, i=i: x[i], mapped), 1e-4)
    dealt = tempdiv.train_seeds(tempdiv.experiment(**BRIEF), keys)
    assert_close(jax.tree.map(lambda x: x[2], dealt), train(keys[2], 0.1, 3e-3), 1e-4)
    assert len(set(dealt[0].loss.tolist())) == 3


def test_a_shape_cannot_be_traced():
    with pytest.raises(tempdiv.InputError, match=r"--task-diversity.*sets a shape"):
        jax.vmap(lambda m: tempdiv.experiment(M=m))(jnp.arange(2))


@pytest.mark.slow
def test_without_a_task_set_dmmse_is_absent_and_any_optax_optimiser_works():
    experiment = tempdiv.experiment(**BRIEF | {"M": "inf", "gamma": None})
    experiment = dataclasses.replace(experiment, optimiser=optax.sgd(0.01))
    state, history = tempdiv.train(experiment, KEY)
    assert state.tasks.shape == (0, 2)
    assert np.isfinite(history["id_delta_ridge"]).all()
    assert not [name for name in history if "dmmse" in name or "share" in name]


def test_new_tasks_stay_the_same_at_each_evaluation_and_training_tasks_are_redrawn(finished):
    rows = [row for row in RunFolder(finished).rows() if "id_mse" in row]
    assert len({row["ood_mse_ridge"] for row in rows}) == 1
    assert len({row["id_mse_ridge"] for row in rows}) == len(rows)


@given(st.floats(0, 0.9), st.sampled_from(["constant", "cosine"]))
def test_the_learning_rate_follows_optaxs_schedules(fraction, kind):
    warmup, steps = int(100 * fraction), np.arange(100)
    end = 0.01 if kind == "constant" else 0
    expected = optax.warmup_cosine_decay_schedule(0, 0.01, warmup, 100, end)(steps)
    found = training.Adam(0.01, 100, warmup / 100, kind).rate(steps)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def descend(optimiser):
    x = jnp.array([1.0, -2.0])
    state = optimiser.init(x)
    for _ in range(5):
        update, state = optimiser.update(x**3, state)
        x += update
    return x


def test_adam_is_optaxs_to_the_last_bit():
    ours, optaxs = training.Adam(1, 20, 0), optax.adam(1)
    grads = jax.random.normal(KEY, (100,))
    expected = optaxs.update(grads, optaxs.init(grads))
    found = ours.update(grads, ours.init(grads))
    assert_close(jax.tree.leaves(found), jax.tree.leaves(expected), 0)


@pytest.mark.parametrize(
    ("settings", "of_optax"),
    [
        ({}, optax.adam),
        ({"beta1": 0.5, "beta2": 0.7}, lambda rate: optax.adam(rate, 0.5, 0.7)),
        ({"optimiser": "sgd"}, optax.sgd),
    ],
)
def test_the_settings_give_optaxs_optimiser(settings, of_optax):
    experiment = tempdiv.experiment(learning_rate=0.1, num_steps=20, **settings)
    expected = descend(of_optax(optax.linear_schedule(0, 0.1, 2)))
    assert_close(descend(experiment.optimiser), expected, 1e-6)


def test_sgd_follows_a_numpy_loop_at_every_momentum_of_one_program():
    def found(momentum):
        settings = {"learning_rate": 0.1, "num_steps": 5, "warmup_fraction": 0.4}
        experiment = tempdiv.experiment(
            optimiser="sgd", momentum=momentum, lr_schedule="cosine", **settings
        )
        return descend(experiment.optimiser)

    momenta = np.array([0, 0.5, 0.9])
    x, velocity = np.array([1.0, -2.0]), 0
    for rate in [0, 0.05, 0.1, 0.075, 0.025]:
        velocity = x**3 + momenta[:, None] * velocity
        x = x - rate * velocity
    np.testing.assert_allclose(jax.vmap(found)(momenta), x, atol=1e-6)


def test_adamw_is_optaxs_and_decays_only_the_blocks_matrices():
    experiment = tempdiv.experiment(**PURE)
    shapes = jax.eval_shape(experiment.make_model, KEY)
    model = jax.tree.map(lambda x: np.full(x.shape, 2, np.float32), shapes)
    nothing = jax.tree.map(lambda x: False, model)
    mask = eqx.tree_at(
        lambda x: x.blocks, nothing, jax.tree.map(lambda x: x.ndim == 2, model.blocks)
    )

    @eqx.filter_jit
    def first_update(optimiser):
        return optimiser.update(model, optimiser.init(model), model)[0]

    found = first_update(training.Adam(0.1, 20, warmup_fraction=0, weight_decay=0.5))
    assert_close(found, first_update(optax.adamw(0.1, weight_decay=0.5, mask=lambda _: mask)), 1e-6)


@pytest.mark.slow
def test_two_blocks_of_the_papers_model_step_and_roll_out():
    experiment = tempdiv.experiment("paper-pmc", batch_size=2, num_blocks=2)
    state = training.init(experiment, KEY)
    state = spreading.together(training.step)(experiment, KEY, state, jnp.int32(0))
    assert 0.5 < state.loss < 20
    samples = eqx.filter_jit(analysis.sample_tasks)(
        state.model, KEY, processes.Sequence.empty(8), 2, 64
    )
    assert samples.shape == (2, 8)
    assert np.isfinite(samples).all()


def test_weight_decay_reaches_every_matrix_of_a_model_without_blocks():
    params = {"matrix": jnp.full((2, 2), 3.0), "bias": jnp.ones(2)}
    adam, zeros = training.Adam(0.1, 20, 0, weight_decay=0.5), jax.tree.map(jnp.zeros_like, params)
    updates, _ = adam.update(zeros, adam.init(params), params)
    assert_close(updates, {"matrix": np.full((2, 2), -0.15), "bias": np.zeros(2)}, 1e-6)
    with pytest.raises(tempdiv.InputError, match="this model has none"):
        adam.update(zeros["bias"], adam.init(params["bias"]), params["bias"])


def test_a_misspelt_choice_is_refused_in_python_too():
    with pytest.raises(tempdiv.InputError, match="give constant, cosine or linear"):
        training.Adam(0.1, 20, schedule="cosin")
    with pytest.raises(tempdiv.InputError, match="give plain or gpt2"):
        dataclasses.replace(tempdiv.experiment().make_model, style="plian")


@pytest.mark.parametrize(
    "setting",
    [
        {"shift": [2]},
        {"shift": 0},
        {"validation_size": 8},
        {"memory_size": 8},
        {"train": False},
        {"keep_checkpoints": "linear:3"},
        {"checkpoint_period": 5},
        {"checkpoint_seconds": 5},
    ],
)
def test_an_experiment_refuses_what_only_a_run_can_do(setting):
    with pytest.raises(tempdiv.InputError, match=rf"{next(iter(setting))}.*`tempdiv.run`"):
        tempdiv.experiment(**setting)


def test_an_experiment_takes_a_preset_with_shifts_and_settings_that_ask_for_nothing():
    assert tempdiv.configure("small-tails").shift
    assert (
        tempdiv.experiment("small-tails", train=True, validation_size=0, num_steps=3).num_steps == 3
    )
