"""Classification, from its sequences to its verdict."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import tempdiv
from tempdiv import InputError, priors, problems, processes
from tempdiv.sweeps.questions import SearchedRuns

pytestmark = pytest.mark.unchecked

KEY = jax.random.key(0)
TINY = {"M": 6, "V": 3, "D": 2, "K": 6, "num_blocks": 1, "embed_size": 8, "mlp_size": 8}
TINY |= {"batch_size": 8, "num_steps": 20, "eval_period": 10, "eval_batch_size": 128}
TASKS = np.float32(np.random.default_rng(0).normal(size=(6, 2)))


def generalise(xs, ys):
    seen = np.eye(3)[ys]
    counts = np.cumsum(seen, axis=1) - seen
    each = seen[..., None] * xs[:, :, None]
    sums = np.cumsum(np.pad(each, [(0, 0), (1, 0), (0, 0), (0, 0)]), axis=1)[:, :-1]
    variances = (1 / (1 + counts / 0.5))[..., None]
    fits = stats.norm.logpdf(xs[:, :, None], variances * sums / 0.5, np.sqrt(variances + 0.5))
    return special.softmax(fits.sum(axis=-1), axis=-1)


def memorise(xs, ys):
    fits = stats.norm.logpdf(xs[:, :, None], TASKS, 0.5**0.5).sum(axis=-1)
    own = fits * (ys[..., None] == np.arange(6) % 3)
    before = np.cumsum(np.pad(own, [(0, 0), (1, 0), (0, 0)]), axis=1)[:, :-1]
    weights = special.softmax(before.reshape(*ys.shape, 2, 3), axis=2)
    chances = (weights * np.exp(fits).reshape(weights.shape)).sum(axis=2)
    return chances / chances.sum(axis=-1, keepdims=True)


def wrapped(function):
    return tempdiv.wrap(function, "small-classes", tasks=TASKS, progress=False, **TINY)


def test_each_exact_rule_in_numpy_is_at_its_end_of_the_share():
    general, memory = (tempdiv.evaluate(wrapped(x)) for x in (generalise, memorise))
    assert general["ood_generalising_share"] > 0.9999 and general["ood_skill"] > 0.999
    assert memory["ood_generalising_share"] < 0.0001
    assert tempdiv.verdict(wrapped(memorise)).reading == "memorising"
    batch = wrapped(generalise).new_sequences(128)
    xs, ys = np.asarray(batch.xs), np.asarray(batch.ys)
    assert general["ood_accuracy"] == pytest.approx((generalise(xs, ys).argmax(-1) == ys).mean())


def test_a_classifier_that_reads_its_own_label_is_refused():
    with pytest.raises(InputError, match=r"label that it is predicting.*xs\[:, :k \+ 1\]"):
        wrapped(lambda xs, ys: np.eye(3)[ys] * 0.7 + 0.1)


def test_a_class_keeps_the_label_of_its_place_and_is_drawn_by_its_rank_within_that_label():
    settings = TINY | {"batch_size": 3000, "noise_var": 1e-8, "zipf": 1, "K": 1}
    batch = next(tempdiv.batches(tempdiv.configure("small-classes", **settings)))
    places = np.linalg.norm(batch.xs - batch.tasks[None], axis=2).argmin(axis=1)
    assert np.array_equal(places % 3, batch.ys[:, 0])
    weights = 1 / np.arange(1, 7).reshape(2, 3)
    expected = 1000 * (weights / weights.sum(axis=0)).ravel()
    assert stats.chisquare(np.bincount(places), expected).pvalue > 1e-3


def probed(condition, value):
    """The places of the examples' classes, and their labels."""
    seen = []

    def record(xs, ys):
        seen.append((np.linalg.norm(xs[:, :, None] - TASKS[None, None], axis=3).argmin(axis=2), ys))
        return np.full((*ys.shape, 3), 1 / 3)

    subject = tempdiv.wrap(record, "small-classes", tasks=TASKS, noise_var=1e-8, **TINY)
    tempdiv.evaluate(subject, **{condition: value})
    return seen[-2]  # The last call is the check for leaks.


@pytest.mark.parametrize("count", [0, 2, 3])
def test_swapping_gives_that_many_training_classes_another_label(count):
    places, ys = probed("swap_labels", count)
    complete = [(x % 3, y) for x, y in zip(places, ys, strict=True) if len(set(y)) == 3]
    assert {(len(set(x)), len(set(y[x != y]))) for x, y in complete} == {(3, count)}


@pytest.mark.parametrize("count", [0, 2])
def test_the_last_examples_class_has_been_seen_as_often_as_asked(count):
    places, ys = probed("query_seen", count)
    assert np.array_equal(places % 3, ys)
    assert set((places[:, :-1] == places[:, -1:]).sum(axis=1)) == {count}


def test_an_induction_head_looks_at_the_labels_of_its_own_class():
    problem = problems.pose(priors.Gaussian(1), processes.Classes(1, 3, 2, 1.0))
    drawn = processes.Sequence(jnp.zeros((3, 1)), jnp.array([1, 0, 1]))
    assert np.argwhere(problem.attention_targets(drawn)["induction"]).tolist() == [[4, 1]]


