"""Predictive Monte Carlo: a predictor's implicit prior (Effiezal Aswadi et al. 2026, §5.3)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempdiv import devices, priors
from tempdiv.analysis.energy import energy_distance, energy_to_set
from tempdiv.bayes import Dmmse, Ridge
from tempdiv.predictors import AbstractPredictor
from tempdiv.priors import AbstractPrior, Gaussian
from tempdiv.processes import Regression, Sequence

# Exact expectations over a task set take M² distances. A larger set is sampled this many times,
# and a set of this size stands in for a prior that has no exact rule.
_LARGEST_EXACT_SET = 2**14


class Readout(eqx.Module):
    """Tasks sampled from a predictor, beside the true ones, and the energy distances.

    `weights` are the tasks' probabilities given the prompt. `metrics` has `energy_to_prior`,
    `energy_to_tasks` if there is a task set, and for each a `_floor`: what the exact rule scores,
    since least squares adds noise to every sample.
    """

    samples: Float[Array, "N D"]
    tasks: Float[Array, "M D"]
    weights: Float[Array, " M"]
    metrics: dict[str, Float[Array, ""]]


@devices.together
def sample_tasks(
    predictor: AbstractPredictor, key: PRNGKeyArray, prompt: Sequence, count: int, length: int
) -> Float[Array, "count D"]:
    """Continue `prompt` by `length` examples, `count` times, and fit each by least squares.

    The fits are draws from the implicit posterior; with `Sequence.empty(D)`, from the prior.
    """

    def fit(index: Int[Array, ""]) -> Float[Array, " D"]:
        input_key, label_key = jax.random.split(jax.random.fold_in(key, index))
        xs = jax.random.normal(input_key, (length, prompt.xs.shape[1]), jnp.float32)
        ys = predictor.rollout(label_key, jnp.concatenate([prompt.xs, xs]), prompt.ys)[-length:]
        with jax.default_matmul_precision("highest"):
            return devices.one_at_a_time(jnp.linalg.solve)(xs.T @ xs, xs.T @ ys)

    total = len(prompt.xs) + length
    return devices.gather(jax.vmap(fit), count, devices.chunk_size(1024 // total, 2**16 // total))


@devices.together
def read_out(
    predictor: AbstractPredictor,
    key: PRNGKeyArray,
    prior: AbstractPrior,
    process: Regression,
    tasks: Float[Array, "M D"],
    count: int,
    length: int,
    prompt: Sequence | None = None,
) -> Readout:
    """Sample a predictor's tasks, and compare them with the task set and with the prior.

    With a prompt, all three are posteriors, and only a Gaussian prior's is compared.
    """
    prompt = Sequence.empty(process.dim) if prompt is None else prompt
    rollout_key, prior_key, set_key = jax.random.split(key, 3)
    samples = sample_tasks(predictor, rollout_key, prompt, count, length)

    metrics = {}
    if isinstance(prior, Gaussian) or not len(prompt.xs):
        if isinstance(prior, Gaussian):
            rule = Ridge(process.noise_var, prior.std)
        else:
            rule = Dmmse(priors.draw(prior, set_key, _LARGEST_EXACT_SET), process.noise_var)
        draws = jax.vmap(lambda key: rule.sample_posterior(key, prompt.xs, prompt.ys))(
            jax.random.split(prior_key, count)
        )
        exact = sample_tasks(rule, rollout_key, prompt, count, length)
        distances = jax.lax.map(lambda x: energy_distance(x, draws), jnp.stack([samples, exact]))
        metrics = {"energy_to_prior": distances[0], "energy_to_prior_floor": distances[1]}
    if not len(tasks):
        return Readout(samples, tasks, jnp.zeros(0), metrics)

    dmmse = Dmmse(tasks, process.noise_var)
    weights = dmmse.posterior(prompt.xs, prompt.ys)
    both = jnp.stack([samples, sample_tasks(dmmse, rollout_key, prompt, count, length)])
    if len(tasks) <= _LARGEST_EXACT_SET:
        distances = jax.lax.map(lambda x: energy_to_set(x, tasks, weights), both)
    else:
        some = jax.random.choice(set_key, tasks, (_LARGEST_EXACT_SET,), p=weights)
        distances = jax.lax.map(lambda x: energy_distance(x, some), both)
    metrics |= {"energy_to_tasks": distances[0], "energy_to_tasks_floor": distances[1]}
    return Readout(samples, tasks, weights, metrics)
