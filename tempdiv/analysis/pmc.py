"""Predictive Monte Carlo: a predictor's implicit prior (Effiezal Aswadi et al. 2026, §5.3)."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from tempdiv import priors, problems
from tempdiv.analysis.energy import energy_distance, energy_to_set
from tempdiv.devices import spreading
from tempdiv.devices.precision import full_precision
from tempdiv.devices.tunings import tuning
from tempdiv.distributions import AbstractPrediction
from tempdiv.predictors import AbstractPredictor, draw_label
from tempdiv.priors import Gaussian
from tempdiv.problems.base import knowing
from tempdiv.processes import Regression, Sequence

# Exact expectations over a task set take M² distances. A larger set is sampled this many times,
# and a set of this size stands in for a prior that has no exact rule.
_LARGEST_EXACT_SET = 2**14


class Readout(eqx.Module):
    """Tasks sampled from a predictor, beside the true ones. Tasks on tokens are probabilities.

    Attributes:
        samples: The task that was fitted to each rollout.
        tasks: The training tasks.
        weights: Their probabilities given the prompt.
        metrics: `energy_to_prior` and, if there is a task set, `energy_to_tasks`. Each has a
            `_floor`, which is what the exact rule scores, since estimating a task adds noise to
            every sample. `tempdiv.pmc` adds more.
        exact: Those rules' own samples, under "prior" and "tasks".
        draws: The tasks from the prior, or from its posterior, that the distances are to.
    """

    samples: Float[Array, " N *task"]
    tasks: Float[Array, " M *task"]
    weights: Float[Array, " M"]
    metrics: dict[str, Float[Array, ""]]
    exact: dict[str, Float[Array, " N *task"]] = eqx.field(default_factory=dict)
    draws: Float[Array, " N *task"] | None = None


@spreading.together
def sample_tasks(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    prompt: Sequence,
    count: int,
    length: int,
    problem: problems.Problem | None = None,
) -> Float[Array, " count *task"]:
    """Sample tasks from a predictor's implicit prior or posterior, by rollouts.

    Args:
        predictor: The model, or any other predictor.
        key: Decides the random draws.
        prompt: Examples to start from. With `Sequence.empty(D)`, the samples are from the prior.
        count: The number of rollouts.
        length: The new examples in each.
        problem: It estimates each rollout's task. By default that is done as in regression, by
            least squares.

    Returns:
        A task for each rollout.
    """
    dim, total = prompt.xs.shape[1], len(prompt.xs) + length
    posed = problem or problems.pose(Gaussian(dim), Regression(dim, total, 1.0))
    return _sample_each([predictor], key, prompt, count, length, posed)[0]


def roll_out(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    posed: problems.Problem,
    count: int,
    length: int,
    prompt: Sequence | None,
) -> Float[Array, " count *task"]:
    """The predictor's samples: the task that is fitted to each of `count` rollouts."""
    posed.require("estimate_task")
    prompt = posed.prompt() if prompt is None else prompt
    return sample_tasks(predictor, jax.random.split(key, 3)[0], prompt, count, length, posed)


@full_precision()
def roll_out_outside(
    predict: Callable[[Array, Array], AbstractPrediction],
    key: PRNGKeyArray,
    posed: problems.Problem,
    count: int,
    length: int,
    prompt: Sequence | None,
) -> Float[Array, " count *task"]:
    """`roll_out` for a model that JAX cannot trace, with the same random numbers."""
    prompt = posed.prompt() if prompt is None else prompt
    begin = functools.partial(begin_rollout, jax.random.split(key, 3)[0], posed, length)
    new_xs, label_keys = jax.jit(jax.vmap(begin))(jnp.arange(count))
    xs = jax.vmap(lambda own: jnp.concatenate([prompt.xs, own]))(new_xs)
    ys = continue_outside(predict, label_keys, xs, jnp.tile(prompt.ys[None], (count, 1)))
    return jax.jit(jax.vmap(lambda x, y: posed.estimate_task(x, y)))(new_xs, ys[:, -length:])


def continue_outside(
    predict: Callable[[Array, Array], AbstractPrediction],
    keys: Array,
    xs: Float[Array, "count K D"],
    prompts: Real[Array, "count P"],
) -> Real[Array, "count K"]:
    """All rollouts move on together, with a call for each position. Later labels are then 0."""
    ys = jnp.pad(prompts, [(0, 0), (0, xs.shape[1] - prompts.shape[1])])
    for k in range(prompts.shape[1], xs.shape[1]):
        ys = _add_labels(keys, predict(xs, ys), ys, jnp.int32(k))
    return ys


def rule_for_prior(posed: problems.Problem, key: PRNGKeyArray) -> Any:
    """The exact rule or, with no closed form, the memoriser of very many tasks. It may be None."""
    if (general := posed.generaliser()) is None and posed.has("memoriser"):
        return posed.memoriser(priors.draw(posed.prior, key, _LARGEST_EXACT_SET))
    return general


