import dataclasses

import jax
import numpy as np
import pytest
from helpers import PURE

import tempdiv
from tempdiv import analysis, bayes, priors, problems, processes, training

KEY = jax.random.key(0)


class Renamed(problems.Regression):
    roles = problems.Roles(memorising="table", generalising="rule")

    def references(self, tasks):
        found = super().references(tasks)
        return {"table": found["dmmse"], "rule": found["ridge"]}


@pytest.mark.slow
def test_references_under_other_names_get_the_same_metrics_and_reading(finished):
    run = tempdiv.load(finished)
    experiment = dataclasses.replace(run.experiment, problem=Renamed)
    usual, found = (
        tempdiv.evaluate(dataclasses.replace(run, experiment=x))
        for x in (run.experiment, experiment)
    )

    def renamed(text):
        return text.replace("dmmse", "table").replace("ridge", "rule")

    del usual["by_position"], found["by_position"]
    assert found == pytest.approx({renamed(name): x for name, x in usual.items()}, abs=1e-5)
    assert analysis.reading(found, 2, Renamed.roles) == renamed(analysis.reading(usual, 2))


class Misnamed(problems.Regression):
    roles = problems.Roles(memorising="dmmse", generalising="rigde")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem": Misnamed}, "Did you mean ridge"),
        ({"measuring": tempdiv.Measuring(metrics={"own": lambda _, x: x})}, "return one number"),
    ],
)
def test_a_role_or_metric_that_cannot_be_measured_is_refused(finished, changes, message):
    run = tempdiv.load(finished)
    experiment = dataclasses.replace(run.experiment, **changes)
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.evaluate(dataclasses.replace(run, experiment=experiment))


@pytest.mark.parametrize("name", ["id_mse", "ood_skill", "score"])
def test_a_users_metric_never_takes_the_place_of_one_of_tempdivs(finished, name):
    run = tempdiv.load(finished)
    measuring = dataclasses.replace(run.experiment.measuring, metrics={name: lambda *_: 0.99})
    own = dataclasses.replace(
        run, experiment=dataclasses.replace(run.experiment, measuring=measuring)
    )
    found, usual = tempdiv.evaluate(own), tempdiv.evaluate(run)
    assert found[f"metric_{name}"] == pytest.approx(0.99)
    assert found.get(name, 0) == pytest.approx(usual.get(name, 0), rel=1e-4)
    assert tempdiv.verdict(own).score == pytest.approx(tempdiv.verdict(run).score, abs=1e-4)


def test_an_experiments_problem_follows_its_process():
    experiment = tempdiv.experiment(**PURE)
    other = dataclasses.replace(experiment, process=processes.OrnsteinUhlenbeck(1, 6))
    tasks = np.ones((3, 2))
    assert experiment.posed.references(tasks).keys() == {"dmmse", "ridge"}
    assert other.posed.references(tasks).keys() == {"dmmse", "last_value", "running_mean"}


class Bare(problems.Problem):
    estimate_task = problems.Regression.estimate_task


@pytest.mark.slow
def test_a_task_estimator_alone_gives_rollouts_and_the_exact_rules_floors():
    """Noise this large puts each floor far above the error of its estimate."""
    prior, process = priors.Gaussian(2), processes.Regression(2, 6, 4.0)
    tasks = priors.draw(prior, KEY, 3)

    def distances(problem, length, prompt=None):
        experiment = dataclasses.replace(
            tempdiv.experiment(**PURE),
            process=process,
            problem=problem,
            measuring=tempdiv.Measuring(pmc_rollouts=3000, pmc_length=length),
        )
        return training.snapshot(experiment, KEY, bayes.Ridge(4.0), tasks, 0, prompt).metrics

    exact, bare = distances(None, 6), distances(Bare, 6)
    assert jax.tree.map(float, bare) == pytest.approx(jax.tree.map(float, exact), rel=0.25)
    with pytest.raises(tempdiv.InputError, match="with `memoriser`"):
        distances(Bare, 4, process.sample(KEY, tasks[0]))