@pytest.mark.slow
def test_labels_of_another_pattern_make_the_references_baselines_until_they_know_it():
    class Alternating(processes.Classes):
        def sample_labels(self, key):
            return jnp.arange(self.num_examples) % 2

    class Known(Alternating):
        def label_chances(self, ys):
            return jax.nn.one_hot(jnp.arange(len(ys)) % 2, 2)

    naive, told = (problems.pose(priors.Gaussian(2), x(2, 4, 2, 1.0)) for x in (Alternating, Known))
    assert told.generalises_exactly and not naive.generalises_exactly
    drawn = told.process.sample(KEY, told.new_task(KEY))
    for rule in told.references(TASKS).values():
        np.testing.assert_allclose(rule(drawn.xs, drawn.ys), np.eye(2)[drawn.ys])
    told.check_references()

    usual = tempdiv.experiment("small-classes", **TINY | {"V": 2})
    experiment = dataclasses.replace(usual, process=Known(2, 6, 2, 1e-4))
    subject = tempdiv.wrap(lambda xs, ys: np.full((*ys.shape, 2), 0.5), experiment)
    (report,) = tempdiv.evaluate(subject, query_seen=0)["prompts"]
    assert report["references"]["memorising"]["accuracy_last"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chances", "cause"),
    [
        (lambda ys: jnp.tile(jnp.array([0.7, 0.3]), (len(ys), 1)), "does not give the chances"),
        (lambda ys: 0.2 + 0.6 * jax.nn.one_hot(jnp.append(2, ys[:-1]) % 2, 2), "does not give"),
        (lambda ys: jax.nn.one_hot(ys, 2), "reads the label"),
    ],
)
def test_wrong_chances_of_labels_are_refused_before_training(chances, cause, tmp_path):
    class Wrong(processes.Classes):
        def label_chances(self, ys):
            return chances(ys)

    usual = tempdiv.experiment("small-classes", **TINY | {"V": 2})
    with pytest.raises(InputError, match=cause):
        tempdiv.run(dataclasses.replace(usual, process=Wrong(2, 6, 2, 1.0)), tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"M": 7}, "multiple of --vocab-size"),
        ({"phase": [{"num_steps": 10}, {"num_steps": 10, "M": 4}]}, "multiple of --vocab-size"),
        ({"sequences_per_task": 2}, "several tasks"),
        ({"prior": "dirichlet"}, "--prior dirichlet does not apply"),
        ({"memory_size": 8}, "--memory-size 8 does not apply"),
    ],
)
def test_settings_that_have_no_meaning_for_classes_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        tempdiv.configure("small-classes", **TINY | settings)


def test_choosing_classes_changes_the_head_and_never_the_prior():
    config = tempdiv.configure("small", process="classes", prior="student-t")
    assert (config.prior, config.head_type) == ("student-t", "categorical")
    assert tempdiv.configure("small", process="classes").prior == "gaussian"


def test_a_problem_with_inputs_is_not_given_a_prior_over_probabilities_unasked():
    class Mistaken(tempdiv.config.ProblemSpec):
        name = "mistaken"
        discrete = True

        def build(self, config):
            return processes.Classes(2, config.num_examples, config.vocab_size, 1.0)

    with pytest.raises(InputError, match="classifies = True"):
        tempdiv.experiment("small", process="mistaken")


def test_a_search_tries_only_whole_groups_of_classes():
    searched = SearchedRuns("small-classes", tempdiv.configure("small-classes", M=20))
    assert list(searched.objections)[:7] == [4, 8, 16, 20, 28, 40, 56]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 0.1, "mixer": "linear", "reweight": 0.5},
        {"R": 5, "mixer": "gated", "zipf": 1, "moving_tasks": 2},
        {"nonstat": "equispaced", "R": 5, "mixer": "lstm", "prior": "student-t"},
        {"pool_size": 7, "cycle_period": 3},
        {"phase": [{"num_steps": 10, "M": "inf"}, {"num_steps": 10, "R": 5}]},
    ],
)
def test_every_schedule_and_mixer_trains_and_is_measured(settings, tmp_path):
    config = tempdiv.configure("small-classes", **TINY | settings)
    for outcome in tempdiv.run(config, tmp_path, seeds=2):
        report = tempdiv.evaluate(outcome.folder, shift=1, switch_at=3, swap_labels=3)
        assert report["ood_skill"] == pytest.approx(outcome.metrics["ood_skill"], abs=1e-4)
        assert ("induction_b0_h0" in report) == (config.mixer != "lstm")
        swapped = report["prompts"][0]["references"]
        assert swapped["generalising"]["accuracy_mean"] > swapped["memorising"]["accuracy_mean"]
    for instrument in (tempdiv.pmc, tempdiv.memory):
        with pytest.raises(InputError, match="not Classes"):
            instrument(outcome.folder)
