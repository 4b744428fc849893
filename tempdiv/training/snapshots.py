"""Predictive Monte Carlo on a run's model, with keys that training never uses."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tempdiv import analysis
from tempdiv.analysis import pmc
from tempdiv.devices import spreading
from tempdiv.devices.programs import jit_quickly
from tempdiv.keys import Stream
from tempdiv.predictors import AbstractPredictor
from tempdiv.problems import Problem
from tempdiv.processes import Sequence
from tempdiv.training.experiment import Experiment


def snapshot(
    experiment: Experiment,
    key: PRNGKeyArray,
    model: AbstractPredictor,
    tasks: Float[Array, "M dim"],
    step: Int[ArrayLike, ""],
    prompt: Sequence | None = None,
) -> analysis.Readout:
    """Sample a model's implicit prior, or with a prompt its implicit posterior.

    The samples are compared with the task set and with the prior. With a prompt those are
    posteriors too, and the prior's is compared only if it has an exact rule.

    Sampling and comparing are two programs, which compile side by side and run in turn.

    Args:
        experiment: The run's parts.
        key: The run's key.
        model: The model.
        tasks: The present training tasks, in the prior's coordinates.
        step: The number of finished updates.
        prompt: Examples to start from.

    Returns:
        The samples, and their distances.
    """
    process, measuring = experiment.process, experiment.measuring
    length = measuring.pmc_length or process.num_examples - (len(prompt.xs) if prompt else 0)
    shared = key, step, experiment.posed, length, prompt
    rolling = model, measuring.pmc_rollouts, *shared
    judging = tasks, experiment.chances(tasks), *shared
    # Under `jit` even constant arguments are traced, which only a new array shows.
    if any(isinstance(x, Tracer) for x in jax.tree.leaves((rolling, tasks, jax.device_put(0)))):
        return judge_samples(_roll_out(*rolling), *judging)
    roll_out, judge = (cast(Any, jit_quickly(x)) for x in (_roll_out, judge_samples))
    with ThreadPoolExecutor(1) as pool:  # JAX keeps these for the calls below.
        pool.submit(roll_out.lower(*rolling).compile)
        like = eqx.filter_eval_shape(_roll_out, *rolling)
        judge.lower(np.zeros(like.shape, like.dtype), *judging).compile()
    # Samples that stayed on the devices would need another program than the one compiled.
    return judge(np.asarray(roll_out(*rolling)), *judging)


@spreading.together
def _roll_out(
    model: AbstractPredictor,
    count: int,
    key: PRNGKeyArray,
    step: Int[ArrayLike, ""],
    posed: Problem,
    length: int,
    prompt: Sequence | None,
) -> Float[Array, " count *task"]:
    return pmc.roll_out(model, Stream.ROLLOUTS.key(key, step), posed, count, length, prompt)


@spreading.together
def judge_samples(
    samples: Float[ArrayLike, " count *task"],
    tasks: Float[Array, "M dim"],
    chances: Float[Array, " M"] | None,
    key: PRNGKeyArray,
    step: Int[ArrayLike, ""],
    posed: Problem,
    length: int,
    prompt: Sequence | None,
) -> analysis.Readout:
    """The second half of `snapshot`: the distances of these samples, and their floors."""
    key = Stream.ROLLOUTS.key(key, step)
    return pmc.judge(jnp.asarray(samples), key, posed, tasks, length, prompt, chances)
