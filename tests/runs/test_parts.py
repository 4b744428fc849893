"""Parts defined outside the package, through its public names alone."""

import dataclasses
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import assert_close, assert_same_run, stop_after, tiny

import tempdiv
from tempdiv import priors, processes, schedules
from tempdiv.config import OptimiserSpec, setting
from tempdiv.distributions import Normal
from tempdiv.predictors import AbstractPredictor
from tempdiv.store import header
from tempdiv.store.folder import RunFolder
from tempdiv.store.record import Parts

slow = pytest.mark.slow


class Sphere(priors.AbstractPrior):
    dim: int
    std: float = 1.0

    def sample(self, key):
        direction = jax.random.normal(key, (self.dim,))
        return self.dim**0.5 * direction / jnp.linalg.norm(direction)


class Flipping(schedules.AbstractSchedule):
    prior: priors.AbstractPrior
    num_tasks: int
    period: jax.Array

    def step(self, key, state, t):
        return schedules.TaskState(jnp.where(t % self.period == 0, -state.tasks, state.tasks))


class Signs(processes.AbstractProcess):
    dim: int
    num_examples: int

    def sample(self, key, task):
        xs = jax.random.normal(key, (self.num_examples, self.dim))
        return processes.Sequence(xs, jnp.sign(xs @ task))


class Hebbian(AbstractPredictor):
    """Its leaves include functions and a plain number."""

    mlp: eqx.nn.MLP
    floor: float

    def __init__(self, key):
        self.mlp, self.floor = eqx.nn.MLP(2, 2, 8, 1, key=key), 0.01

    def __call__(self, xs, ys):
        counts = jnp.arange(1, len(ys) + 1)
        scores = jnp.tril(xs @ xs.T, -1) @ ys / counts
        mean, spread = jax.vmap(self.mlp)(jnp.stack([scores, 1 / counts], axis=1)).T
        return Normal(mean, jax.nn.softplus(spread) + self.floor)


def own(period=7, rate=0.02, **changes):
    experiment = tempdiv.Experiment(
        schedule=Flipping(Sphere(2), 3, jnp.int32(period)),
        process=Signs(2, 6),
        make_model=Hebbian,
        optimiser=optax.adam(rate),
        num_steps=200,
        batch_size=16,
        measuring=tempdiv.Measuring(eval_period=50, eval_batch_size=64),
    )
    return dataclasses.replace(experiment, **changes)


OWN = own()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("own")
    tempdiv.run(OWN, path, seed=1)
    return path


@slow
def test_own_parts_learn_and_vmap_over_seeds_as_they_run_in_a_folder(folder):
    keys = jax.vmap(jax.random.key)(jnp.arange(2))
    states, histories = jax.vmap(lambda key: tempdiv.train(OWN, key))(keys)
    run = tempdiv.load(folder, like=OWN)
    assert isinstance(run.model, Hebbian)
    np.testing.assert_allclose(np.linalg.norm(run.tasks, axis=1), 2**0.5, 1e-5)
    assert_close(jax.tree.map(lambda x: x[1], states.weights), run.state.weights, 1e-3)
    # Predicting zero scores 1.
    assert tempdiv.evaluate(run)["ood_mse"] == pytest.approx(
        float(histories["ood_mse"][1, -1]), abs=1e-3
    )
    assert histories["ood_mse"][:, -1].max() < 0.8


