"""Whether a predictor's rollouts can stand for a prior (Fong et al. 2023).

They can if its predictions are a martingale along a rollout, and settle. To see that, the predictor
makes up some short contexts, and then continues each of them many times, in branches.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Real

from tempdiv.analysis.pmc import begin_rollout
from tempdiv.problems import Problem
from tempdiv.processes import Sequence

Continue = Callable[[Array, Array, Array], Array]
"""Keys, inputs and the first labels of a batch of rollouts in, and all their labels out."""

Statistics = dict[str, Float[Array, " contexts"]]

_CONTEXTS, _MOST_BRANCHES = 32, 32
# A difference from the exact rule must pass this many standard errors, and must also matter: the
# gap as a part of how far predictions move, and the drift as a part of the exact rule's.
_DEVIATIONS, _GAP_THAT_MATTERS, _DRIFT_THAT_MATTERS = 3, 0.02, 0.15


def branch_statistics(
    go_on: Continue,
    predict: Callable[[Array, Array], Array],
    key: PRNGKeyArray,
    problem: Problem,
    prompt: Sequence,
    count: int,
    length: int,
) -> Statistics:
    """For each context, its gap, its drift, and how far the prediction at its probe has `moved`.

    There are about a fifth as many branches as `count`. `predict` gives a batch's mean predictions.
    """
    branches = min(max(count // (5 * _CONTEXTS), 2), _MOST_BRANCHES)
    lookback, start = problem.process.lookback, len(prompt.xs)
    fork = start + max(length // 4, 1)

    def after(prefixes: Array, others: Array) -> Array:
        return jnp.concatenate([prefixes, others], axis=1)

    def each_branch(of_contexts: Array) -> Array:
        return jnp.repeat(of_contexts, branches, axis=0)

    indices = jnp.arange(_CONTEXTS * (1 + branches))
    new_xs, keys = jax.vmap(lambda index: begin_rollout(key, problem, length, index))(indices)
    prompts = jax.tree.map(lambda x: jnp.repeat(x[None], len(indices), axis=0), prompt)
    xs = after(prompts.xs, new_xs)
    context_xs = xs[:_CONTEXTS]
    contexts = go_on(keys[:_CONTEXTS], context_xs, prompts.ys[:_CONTEXTS])[:, :fork]
    # The probe is the input that follows the context, so all its branches share that too.
    xs = after(each_branch(context_xs[:, : fork + 1]), xs[_CONTEXTS:, fork + 1 :])
    ys = go_on(keys[_CONTEXTS:], xs, each_branch(contexts))

    # The last position asks the probe again, after the same token if the process looks back.
    probed_ys = ys.at[:, -1 - lookback : -1].set(ys[:, fork - lookback : fork])
    predictions = predict(xs.at[:, -1].set(xs[:, fork]), probed_ys)
    moves = (predictions[:, -1] - predictions[:, fork]).reshape(_CONTEXTS, branches, -1)
    moved = jnp.sum(moves**2, axis=2).mean(axis=1)
    # The square of a mean of few branches is too large by their variance over their number.
    gap = jnp.sum(moves.mean(axis=1) ** 2 - moves.var(axis=1, ddof=1) / branches, axis=1)
    statistics = {"martingale_gap": gap, "moved": moved}
    if (half := length // 2) > problem.process.dim + 1:
        drifts = _between_halves(problem, xs[:, start:], ys[:, start:], half)
        statistics["rollout_drift"] = drifts.reshape(_CONTEXTS, branches).mean(axis=1)
    return statistics


def _between_halves(
    problem: Problem, xs: Float[Array, "n L D"], ys: Real[Array, "n L"], half: int
) -> Float[Array, " n"]:
    """The distance between the tasks that are fitted to each rollout's first and last `half`."""
    xs, ys = (jnp.concatenate([x[:, :half], x[:, -half:]]) for x in (xs, ys))
    first, last = jax.vmap(lambda x, y: problem.estimate_task(x, y))(xs, ys).reshape(
        2, len(ys) // 2, -1
    )
    return jnp.linalg.norm(first - last, axis=1)


def checks(own: Statistics, exact: Statistics) -> dict[str, np.float32]:
    """Each check, the exact rule's as its `_floor`, and the `_limit` above which it fails."""
    floors = {name: float(np.mean(values)) for name, values in exact.items()}
    matters = {
        "martingale_gap": _GAP_THAT_MATTERS * float(np.mean(own["moved"])),
        "rollout_drift": _DRIFT_THAT_MATTERS * floors.get("rollout_drift", 0),
    }
    metrics = {}
    for name in (name for name in matters if name in own):
        error = math.sqrt((np.var(own[name], ddof=1) + np.var(exact[name], ddof=1)) / _CONTEXTS)
        limit = max(floors[name], 0) + max(_DEVIATIONS * error, matters[name])
        metrics |= {name: np.mean(own[name]), f"{name}_floor": floors[name], f"{name}_limit": limit}
    return {name: np.float32(value) for name, value in metrics.items()}
