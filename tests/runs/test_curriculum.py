"""Runs whose context grows."""

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from helpers import assert_close, assert_same_run, stop_after, tiny

import tempdiv
from tempdiv.store.record import Parts

PLAIN = {"R": None, "pmc_period": None, "pmc_rollouts": None, "num_steps": None}
GROWING = [{"num_steps": 3, "K": 2}, {"num_steps": 3}]


@pytest.mark.slow
def test_a_curriculum_trains_as_a_loop_over_its_batches_and_resumes(tmp_path):
    config = tiny(
        **PLAIN, phase=GROWING, optimiser="sgd", warmup_fraction=0, keep_checkpoints="at:0"
    )
    tempdiv.run(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(config, tmp_path / "cut", on_progress=stop_after(3))
    tempdiv.run(config, tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")

    model, batches = (
        next(tempdiv.checkpoints(tmp_path / "whole")).model,
        list(tempdiv.batches(config)),
    )
    assert [batch.ys.shape[1] for batch in batches] == [2, 2, 2, 6, 6, 6]
    gradient = eqx.filter_jit(eqx.filter_grad(lambda m, xs, ys: m.predict(xs, ys).loss(ys).mean()))
    for batch in batches:
        slopes = gradient(model, jnp.asarray(batch.xs), jnp.asarray(batch.ys))
        model = jax.tree.map(lambda x, slope: x - config.learning_rate * slope, model, slopes)
    assert_close(tempdiv.load(tmp_path / "whole").model, model, 1e-5)


def test_the_runs_length_is_the_most_of_any_phase():
    every = [{"num_steps": 3, "K": 9}, {"num_steps": 3, "K": 4}]
    assert tiny(**PLAIN | {"K": None}, phase=every).num_examples == 9
    for changes, remedy in [
        ({"phase": [every[0], {"num_steps": 3}]}, "give the run that K"),
        ({"phase": GROWING, "pmc_period": 2}, "--pmc-length of at most 2"),
        ({"phase": GROWING, "delta_tail_start": 2}, "--delta-tail-start below 2"),
        ({"phase": GROWING, "sequences_per_task": 2}, "frozen sequences"),
    ]:
        with pytest.raises(tempdiv.InputError, match=f"phase 1 has K.*{remedy}"):
            tiny(**PLAIN | changes)


def test_only_a_model_without_learned_positions_goes_on_with_longer_sequences(finished, tmp_path):
    with pytest.raises(tempdiv.InputError, match="--positions rope"):
        tempdiv.experiment(init_from=finished, K=9, pmc_period=0)
    tempdiv.run(tiny(**PLAIN | {"num_steps": 1}, positions="rope"), tmp_path)
    longer = tempdiv.experiment(init_from=tmp_path, K=9)
    assert longer.process.num_examples == 9
    assert_close(longer.make_model(jax.random.key(0)), tempdiv.load(tmp_path).model, 0)


@pytest.mark.parametrize("change", [{"ema": 0.9}, {"phase": GROWING[::-1]}])
def test_a_run_from_parts_differs_by_an_average_or_a_later_phases_length(change):
    settings = {"preset": "small-urn", "K": 6, "phase": [{"num_steps": 3}] * 2}
    plain, changed = (Parts.of(tempdiv.experiment(**settings | x), "run", {}) for x in ({}, change))
    assert plain.differences(changed)
    assert changed.differences(plain)