@pytest.mark.slow
def test_own_parts_resume_exactly_and_a_tracker_gets_each_row(folder, tmp_path):
    rows = []
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(OWN, tmp_path, seed=1, on_progress=stop_after(60), on_metrics=rows.append)
    tempdiv.run(own(), tmp_path, seed=1, on_metrics=rows.append)
    assert_same_run(tmp_path, folder)
    assert rows == [row | {"seed": 1} for row in RunFolder(folder).rows()]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: own(period=8), r"schedule.period 7 \(not 8\)"),
        (lambda: own(rate=0.5), r"optimiser.*0.02 \(not -?0.5\)"),
        (lambda: own(process=processes.Regression(2, 6, 1.0)), r"Signs \(not Regression\)"),
    ],
)
def test_a_folder_refuses_other_parts_by_name(folder, other, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.run(other(), folder, seed=1)
    with pytest.raises(tempdiv.InputError, match="made from parts"):
        tempdiv.run(tiny(), folder)


def test_a_record_from_before_adam_had_betas_is_of_the_usual_ones():
    usual, other = (
        Parts.of(own(optimiser=tempdiv.training.Adam(0.1, 200, **betas)), "run", {})
        for betas in [{}, {"beta2": 0.9}]
    )
    listed = {path: x for path, x in usual.parts.items() if "beta" not in path}
    stored = Parts(name="run", parts=listed, num_steps=200)
    assert stored.given() == usual.given()
    assert stored.differences(other) == {"optimiser.one_minus_beta2": (0.001, 0.1)}


def test_a_folder_of_settings_refuses_parts(tmp_path):
    RunFolder(tmp_path).write_config(tiny())
    with pytest.raises(tempdiv.InputError, match="holds a run with a configuration"):
        tempdiv.run(OWN, tmp_path)


@slow
def test_a_sweep_of_own_parts_has_a_table_a_status_and_figures(command, tmp_path):
    grid = {f"N={n}": eqx.tree_at(lambda x: x.schedule.period, OWN, jnp.int32(n)) for n in (2, 9)}
    rows = []
    table = tempdiv.run_experiments(grid, tmp_path, seeds=2, shift=[0, 1], on_metrics=rows.append)
    assert table[["experiment", "schedule.period", "seed"]].values.tolist() == [
        [f"N={n}", n, seed] for n in (2, 9) for seed in (0, 1)
    ]
    last = {row["run"]: row["ood_mse"] for row in rows}
    assert dict(zip(table["run"], table["ood_mse"], strict=True)) == last
    assert "4 runs: 4 done" in command("status", tmp_path)[1]
    assert tmp_path / "figures/runs_N=9_distances.png" in tempdiv.plot(tmp_path)


@slow
def test_a_model_with_no_cache_gets_rollouts():
    experiment = own(process=processes.Regression(2, 12, 0.25))
    state, _ = tempdiv.train(experiment, jax.random.key(0))
    readout = tempdiv.pmc(tempdiv.Checkpoint(experiment, state, 200, 0), rollouts=200)
    # Labels that ignored the context would give fits of norm about 0.6.
    assert np.linalg.norm(readout.samples, axis=1).mean() > 0.9
    assert readout.metrics["energy_to_prior"] < 0.2


@slow
@pytest.mark.parametrize(
    "optimiser",
    [optax.noisy_sgd(0.05, key=jax.random.key(0)), optax.polyak_sgd(0.1), optax.lbfgs()],
    ids=["with a key", "with the loss", "with a line search"],
)
def test_optaxs_unusual_optimisers_descend(optimiser, tmp_path):
    usual = tempdiv.experiment(M="inf", D=2, K=6, batch_size=256, num_steps=200)
    experiment = dataclasses.replace(usual, optimiser=optimiser, make_model=Hebbian)
    (outcome,) = tempdiv.run(experiment, tmp_path, keep_checkpoints="log:2")
    first = tempdiv.evaluate(tempdiv.load(RunFolder(tmp_path).kept_checkpoint(1), like=experiment))
    assert outcome.status.state == "done"
    assert outcome.metrics["ood_loss"] < first["ood_loss"] - 0.05


def test_a_prior_without_a_density_says_so_when_one_is_needed():
    with pytest.raises(tempdiv.InputError, match="give Sphere a log_prob"):
        schedules.replay(schedules.Mala(Sphere(2), 3, 0.1), jax.random.key(0), 1)


def test_settings_in_the_wrong_place_are_refused(tmp_path):
    with pytest.raises(tempdiv.InputError, match="Change it in the experiment"):
        tempdiv.run(OWN, tmp_path, gamma=0.1)
    with pytest.raises(tempdiv.InputError, match="belongs in the configuration"):
        tempdiv.run(tiny(), tmp_path, seed=1)
    with pytest.raises(tempdiv.InputError, match="cannot name a folder"):
        tempdiv.run_experiments({"1/2": OWN}, tmp_path)
    assert not list(tmp_path.iterdir())


def doubling(factor):
    return optax.stateless(lambda updates, _: jax.tree.map(lambda x: -factor() * x, updates))


class Scaled(Signs):
    def sample(self, key, task):
        return jax.tree.map(lambda x: SCALE * x, super().sample(key, task))


SCALE = 1.0


def begin(experiment, folder):
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(experiment, folder, on_progress=stop_after(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda: optax.adam(0.01), lambda: optax.adamax(0.01)),
        (lambda: doubling(lambda: 0.1), lambda: doubling(lambda: 0.2)),
        (lambda: optax.MultiSteps(optax.sgd(0.1), 4), lambda: optax.MultiSteps(optax.sgd(0.1), 2)),
    ],
    ids=["adamax", "lambda", "MultiSteps"],
)
def test_an_optimiser_is_known_by_what_it_computes(tmp_path, one, other):
    begin(own(optimiser=one()), tmp_path)
    with pytest.raises(tempdiv.InputError, match=r"holds a run with .*optimiser"):
        tempdiv.run(own(optimiser=other()), tmp_path)
    RunFolder(tmp_path).check(Parts.of(own(optimiser=one()), tmp_path.name, {}))


