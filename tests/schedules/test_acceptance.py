"""A walk is reported by what moved, and not by what was proposed."""

import jax
import numpy as np
import pytest
from helpers import flags

import tempdiv
from tempdiv import priors, schedules
from tempdiv.training.diversity import effective_diversity

KEY = jax.random.key(0)
STUCK = {"preset": "small-urn", "concentration": 100, "gamma": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "step_size"), [(priors.Gaussian(4), 2.0), (priors.Dirichlet(16), 0.5)]
)
def test_the_acceptance_rate_is_the_part_of_the_steps_in_which_a_task_moved(prior, step_size):
    walk = schedules.Mala(prior, 400, step_size)
    tasks = np.array(schedules.replay(walk, KEY, 30))
    moved = (tasks[1:] != tasks[:-1]).any(axis=2).mean()
    assert 0.1 < moved < 0.8
    assert walk.drift_metrics(KEY, tasks[-1])["acceptance_rate"] == pytest.approx(moved, abs=0.04)
    all_accepted = 400 * 10 * step_size / 2 / prior.std**2
    assert (walk.diversity(10) - 400) / all_accepted == pytest.approx(moved, abs=0.04)


def test_a_walk_that_never_moves_has_the_diversity_of_its_first_tasks():
    experiment = tempdiv.experiment(**STUCK)
    assert experiment.schedule.diversity(4000) == pytest.approx(8, abs=0.01)
    assert effective_diversity(experiment, np.array([1000.0])) == pytest.approx([8], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"moving_tasks": 2}])
def test_a_walk_that_never_moves_is_warned_of_wherever_it_is_shown(command, caplog, more):
    sizes = {"K": 4, "num_steps": 4, "eval_period": 2, "eval_batch_size": 8}
    status, _, errors = command("train", *flags(STUCK | sizes | more), "--out=runs/stuck")
    words = "accepts only 0.0% of its proposals"
    assert (status, words in errors, caplog.text.count(words)) == (0, True, 1)
    assert words in command("status", "runs")[1]
    assert tempdiv.results("runs")["acceptance_rate"].item() < 1e-3