@jax.jit
def _add_labels(
    keys: Array, predictions: AbstractPrediction, ys: Real[Array, "count K"], k: Int[Array, ""]
) -> Real[Array, "count K"]:
    at_k = jax.tree.map(lambda x: x[:, k], predictions)
    return ys.at[:, k].set(jax.vmap(draw_label, (0, 0, None))(keys, at_k, k))


def begin_rollout(
    key: PRNGKeyArray, posed: problems.Problem, length: int, index: Int[Array, ""]
) -> tuple[Float[Array, "length D"], PRNGKeyArray]:
    """A rollout's inputs, and the key of its labels."""
    input_key, label_key = jax.random.split(jax.random.fold_in(key, index))
    return posed.draw_inputs(input_key, length), label_key


def judge(
    samples: Float[Array, " count *task"],
    key: PRNGKeyArray,
    posed: problems.Problem,
    tasks: Float[Array, "M dim"],
    length: int,
    prompt: Sequence | None,
    chances: Float[Array, " M"] | None = None,
) -> Readout:
    """The distances of the samples that `roll_out` gave for this key, and their floors."""
    prior, process, count = posed.prior, posed.process, len(samples)
    prompt = posed.prompt() if prompt is None else prompt
    rollout_key, prior_key, set_key = jax.random.split(key, 3)
    has_rules = posed.has("memoriser") or len(prompt.xs)
    general = posed.generaliser() if len(prompt.xs) else rule_for_prior(posed, set_key)
    finite = knowing(chances, posed.memoriser)(tasks) if has_rules and len(tasks) else None

    rules = {name: x for name, x in [("prior", general), ("tasks", finite)] if x is not None}
    sampled = {}
    if rules:
        found = _sample_each(list(rules.values()), rollout_key, prompt, count, length, posed)
        sampled = dict(zip(rules, found, strict=True))

    def beside_floor(name: str, draw: Callable[[Array], Array]) -> Float[Array, "2 count dim"]:
        """With no prompt, an exact rule's rollout is a sequence of a task from `draw`."""

        def fit(index: Int[Array, ""]) -> Float[Array, " *task"]:
            task_key, sequence_key = jax.random.split(jax.random.fold_in(rollout_key, index))
            drawn = process.sample(sequence_key, draw(task_key))
            return posed.estimate_task(drawn.xs[:length], drawn.ys[:length])

        if name not in sampled:
            sampled[name] = _each(fit, count, length)
        return jnp.stack([samples, sampled[name]]).reshape(2, count, -1)

    def draw_task(key: PRNGKeyArray) -> Float[Array, " *task"]:
        if general is None:
            return posed.shown(prior.sample(key))
        return general.sample_posterior(key, prompt.xs, prompt.ys)

    metrics, draws, shown = {}, None, posed.shown(tasks)
    if general is not None or not len(prompt.xs):
        draws = jax.vmap(draw_task)(jax.random.split(prior_key, count))
        flat, both = draws.reshape(count, -1), beside_floor("prior", prior.sample)
        distances = jax.lax.map(lambda x: energy_distance(x, flat), both)
        metrics = {"energy_to_prior": distances[0], "energy_to_prior_floor": distances[1]}
    if not len(tasks):
        return Readout(samples, shown, jnp.zeros(0), metrics, sampled, draws)

    weights = jnp.full(len(tasks), 1 / len(tasks)) if chances is None else chances
    if finite is not None:
        weights = finite.posterior(prompt.xs, prompt.ys)
    both = beside_floor("tasks", lambda key: jax.random.choice(key, tasks, p=chances))
    points = shown.reshape(len(tasks), -1)
    if len(tasks) <= _LARGEST_EXACT_SET:
        distances = jax.lax.map(lambda x: energy_to_set(x, points, weights), both)
    else:
        some = jax.random.choice(set_key, points, (_LARGEST_EXACT_SET,), p=weights)
        distances = jax.lax.map(lambda x: energy_distance(x, some), both)
    metrics |= {"energy_to_tasks": distances[0], "energy_to_tasks_floor": distances[1]}
    return Readout(samples, shown, weights, metrics, sampled, draws)


def _sample_each(
    predictors: list[AbstractPredictor],
    key: PRNGKeyArray,
    prompt: Sequence,
    count: int,
    length: int,
    posed: problems.Problem,
) -> Float[Array, "predictors count *task"]:
    """All get the same inputs and keys, so one loop draws those and one estimator is compiled."""

    def fit(index: Int[Array, ""]) -> Float[Array, " predictors *task"]:
        xs, label_key = begin_rollout(key, posed, length, index)
        all_xs = jnp.concatenate([prompt.xs, xs])
        labels = jnp.stack([x.rollout(label_key, all_xs, prompt.ys)[-length:] for x in predictors])
        return jax.lax.map(lambda ys: posed.estimate_task(xs, ys), labels)

    return _each(fit, count, len(prompt.xs) + length).swapaxes(0, 1)


def _each(fit: Callable[[Array], Array], count: int, length: int) -> Float[Array, "count ..."]:
    return spreading.gather(jax.vmap(fit), count, tuning().rollout_examples // length)
