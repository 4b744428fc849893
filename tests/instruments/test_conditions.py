"""Other lengths, a switch of task, and the figure of errors along the context."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import TINY

import tempdiv
from tempdiv import processes, training
from tempdiv.bayes.discrete import Counting
from tempdiv.bayes.simple import restarted
from tempdiv.plots.errors import errors_figure

KEY = jax.random.key(0)


def untrained(preset="small", **settings):
    experiment = tempdiv.experiment(preset, **settings | {"checkpoint_period": None})
    return tempdiv.Checkpoint(experiment, training.init(experiment, KEY), 0, 0)


def curves(report):
    every = {"model": report, **report["references"]}
    return {name: np.array(x["by_position"]["mse"]) for name, x in every.items()}


@pytest.mark.slow
def test_a_switch_surprises_all_but_the_restarted_reference(finished):
    report = tempdiv.evaluate(finished, switch_at=4, length=6, eval_batch_size=2000)
    assert [(x["kind"], x["value"]) for x in report["prompts"]] == [("length", 6), ("switch_at", 4)]
    usual, switched = map(curves, report["prompts"])
    for name in ("model", "ridge", "dmmse"):
        np.testing.assert_allclose(switched[name][:4], usual[name][:4], rtol=1e-4)

    # Knowing nothing of a task costs D = 2, and knowing another task well costs nearly 2D.
    np.testing.assert_allclose(switched["restarted_ridge"][:4], usual["ridge"][:4], rtol=1e-4)
    assert switched["restarted_ridge"][4] == pytest.approx(2, rel=0.15)
    assert switched["restarted_ridge"][5] == pytest.approx(usual["ridge"][1], rel=0.2)
    assert switched["ridge"][4] == pytest.approx(4 - usual["ridge"][4], rel=0.15)


def test_a_restarted_chain_counts_the_step_from_the_last_old_token():
    tokens, chain = jnp.array([0, 0, 0, 1, 0, 1, 0]), processes.Markov(2, 7)
    rule = restarted(Counting(chain, 1.0).probabilities, 3, chain.lookback)
    chances_of_1 = rule(jnp.zeros((7, 0)), tokens)[:, 1]
    assert chances_of_1.tolist() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 2, 1 / 2, 2 / 3, 1 / 3])


def test_a_chain_goes_on_from_its_last_token_under_the_later_task():
    forwards, backwards = (50 * jnp.roll(jnp.eye(3), x, axis=1).ravel() for x in (1, -1))
    drawn, targets = processes.Markov(3, 8).sample_switching(KEY, forwards, backwards, 5)
    assert (np.diff(drawn.ys) % 3).tolist() == [1, 1, 1, 1, 2, 2, 2]
    assert targets.mean.argmax(axis=1)[1:].tolist() == drawn.ys[1:].tolist()


def test_a_path_goes_on_from_where_it_stands():
    process = processes.OrnsteinUhlenbeck(1, 6, 0.0)
    drawn, _ = process.sample_switching(KEY, jnp.array([5.0, 0]), jnp.array([-5.0, 0]), 3)
    state, expected = float(drawn.xs[0, 0]), []
    for centre in [5, 5, 5, -5, -5, -5]:
        expected.append(state := state + 0.32 * (centre - state))
    assert drawn.ys[:, 0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_a_model_without_learned_positions_reads_a_longer_context():
    run = untrained("small-urn", V=3, K=4, positions="rope", embed_size=8, eval_batch_size=4000)
    (report,) = tempdiv.evaluate(run, length=9)["prompts"]
    errors = curves(report)
    assert len(errors["model"]) == 9
    # After k tokens, the posterior's variance sums to (V − 1)/((V + 1)(V + k)).
    np.testing.assert_allclose(errors["generalising"], 0.5 / (3 + np.arange(9)), rtol=0.08)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--length=7", "learned positions, and no vector for a later one. Train with --positions"),
        ("--length=0", "--length is 0: give up to 100 whole numbers from 1"),
        ("--switch-at=6", "a sequence has only 6 examples"),
        ("--switch-at=1.5", "--switch-at is 1.5"),
        ("--figure=errors.jpeg", "give a file that ends in .png, .pdf or .svg"),
    ],
)
def test_a_condition_that_cannot_be_met_is_refused(command, finished, flag, message):
    status, output, errors = command("eval", finished, flag)
    assert (status, output) == (2, "")
    assert message in errors


def test_a_process_with_a_memory_cannot_switch_and_one_of_a_fixed_size_cannot_grow():
    def zero(xs, ys):
        return np.zeros_like(ys)

    subject = tempdiv.wrap(zero, "small-volterra", K=3)
    with pytest.raises(tempdiv.InputError, match="--switch-at does not apply to Volterra"):
        tempdiv.evaluate(subject, switch_at=1)

    class Fixed(processes.Regression):
        def sample(self, key, task):
            return processes.Sequence(jnp.ones((6, 2)), jnp.ones(6))

    run = untrained(**TINY)
    experiment = dataclasses.replace(run.experiment, process=Fixed(2, 6, 0.25))
    with pytest.raises(tempdiv.InputError, match=r"cannot take 4 examples.*gives 6 all the same"):
        tempdiv.evaluate(dataclasses.replace(run, experiment=experiment), length=4)


def test_the_figures_table_has_every_predictor_on_the_own_prior_too(command, finished):
    status, output, _ = command("eval", finished, "--switch-at=3", "--figure=out/a.pdf", "--json")
    report, table = json.loads(output), pd.read_csv("out/a.csv")
    assert (status, report["picture"]) == (0, "out/a.pdf")
    usual = {"model", "ridge", "dmmse", "least_squares", "bayes"}
    assert table.groupby("kind")["predictor"].agg(set).to_dict() == {
        "own_prior": usual,
        "switch_at": usual | {"restarted_ridge"},
    }
    own = table.query("kind == 'own_prior' and predictor == 'model'")
    assert own["raw_mse"].tolist() == pytest.approx(report["by_position"]["ood_mse"], rel=1e-4)

    figure = errors_figure(table, tempdiv.problems.Roles(), "it")
    assert [ax.get_title() for ax in figure.axes] == ["its own prior", "switch at 3"]
    (line,) = [x for x in figure.axes[0].lines if x.get_label() == "model"]
    assert line.get_ydata().tolist() == own["mse"].tolist()
