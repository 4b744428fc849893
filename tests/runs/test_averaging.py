"""A moving average of the weights."""

import jax
import numpy as np
import pytest
from helpers import assert_close, assert_same_run, stop_after, tiny

import tempdiv
from tempdiv.config.naming import folder_name
from tempdiv.config.precedence import PRESETS
from tempdiv.sweeps.job import carry_out

BRIEF = {"num_steps": None, "pmc_period": None, "pmc_rollouts": None, "learning_rate": 0.03}
BRIEF["phase"] = [{"num_steps": 3}, {"num_steps": 3, "R": 2}]


def by_hand(models, decay):
    shares = decay ** np.arange(len(models))[::-1]
    return jax.tree.map(lambda *leaves: np.average(leaves, axis=0, weights=shares), *models)


@pytest.mark.slow
def test_the_average_is_that_made_by_hand_alone_resumed_and_in_a_pack(tmp_path):
    tempdiv.run(tiny(**BRIEF, keep_checkpoints="linear:6"), tmp_path / "plain")
    models = [run.model for run in tempdiv.checkpoints(tmp_path / "plain")]

    config = tiny(**BRIEF, ema=0.8)
    (outcome,) = tempdiv.run(config, tmp_path / "whole")
    run = tempdiv.load(tmp_path / "whole")
    assert_close(run.state.unaveraged, models[-1], 1e-6)
    assert_close(run.model, by_hand(models, 0.8), 1e-5)
    made_by_hand = tempdiv.wrap(jax.tree.map(np.float32, by_hand(models, 0.8)), config)
    assert outcome.metrics["ood_mse"] == pytest.approx(
        tempdiv.evaluate(made_by_hand)["ood_mse"], 1e-4
    )

    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(config, tmp_path / "cut", on_progress=stop_after(2))
    tempdiv.run(config, tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")

    assert not carry_out({tmp_path / str(x): tiny(**BRIEF, ema=x) for x in (0.5, 0.999)})
    for decay in (0.5, 0.999):
        assert_close(tempdiv.load(tmp_path / str(decay)).model, by_hand(models, decay), 1e-3)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_decay_of_zero_is_the_run_without_an_average(preset):
    assert tempdiv.configure(preset, ema=0) == tempdiv.configure(preset)
    assert "ema" not in folder_name(preset, tempdiv.configure(preset, ema=0))


def test_a_linear_decay_after_half_a_warm_up_is_a_triangle():
    settings = {"lr_schedule": "linear", "warmup_fraction": 0.5, "learning_rate": 0.2}
    optimiser = tempdiv.experiment(num_steps=8, **settings).optimiser
    np.testing.assert_allclose(
        optimiser.rate(np.arange(8)), np.array([0, 1, 2, 3, 4, 3, 2, 1]) / 20, 1e-6
    )
