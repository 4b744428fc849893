"""The rules of classification, against enumeration and a dense Gaussian likelihood."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tempdiv import priors, problems, processes
from tempdiv.bayes import classes
from tempdiv.devices.tunings import tuning

D, K, V, M = 2, 5, 3, 6
SEEDS, NOISES = st.integers(0, 2**16), st.floats(0.1, 3)


def drawn(seed):
    rng = np.random.default_rng(seed)
    xs, tasks = rng.normal(size=(K, D)), rng.normal(size=(M, D))
    return np.float32(xs), np.int32(rng.integers(V, size=K)), np.float32(tasks), rng


def by_bayes(log_evidence, xs, ys):
    """From the log density of inputs given their labels."""
    logits = [[log_evidence(xs[: k + 1], np.append(ys[:k], c)) for c in range(V)] for k in range(K)]
    return special.softmax(logits, axis=1)


@jax.jit
def rule_of(problem, tasks, chances, xs, ys):
    return {name: rule(xs, ys) for name, rule in problem.references(tasks, chances).items()}


@given(SEEDS, NOISES)
def test_the_memorising_rule_sums_over_every_choice_of_classes(seed, noise_var):
    xs, ys, tasks, rng = drawn(seed)
    chances = np.float32(rng.dirichlet(np.ones(M)))

    def log_evidence(xs, ys):
        terms = []
        for choice in itertools.product(*(range(label, M, V) for label in range(V))):
            places = np.array(choice)
            fit = stats.norm.logpdf(xs, tasks[places][ys], noise_var**0.5).sum()
            terms.append(fit + np.log(chances[places]).sum())
        return special.logsumexp(terms)

    problem = problems.pose(priors.Gaussian(D), processes.Classes(D, K, V, noise_var))
    found = rule_of(problem, tasks, chances, xs, ys)["memorising"]
    np.testing.assert_allclose(found, by_bayes(log_evidence, xs, ys), atol=2e-5)


@given(SEEDS, NOISES, st.floats(0.3, 3))
def test_the_generalising_rule_integrates_the_means_out(seed, noise_var, std):
    xs, ys, tasks, _ = drawn(seed)

    def log_evidence(xs, ys):
        covariance = std**2 * (ys[:, None] == ys[None]) + noise_var * np.eye(len(ys))
        return stats.multivariate_normal(cov=covariance).logpdf((xs - tasks[0]).T).sum()

    prior = priors.Moved(priors.Gaussian(D, std), jnp.asarray(tasks[0]))
    problem = problems.pose(prior, processes.Classes(D, K, V, noise_var))
    found = rule_of(problem, tasks[:0], None, xs, ys)["generalising"]
    np.testing.assert_allclose(found, by_bayes(log_evidence, xs, ys), atol=2e-5)


def test_a_set_of_several_uneven_chunks_gives_what_its_distinct_classes_do():
    xs, ys, tasks, _ = drawn(0)
    process, copies = processes.Classes(D, K, V, 0.5), tuning().dmmse_tasks // M + 1
    many = classes.memorising(xs, ys, process, jnp.tile(tasks, (copies, 1)))
    np.testing.assert_allclose(many, classes.memorising(xs, ys, process, tasks), atol=1e-5)
