"""Skill and the reading, on predictors whose nature is known."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import tempdiv
from tempdiv import analysis, bayes, priors, problems, processes, training
from tempdiv.analysis.verdict import judge, late_evaluations
from tempdiv.config import precedence
from tempdiv.distributions import Categorical, Point, finite_log
from tempdiv.instruments.verdict import closeness, in_words, judge_run
from tempdiv.predictors import AbstractPredictor
from tempdiv.training.measure import new_sequence

KEY = jax.random.key(0)
PRESETS = ["small", "small-urn", pytest.param("small-markov", marks=pytest.mark.slow)]
M, POOL, COUNT = 4, 31, 512

# Weights on the blind rule, the generalising rule and a memoriser; and which tasks of a pool that
# one knows. The run's own tasks are the first M.
KNOWN = {
    "blind": ((1, 0, 0), range(M)),
    "generalising": ((0, 1, 0), range(M)),
    "memorising": ((0, 0, 1), range(M)),
    "mostly generalising": ((0, 0.8, 0.2), range(M)),
    "mostly memorising": ((0, 0.2, 0.8), range(M)),
    "mostly blind": ((0.6, 0.4, 0), range(M)),
    "unrelated memoriser": ((0, 0, 1), range(M, 2 * M)),
    "memoriser of 12": ((0, 0, 1), range(12)),
    "memoriser of 24": ((0, 0, 1), range(24)),
    "memoriser of 30, with 3 of the run's": ((0, 0, 1), range(1, 31)),
}
IMPOSTORS = [name for name in KNOWN if "blind" in name or "memoriser" in name]


class Known(AbstractPredictor):
    problem: problems.Problem
    weights: jax.Array
    tasks: jax.Array

    def __call__(self, xs, ys):
        references = self.problem.references(self.tasks)
        memorised, general = (references[name](xs, ys) for name in self.problem.roles)
        is_tokens = general.ndim == 2
        blind = 1 / general.shape[-1] if is_tokens else 0
        mean = self.weights[0] * blind + self.weights[1] * general + self.weights[2] * memorised
        return Categorical(finite_log(mean)) if is_tokens else Point(mean)


@functools.cache
def setting(preset):
    """The experiment, a pool of tasks, and the sequences of new tasks that it is evaluated on."""
    experiment = tempdiv.experiment(preset, M=M, eval_batch_size=COUNT)
    pool = priors.draw(experiment.schedule.prior, jax.random.key(1), POOL)
    sequences = jax.vmap(functools.partial(new_sequence, experiment, KEY))(jnp.arange(COUNT))
    return experiment, pool, np.array(sequences.xs, float), np.array(sequences.ys)


@functools.cache
def measured(preset, name):
    experiment, pool, _, _ = setting(preset)
    weights, known = KNOWN[name]
    # Repeating each task equally often leaves its memoriser as it is, and gives all one shape.
    tasks = pool[np.resize(known, 120)]
    model = Known(experiment.posed, jnp.array(weights, jnp.float32), tasks)
    metrics, _ = training.evaluate(experiment, KEY, model, pool[:M], 0)
    return {name: float(x) for name, x in metrics.items()}


def read(preset, name):
    problem = setting(preset)[0].posed
    return analysis.reading(measured(preset, name), problem.scale, problem.roles)


def words_for(metrics, problem):
    return in_words(metrics | judge_run([metrics], problem, ())._asdict(), problem)


def regression_rules(xs, ys, tasks):
    """Blind, ridge and dMMSE in float64, at every position of every sequence."""
    ridge, dmmse = np.zeros((2, *ys.shape))
    for k in range(ys.shape[1]):
        seen, labels = xs[:, :k], ys[:, :k].astype(float)
        gram = seen.swapaxes(1, 2) @ seen + 0.25 * np.eye(xs.shape[2])
        fit = np.linalg.solve(gram, seen.swapaxes(1, 2) @ labels[..., None])[..., 0]
        misfits = ((seen @ tasks.T - labels[..., None]) ** 2).sum(axis=1)
        mean_task = special.softmax(-misfits / (2 * 0.25), axis=1) @ tasks
        ridge[:, k], dmmse[:, k] = ((x * xs[:, k]).sum(axis=1) for x in (fit, mean_task))
    return np.zeros(ys.shape), ridge, dmmse


def token_rules(tokens, tables):
    """The same on tokens. An urn is a chain with one row, and a chain starts uniformly."""
    (count, length), size = tokens.shape, tables.shape[-1]
    is_chain, each = tables.ndim == 3, np.arange(count)
    tables = tables if is_chain else tables[:, None]
    counting, memorised = np.full((2, count, length, size), 1 / size)
    counts, likelihoods = np.ones((count, *tables.shape[1:])), np.zeros((count, len(tables)))
    for k in range(int(is_chain), length):
        row = tokens[:, k - 1] if is_chain else np.zeros(count, int)
        counting[:, k] = counts[each, row] / counts[each, row].sum(axis=1, keepdims=True)
        posterior = special.softmax(likelihoods, axis=1)
        memorised[:, k] = np.einsum("nm,mnv->nv", posterior, tables[:, row])
        counts[each, row, tokens[:, k]] += 1
        likelihoods += np.log(tables[:, row, tokens[:, k]]).T
    return np.full(counting.shape, 1 / size), counting, memorised


@pytest.mark.parametrize("preset", PRESETS)
def test_skill_is_that_of_a_float64_calculation(preset):
    experiment, pool, xs, ys = setting(preset)
    for name, (weights, known) in KNOWN.items():
        tasks = np.array(experiment.posed.shown(pool), float)[list(known)]
        rules = regression_rules(xs, ys, tasks) if preset == "small" else token_rules(ys, tasks)
        blind, general, _ = rules
        prediction = np.tensordot(weights, rules, 1)
        expected = 1 - np.mean((prediction - general) ** 2) / np.mean((blind - general) ** 2)
        assert measured(preset, name)["ood_skill"] == pytest.approx(expected, abs=1e-4), name
    ceiling = measured(preset, "blind")["ood_memoriser_skill"]
    assert ceiling == pytest.approx(measured(preset, "memorising")["ood_skill"], abs=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_only_a_predictor_that_has_learned_the_rule_reads_as_generalising(preset):
    memorising, generalising = setting(preset)[0].posed.roles
    readings = {name: read(preset, name) for name in KNOWN}
    assert [name for name in IMPOSTORS if readings[name] == generalising] == []
    assert readings["generalising"] == readings["mostly generalising"] == generalising
    assert readings["memorising"] == readings["mostly memorising"] == memorising
    # The share alone would have passed this one.
    assert measured(preset, "memoriser of 24")[f"ood_{generalising}_share"] > 0.5
    assert readings["memoriser of 24"] == "between"


@pytest.mark.parametrize(("size", "expected"), [(24, 0.5), (64, 0.7), (256, 0.85)])
def test_a_memoriser_of_very_many_tasks_has_the_skill_that_the_manual_gives(size, expected):
    _, _, xs, ys = setting("small")
    sets = np.random.default_rng(0).normal(size=(4, size, 4))
    rules = [regression_rules(xs, ys, tasks) for tasks in sets]
    skills = [1 - np.mean((dmmse - ridge) ** 2) / np.mean(ridge**2) for _, ridge, dmmse in rules]
    assert np.mean(skills) == pytest.approx(expected, abs=0.05)


def test_skill_is_the_same_with_no_task_set_and_the_verdict_rests_on_it():
    experiment, pool, _, _ = setting("small")
    fresh = tempdiv.experiment(M="inf", eval_batch_size=COUNT)
    model = Known(experiment.posed, jnp.array([0.6, 0.4, 0]), pool)
    metrics, _ = training.evaluate(fresh, KEY, model, pool[:0], 0)
    assert metrics["ood_skill"] == pytest.approx(1 - 0.6**2, abs=1e-4)
    assert analysis.score(metrics) == pytest.approx(0.4, abs=1e-4)
    assert "generalises" not in words_for(metrics, fresh.posed)


@pytest.mark.parametrize(
    ("share", "skill", "expected"),
    [
        (0.51, 0.76, "ridge"),
        (0.9, 0.74, "between"),
        (0.9, None, "between"),
        (0.9, float("nan"), "between"),
        (0.5, 0.9, "dmmse"),
        (0.5, 0.74, "dmmse"),
    ],
)
def test_generalising_takes_both_numbers(share, skill, expected):
    row = {"id_gap": 0.2, "id_mse_ridge": 1.0, "id_off_line": 0.05}
    assert analysis.reading(row | {"ood_ridge_share": share, "ood_skill": skill}, 4) == expected


def test_a_cycle_that_leans_to_ridge_needs_skill_too():
    row = {"id_gap": 0.2, "id_mse_ridge": 1.0, "id_residual": 0.0, "ood_ridge_share": 0.7}
    row |= {"ood_weight_dmmse": 0.2, "ood_weight_pool": 0.3, "ood_weight_ridge": 0.5}
    assert [analysis.reading(row | {"ood_skill": x}, 4) for x in (0.6, 0.8)] == ["between", "ridge"]


class Teacher(processes.AbstractProcess):
    """y = offset + t·x, with no noise."""

    offset: jax.Array
    dim = 2
    num_examples = 12

    def sample(self, key, task):
        xs = jax.random.normal(key, (self.num_examples, self.dim))
        return processes.Sequence(xs, self.offset + xs @ task)


def damped_ridge(xs, ys):
    """A baseline: it knows no offset, and is written for one length alone."""
    return 0.5 * bayes.ridge(xs, ys.reshape(12), 0.01)


class WithBaseline(problems.Problem):
    roles = problems.Roles("lookup", "damped")

    def references(self, tasks):
        def lookup(xs, ys):
            return self.process.offset + bayes.dmmse(xs, ys - self.process.offset, tasks, 0.25)

        return {"damped": damped_ridge, "lookup": lookup}


class Offset(AbstractPredictor):
    """It knows the offset, and uses the context as much as `weight` says."""

    offset: jax.Array
    weight: jax.Array

    def __call__(self, xs, ys):
        return Point(self.offset + self.weight * bayes.ridge(xs, ys - self.offset, 0.01))


def against_baseline(offset, weight):
    offset, weight = jnp.float32(offset), jnp.float32(weight)
    usual = tempdiv.experiment(M=2, D=2, K=12)
    experiment = dataclasses.replace(usual, process=Teacher(offset), problem=WithBaseline)
    tasks = jnp.array([[1.0, 1.0], [-1.0, 0.5]])
    metrics, _ = training.evaluate(experiment, KEY, Offset(offset, weight), tasks, 0)
    return experiment, {name: float(x) for name, x in metrics.items()}


@pytest.mark.slow
def test_a_model_that_beats_a_baseline_has_more_than_its_skill_and_is_told_it_is_a_baseline():
    experiment, metrics = against_baseline(offset=0, weight=1)
    drawn = eqx.filter_vmap(functools.partial(new_sequence, experiment, KEY))(jnp.arange(COUNT))
    blind_error = np.mean(np.array(drawn.ys, float) ** 2)
    expected = (blind_error - metrics["ood_mse"]) / (blind_error - metrics["ood_mse_damped"])
    assert 1.2 < metrics["ood_skill"] == pytest.approx(expected, abs=1e-4)

    words = words_for(metrics, experiment.posed)
    assert "only a comparison with a baseline, damped" in words


@pytest.mark.parametrize("offset", [0, 0.5, 2])
def test_a_model_that_ignores_its_context_has_no_skill_even_if_it_beats_the_baseline(offset):
    _, metrics = against_baseline(offset, weight=0)
    assert not metrics["ood_skill"] > 0.15
    assert analysis.reading(metrics, 2, WithBaseline.roles) != "damped"


@pytest.mark.parametrize(("prior", "is_exact"), [("gaussian", True), ("student-t", False)])
def test_ridge_is_a_mere_baseline_under_heavy_tails(prior, is_exact):
    assert tempdiv.experiment(prior=prior).posed.generalises_exactly == is_exact


def evaluation(step, share, skill, **others):
    fixed = {"ood_mse": 1, "id_off_line": 0, "id_gap": 1, "id_mse_ridge": 1}
    return fixed | {"step": step, "ood_ridge_share": share, "ood_skill": skill, **others}


def test_a_runs_score_is_the_mean_of_its_last_quarter_within_its_last_phase():
    shares = [0.1] * 9 + [0.45, 0.62, 0.49]
    history = [evaluation(step, share, 0.9) for step, share in enumerate(shares, 1)]
    snapshot = {"step": 11, "energy_to_prior": 1}
    found = judge([*history[:-1], snapshot, history[-1]], 4, problems.Roles())
    assert (found.score, found.reading) == (pytest.approx(0.52), "ridge")
    assert (found.late["evaluations"], found.late["agreeing"]) == (3, 1)
    assert "too close to call" in closeness(found._asdict())

    phased = [row | {"phase_number": 1 + (row["step"] > 11)} for row in history]
    assert judge(phased, 4, problems.Roles())[:2] == (pytest.approx(0.49), "dmmse")
    clear = judge([row | {"ood_ridge_share": 0.6} for row in history], 4, problems.Roles())
    assert closeness(clear._asdict()) == ""


@pytest.mark.parametrize("preset", precedence.PRESETS)
def test_every_preset_has_eight_late_evaluations(preset):
    config = tempdiv.configure(preset)
    steps = sorted(
        {*range(config.eval_period, config.num_steps, config.eval_period), config.num_steps}
    )
    assert len(late_evaluations([{"step": step, "ood_mse": 1} for step in steps])) >= 8


MAYBE = st.none() | st.floats(0, 1)


@given(
    st.lists(
        st.fixed_dictionaries(
            {"ood_skill": st.floats(-2, 1.5), "ood_ridge_share": MAYBE, "ood_gap": MAYBE}
            | dict.fromkeys(["ood_delta_ridge", "ood_delta_pool", "ood_gap_pool_ridge"], MAYBE)
            | dict.fromkeys(["id_off_line", "id_gap", "ood_weight_unigram"], st.floats(0, 1))
        ),
        min_size=1,
        max_size=12,
    )
)
def test_the_verdict_is_generalises_exactly_when_the_score_is_above_a_half(rows):
    found = judge([row | {"step": 100 + i} for i, row in enumerate(rows)], 4, problems.Roles())
    assert (found.reading == "ridge") == (found.score > 0.5)


def measured_in_numpy(problem, size, dim, seed, weights):
    """The metrics of a mixture of the blind, the general and the memorising rule."""
    rng = np.random.default_rng(seed)
    count = 256 if size <= 2**10 else 8  # A memoriser of a million tasks takes a while.

    def sequences(tasks):
        if problem == "urn":
            return (np.array([rng.choice(dim, 8, p=task) for task in tasks]),)
        xs = rng.normal(size=(count, 8, dim))
        return xs, np.einsum("nkd,nd->nk", xs, tasks) + 0.5 * rng.normal(size=(count, 8))

    def draw(n):
        return rng.dirichlet(np.ones(dim), n) if problem == "urn" else rng.normal(size=(n, dim))

    tasks, metrics = draw(size), {}
    for side, own in {"id": tasks[rng.integers(size, size=count)], "ood": draw(count)}.items():
        rules = (token_rules if problem == "urn" else regression_rules)(*sequences(own), tasks)
        blind, general, memorised = rules
        model = np.tensordot(weights, rules, 1)
        pairs = {"delta_ridge": (model, general), "delta_dmmse": (model, memorised)}
        pairs |= {"gap": (general, memorised), "from_blind": (model, blind)}
        found = {name: np.mean((one - other) ** 2) for name, (one, other) in pairs.items()}
        found["skill"] = 1 - found["delta_ridge"] / np.mean((blind - general) ** 2)
        along = (found["delta_dmmse"] - found["delta_ridge"]) / found["gap"]
        found["ridge_share"] = np.clip((1 + along) / 2, 0, 1)
        metrics |= {f"{side}_{name}": value for name, value in found.items()}
    return metrics


def any_problem(test):
    """In one dimension, a few tasks' memoriser is itself a shrunken general rule."""
    sizes = st.integers(0, 12).map(lambda power: 2**power)
    problem = st.sampled_from(["regression", "urn"])
    return given(problem=problem, size=sizes, dim=st.integers(3, 8), seed=st.integers(0, 99))(test)


@any_problem
def test_the_exact_memoriser_and_the_blind_rule_never_pass(problem, size, dim, seed):
    memoriser = measured_in_numpy(problem, size, dim, seed, [0, 0, 1])
    assert (analysis.score(memoriser), analysis.reading(memoriser, 1)) == (0, "dmmse")
    blind = measured_in_numpy(problem, size, dim, seed, [1, 0, 0])
    assert (analysis.score(blind), analysis.reading(blind, 1)) == (0, "neither")


@any_problem
def test_a_good_rule_that_knows_no_task_passes_at_every_size(problem, size, dim, seed):
    assert analysis.score(measured_in_numpy(problem, size, dim, seed, [0.35, 0.65, 0])) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["regression", "urn"])
def test_those_hold_with_a_million_tasks(problem):
    rules = [[0, 0, 1], [1, 0, 0], [0.35, 0.65, 0]]
    scores = [analysis.score(measured_in_numpy(problem, 2**20, 3, 0, x)) for x in rules]
    assert scores == pytest.approx([0, 0, 0.65])
