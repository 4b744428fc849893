import json

import equinox as eqx
import jax
import numpy as np
import pytest
from helpers import assert_close, assert_same_run, flags, stop_after, toml
from scipy import special, stats

import tempdiv
from tempdiv import analysis, processes, training
from tempdiv.analysis.distances import compare
from tempdiv.analysis.memory import fit_memory
from tempdiv.analysis.verdict import judge
from tempdiv.distributions import Categorical
from tempdiv.instruments.verdict import in_words
from tempdiv.predictors import AbstractPredictor

KEY = jax.random.key(0)
SMALL = {"M": 3, "V": 3, "K": 12, "num_blocks": 1, "embed_size": 8, "mlp_size": 8}
SMALL |= {"batch_size": 8, "num_steps": 40, "eval_period": 20, "eval_batch_size": 64}


class Blended(AbstractPredictor):
    """A mixture of a problem's references."""

    problem: tempdiv.problems.Problem
    tasks: jax.Array
    weights: dict

    def __call__(self, xs, ys):
        rules = self.problem.references(self.tasks)
        return Categorical(
            jax.numpy.log(sum(w * rules[x](xs, ys) for x, w in self.weights.items()))
        )


def test_the_metrics_are_those_of_their_definitions():
    experiment = tempdiv.experiment("small-urn", **SMALL)
    state = training.init(experiment, KEY)
    tokens = np.random.default_rng(0).integers(3, size=(4, 12), dtype=np.int32)
    rule = {"generalising": experiment.posed.references(state.tasks)["generalising"]}

    def draw(i):
        return processes.Sequence.of_tokens(jax.numpy.asarray(tokens)[i])

    found = eqx.filter_jit(lambda model: compare(model, rule, draw, 4))(state.model)
    own = np.array(eqx.filter_jit(state.model.predict)(np.zeros((4, 12, 0)), tokens).mean(), float)
    right = np.eye(3)[tokens]
    counted = (np.cumsum(right, axis=1) - right + 1) / (np.arange(12) + 3)[:, None]
    expected = {
        "loss": -right * np.log(own),
        "mse": (own - right) ** 2,
        "accuracy": right * np.eye(3)[own.argmax(axis=2)],
        "accuracy_generalising": right * np.eye(3)[counted.argmax(axis=2)],
        "loss_generalising": -right * np.log(counted),
        "mse_generalising": (counted - right) ** 2,
        "delta_generalising": (own - counted) ** 2,
        "kl_generalising": special.rel_entr(counted, own),
    }
    assert found.keys() == expected.keys()
    assert_close(found, {name: x.sum(axis=2).mean(axis=0) for name, x in expected.items()}, 1e-5)


@pytest.mark.slow
def test_a_known_mixture_is_recovered_and_a_model_that_ignores_order_is_called_so():
    experiment = tempdiv.experiment("small-markov", **SMALL)
    problem, tasks = experiment.posed, tempdiv.schedules.begin(experiment.schedule, KEY).tasks
    names = ["memorising", "generalising", "unigram_memorising", "unigram_generalising"]
    for leader, name in enumerate(names):
        weights = dict(zip(names, np.roll(np.float32([0.7, 0.1, 0.05, 0.15]), leader), strict=True))
        metrics, _ = training.evaluate(experiment, KEY, Blended(problem, tasks, weights), tasks, 0)
        assert {x: metrics[f"ood_weight_{x}"] for x in names} == pytest.approx(weights, abs=1e-3)
        judged = metrics | judge([metrics], problem.scale, problem.roles)._asdict()
        assert judged["reading"] == name
        assert ("ignores order" in in_words(judged, problem)) == (leader > 1)


def test_given_probabilities_are_the_runs_tasks():
    tasks = np.array([[[0, 1], [0.25, 0.75]]] * 3)
    experiment = tempdiv.experiment("small-markov", tasks=tasks)
    held = tempdiv.schedules.begin(experiment.schedule, KEY, experiment.start).tasks
    np.testing.assert_allclose(experiment.posed.shown(held), tasks, atol=1e-6)
    with pytest.raises(tempdiv.InputError, match="not probabilities"):
        tempdiv.experiment("small-markov", tasks=2 * tasks)
    with pytest.raises(tempdiv.InputError, match=r"give \(M, 2\)"):
        tempdiv.experiment("small-urn", tasks=tasks)
    with pytest.raises(tempdiv.InputError, match=r"give \(M, D\)"):
        tempdiv.experiment(tasks=tasks)