@pytest.mark.slow
def test_changed_code_is_refused_and_so_is_what_an_upgrade_could_hide(tmp_path, monkeypatch):
    begin(own(process=Scaled(2, 6)), tmp_path)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(tempdiv.InputError, match="the process program"):
        tempdiv.run(own(process=Scaled(2, 6)), tmp_path)

    monkeypatch.setitem(header.versions(), "jax", "99")
    with pytest.raises(tempdiv.InputError, match="a library or a setting of JAX has changed"):
        tempdiv.run(own(process=Scaled(2, 6)), tmp_path)
    with pytest.raises(KeyboardInterrupt):
        again = own(process=Scaled(2, 6))
        tempdiv.run(again, tmp_path, same_version=True, on_progress=stop_after(0))


def test_a_folder_stored_with_no_programs_still_tells_adam_from_adamax(tmp_path):
    begin(OWN, tmp_path)
    fields = json.loads((tmp_path / "config.json").read_text())
    fields.pop("programs", None)
    (tmp_path / "config.json").write_text(json.dumps(fields))
    with pytest.raises(tempdiv.InputError, match=r"holds a run with .*optimiser"):
        tempdiv.run(own(optimiser=optax.adamax(0.02)), tmp_path)


def test_a_table_has_no_closures_and_a_name_stays_text(tmp_path):
    name = "=1+$\\x$"
    tempdiv.run(OWN, tmp_path / name, seed=1)
    assert not [x for x in tempdiv.results(tmp_path) if x.startswith("optimiser.")]
    tempdiv.plot(tmp_path)
    for table in ["results", "histories"]:
        found = pd.read_csv(tmp_path / f"figures/{table}.csv")
        assert {*found["run"], *found["experiment"]} == {"'" + name}


class Keyed(eqx.Module):
    tasks: jax.Array
    key: jax.Array
    count: int


class Walk(schedules.AbstractSchedule):
    prior: priors.AbstractPrior
    num_tasks: int

    def init(self, key):
        return Keyed(self.draw_tasks(key), key, 0)

    def step(self, key, state, t):
        own, sub = jax.random.split(state.key)
        return Keyed(state.tasks + jax.random.normal(sub, state.tasks.shape), own, state.count + 1)


@slow
def test_a_typed_key_in_a_schedules_state_is_saved_and_resumed(tmp_path):
    experiment = own(schedule=Walk(Sphere(2), 3))
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(experiment, tmp_path, seeds=2, on_progress=stop_after(60))
    tempdiv.run(experiment, tmp_path, seeds=2)
    expected = schedules.replay(experiment.schedule, jax.random.key(1), 200, 200)[0]
    assert_close(tempdiv.load(tmp_path / "seed-1", like=experiment).tasks, expected, 1e-4)


@pytest.mark.parametrize("word", ["config", "program_version"])
def test_a_plugins_setting_cannot_hide_behind_what_a_record_offers(word):
    fields = {"name": "hidden", "build": lambda self, config, rate: optax.sgd(rate)}
    fields |= {"__doc__": "Plain descent.", "__module__": __name__}
    fields |= {"__annotations__": {word: int}, word: setting("A number.", 1)}
    with pytest.raises(tempdiv.InputError, match="cannot name a setting"):
        type("Hidden", (OptimiserSpec,), fields)
