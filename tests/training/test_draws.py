"""A part must draw from its key, since JAX would freeze any other draw."""

import dataclasses
import random

import jax
import numpy as np
import pytest
from helpers import PURE

import tempdiv
from tempdiv import priors, processes, schedules, training
from tempdiv.training.parts import all_calls, check_draws

FIXED_INPUTS = np.random.default_rng(0).normal(size=(6, 2)).astype("f4")
INPUTS = {
    "NumPy": lambda key: np.random.default_rng().normal(size=(6, 2)).astype("f4"),
    "Python": lambda key: jax.random.normal(key, (6, 2)) * random.random(),
    "its key": lambda key: jax.random.normal(key, (6, 2)),
    "nowhere": lambda key: FIXED_INPUTS,
}


def drawing_from(source):
    class Own(processes.AbstractProcess):
        dim: int = 2
        num_examples: int = 6

        def sample(self, key, task):
            xs = jax.numpy.asarray(INPUTS[source](key))
            return processes.Sequence(xs, xs @ task)

    brief = tempdiv.experiment(**PURE | {"num_steps": 2, "pmc_period": None, "pmc_rollouts": None})
    return dataclasses.replace(brief, process=Own())


class FromNumpy(priors.AbstractPrior):
    dim: int = 2
    std: float = 1.0

    def sample(self, key):
        return jax.numpy.asarray(np.random.default_rng().normal(size=2), "f4")

    def log_prob(self, task):
        return -(task**2).sum() / 2


@pytest.mark.parametrize(
    "use",
    [
        lambda experiment: tempdiv.run(experiment, "run"),
        lambda experiment: tempdiv.train(experiment, jax.random.key(0)),
        tempdiv.batches,
        lambda experiment: tempdiv.wrap(lambda xs, ys: 0 * ys, experiment),
    ],
    ids=["run", "train", "batches", "wrap"],
)
def test_a_process_that_draws_from_numpy_is_refused_before_any_write(use, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tempdiv.InputError, match=r"The process .* jax\.random\.normal"):
        use(drawing_from("NumPy"))
    assert not any(tmp_path.iterdir())


def test_so_is_a_lone_number_a_later_phases_prior_and_a_models_weights():
    sound = drawing_from("its key")
    later = training.Phase(1, schedules.Stationary(FromNumpy(), 3))

    def make_model(key):
        return sound.make_model(jax.random.key(random.getrandbits(30)))

    for part, experiment in {
        "process": drawing_from("Python"),
        "prior": dataclasses.replace(sound, phases=(later,)),
        "model": dataclasses.replace(sound, make_model=make_model),
    }.items():
        with pytest.raises(tempdiv.InputError, match=f"The {part} "):
            check_draws(experiment, all_calls)


@pytest.mark.parametrize("source", ["its key", "nowhere"])
def test_a_process_with_keyed_or_fixed_inputs_is_taken(source):
    batch = next(tempdiv.batches(drawing_from(source)))
    assert np.array_equal(batch.xs[0], batch.xs[1]) == (source == "nowhere")