def test_a_task_is_estimated_by_frequencies_and_an_unvisited_row_is_uniform():
    posed, drawn = tempdiv.experiment("small-markov", V=3).posed, np.int32([0, 0, 1, 0, 1, 2])
    expected = [[1 / 3, 2 / 3, 0], [1 / 2, 0, 1 / 2], [1 / 3] * 3]
    np.testing.assert_allclose(posed.estimate_task(np.zeros((6, 0)), drawn), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"D": 3}, "--task-dim .* does not apply with --process urn"),
        ({"noise_var": 1}, "--noise-var 1.0 does not apply"),
        ({"head_type": "mog"}, "use --head-type categorical"),
        ({"prior": "student-t"}, "use --prior dirichlet"),
        ({"prior_std": 2}, "does not apply with --prior dirichlet"),
        ({"shift": 1}, "--shift does not apply"),
        ({"reweight": 1}, "--reweight does not apply"),
        ({"train": False}, "use --process regression"),
        ({"V": 1}, "from 2 to 256"),
        ({"positions": "rope", "embed_size": 6}, "multiple of 4"),
        ({"process": "regression", "D": 2, "V": 3}, "use --process urn or markov"),
        ({"process": "regression", "D": 2, "prior": "dirichlet"}, "use --prior gaussian"),
    ],
    ids=str,
)
def test_a_setting_of_another_problem_is_refused(settings, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.configure("small-urn", **settings)


def test_choosing_a_problem_brings_a_prior_and_a_head_that_fit():
    tokens, reals = (
        tempdiv.configure(process="urn"),
        tempdiv.configure("small-urn", process="ou", D=2),
    )
    assert (tokens.prior, tokens.head_type, tokens.task_dim) == ("dirichlet", "categorical", None)
    assert (reals.prior, reals.head_type, reals.vocab_size) == ("gaussian", "point", None)


def test_the_sliced_distance_is_scipys_along_a_line_and_the_mean_projection_of_a_shift():
    rng = np.random.default_rng(0)
    a, b, weights = rng.normal(size=(50, 1)), rng.normal(size=(7, 1)), rng.random(7)
    expected = stats.wasserstein_distance(a[:, 0], b[:, 0], None, weights)
    assert analysis.sliced_wasserstein(a, b, weights) == pytest.approx(expected)
    a = rng.normal(size=(50, 3))  # A coordinate of a random direction in space is uniform.
    found = analysis.sliced_wasserstein(a, a + np.array([0, 4, 0]), directions=4000)
    assert found == pytest.approx(2, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["prior", "tasks"])
def test_an_exact_rule_scores_its_floor_after_a_prompt_and_misses_the_other(target):
    experiment = tempdiv.experiment("small-markov", **SMALL | {"K": 400})
    state, posed = training.init(experiment, KEY), experiment.posed
    rule = posed.generaliser() if target == "prior" else posed.memoriser(state.tasks)
    run = tempdiv.Checkpoint(experiment, training.TrainState(rule, None, state.task_state, 0), 0, 0)
    readout = tempdiv.pmc(run, rollouts=1000, prompt=[0, 1, 1, 2, 0])
    counts, tasks = np.array([[0, 1, 0], [0, 1, 1], [1, 0, 0]]), np.array(run.tasks, float)
    weights = np.prod(tasks**counts, axis=(1, 2))
    mean = np.average(tasks, 0, weights) if target == "tasks" else (counts + 1) / [[4], [5], [4]]
    np.testing.assert_allclose(readout.samples.mean(axis=0), mean, atol=0.03)
    found = readout.metrics
    other = "tasks" if target == "prior" else "prior"
    for kind in ("energy", "wasserstein"):
        assert found[f"{kind}_to_{target}"] == pytest.approx(found[f"{kind}_to_{target}_floor"])
        assert found[f"{kind}_to_{other}"] > 2 * found[f"{kind}_to_{other}_floor"]


@pytest.mark.slow
def test_every_command_takes_a_run_on_tokens(command, tmp_path):
    tasks = np.random.default_rng(0).dirichlet([1] * 3, (3, 3))
    np.save("tasks.npy", tasks)
    words = "train", "--preset=small-markov", *flags(SMALL), "--tasks=tasks.npy"
    assert command(*words, "--out=stationary")[0] == 0
    np.testing.assert_allclose(tempdiv.load("stationary").tasks, tasks, atol=1e-6)

    status, output, _ = command("eval", "stationary", "--concentration=0.01", "--json")
    (report,) = json.loads(output)["prompts"]
    # Rows of one token each soon repeat themselves, which counting exploits.
    assert report["references"]["generalising"]["loss_last"] < 0.6 < report["loss_last"]

    np.savez("prompt.npz", tokens=[0, 1, 2, 2])
    assert command("pmc", "stationary", "--prompt=prompt.npz", "--rollouts=50")[0] == 0
    with np.load("stationary/ckpt-posterior.npz") as saved:
        likelihoods = tasks[:, 0, 1] * tasks[:, 1, 2] * tasks[:, 2, 2]
        np.testing.assert_allclose(saved["weights"], likelihoods / likelihoods.sum(), rtol=1e-4)
        np.testing.assert_allclose(saved["samples"].sum(axis=2), np.ones((50, 3)), rtol=1e-5)
    np.savez("prompt.npz", tokens=[0, 3])
    status, _, errors = command("pmc", "stationary", "--prompt=prompt.npz")
    assert (status, "token 3 at index 1" in errors) == (2, True)
    assert command("eval", "stationary", "--shift=1")[0] == 2
    assert "not changed" in command("memory", "stationary", "--sequences=8")[1]
    assert command("plot", "stationary")[0] == 0


@pytest.mark.slow
def test_a_moving_urn_resumes_bit_for_bit_and_agrees_in_a_pack_and_under_vmap(tmp_path, command):
    config = tempdiv.configure("small-urn", **SMALL, gamma=0.1)
    tempdiv.run(config, "whole")
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(config, "cut", on_progress=stop_after(20))
    tempdiv.run(config, "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")

    grid = toml(preset="small-urn", **SMALL, gamma=0.1) + "[grid]\nconcentration = [1, 0.1]"
    (tmp_path / "grid.toml").write_text(grid)
    assert command("sweep", "grid.toml", "--pack=2", "--workers=1")[0] == 0
    packed = tempdiv.results("runs/grid").set_index("concentration")
    experiment = tempdiv.experiment("small-urn", **SMALL, gamma=0.1)
    _, histories = jax.vmap(lambda key: tempdiv.train(experiment, key))(KEY[None])
    alone = tempdiv.results("whole").iloc[0]
    losses = [packed["ood_loss"][1], histories["ood_loss"][0, -1]]
    assert losses == pytest.approx([alone["ood_loss"]] * 2, abs=1e-3)
    # Sparser urns are easier to count.
    assert packed["ood_loss_generalising"][0.1] < alone["ood_loss_generalising"] - 0.1


@pytest.mark.slow
def test_a_known_memory_window_is_recovered_on_tokens():
    experiment = tempdiv.experiment("small-urn", M=2, R=60, num_steps=600)
    history = tempdiv.schedules.replay(experiment.schedule, KEY, 600)[::-1]
    posed, lags = experiment.posed, np.arange(600)

    class Windowed(AbstractPredictor):
        def __call__(self, xs, ys):
            tasks = posed.shown(history).reshape(1200, 8)
            logs = jax.numpy.log(tasks.T[ys])
            logits = jax.numpy.cumsum(logs, axis=0) - logs - np.repeat(lags, 2)[None] / 30
            return Categorical(jax.numpy.log(jax.nn.softmax(logits) @ tasks))

    found = fit_memory(Windowed(), KEY, posed.prior, posed.process, history, lags, 64)
    assert found.window == pytest.approx(30, rel=0.05)
