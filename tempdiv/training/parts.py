"""What each part of an experiment computes, and a check that its draws come from its key."""

import re
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.core import Tracer

from tempdiv.errors import InputError
from tempdiv.keys import is_key
from tempdiv.training.experiment import Experiment

Calls = dict[str, tuple[Callable[..., Any], *tuple[Any, ...]]]
"""For each of some parts, a new function that uses all of it, and that function's arguments."""

_NOUNS = {"schedule": "prior or the schedule", "process": "process", "make_model": "model"}


def data_calls(experiment: Experiment) -> Calls:
    """Those of the schedule, with its prior, and of the process."""
    schedule, process, key = experiment.schedule, experiment.process, jax.random.key(0)
    task = jax.eval_shape(lambda key: process.draw_tasks(key, schedule.prior.sample), key)

    def drift(key: Any, t: Any) -> Any:
        state = schedule.step(key, schedule.init(key), t)
        now, tasks = experiment.at(state, t)
        return state, now.pick(key, tasks), now.prior.sample(key)

    return {
        "schedule": (drift, key, jnp.int32(0)),
        "process": (lambda key, task: process.sample(key, task), key, task),
    }


def all_calls(experiment: Experiment) -> Calls:
    """Those, and the model's and the optimiser's."""
    calls, key = data_calls(experiment), jax.random.key(0)
    model = eqx.filter_eval_shape(experiment.make_model, key)
    params = eqx.filter(model, lambda x: isinstance(x, jax.ShapeDtypeStruct))
    params = eqx.filter(params, lambda x: jnp.issubdtype(x.dtype, jnp.inexact))

    def losses(key: Any, drawn: Any) -> Any:
        return experiment.make_model(key)(drawn.xs, drawn.ys).loss(drawn.ys)

    def update(params: Any, grads: Any, loss: Any) -> Any:
        optimiser = experiment.optimiser
        extras = {}
        if isinstance(optimiser, optax.GradientTransformationExtraArgs):
            extras = {"value": loss, "grad": grads, "value_fn": optax.tree.norm}
        state = jax.lax.optimization_barrier(jax.tree.map(jnp.asarray, optimiser.init(params)))
        return optimiser.update(grads, state, params, **extras)

    return calls | {
        "make_model": (losses, key, jax.eval_shape(*calls["process"])),
        "optimiser": (update, params, params, jnp.float32(0)),
    }


def check_draws(experiment: Experiment, calls_of: Callable[[Experiment], Calls]) -> None:
    """Refuse a user's part that draws from NumPy, say, and so would repeat one draw for ever.

    JAX runs a part's Python once, and keeps what that gave as constants. So such a part is found by
    tracing it twice.
    """
    for step in [0, *experiment.boundaries]:
        in_phase = experiment.during(step)
        users_own = [name for name in _NOUNS if _holds_users_code(getattr(in_phase, name))]
        if not users_own:
            continue
        first, second = calls_of(in_phase), calls_of(in_phase)
        for name in users_own:
            if name in first and _traced(*first[name]) != _traced(*second[name]):
                raise InputError(
                    f"The {_NOUNS[name]} draws random numbers that do not come from its "
                    "key, as NumPy's do, so JAX would repeat its first draw for ever. Draw from "
                    "the key: write jax.random.normal(key, shape) for np.random.randn(*shape), and "
                    "use jax.random.split for several draws."
                )


def _holds_users_code(part: Any) -> bool:
    def is_users(node: Any) -> bool:
        is_code = isinstance(node, eqx.Module) or callable(node)
        return is_code and not type(node).__module__.startswith("tempdiv.")

    return any(map(is_users, jax.tree.leaves(part, is_leaf=is_users)))


def _traced(function: Callable[..., Any], *arguments: Any) -> tuple[str, list[bytes]]:
    """A function's program, and the numbers that are fixed in it."""
    program = jax.make_jaxpr(function)(*arguments)
    fixed = [x for x in program.consts if not isinstance(x, Tracer) and not is_key(x)]
    # The text gives the address of any Python function that the program holds.
    return re.sub("0x[0-9a-f]+", "", str(program)), [np.asarray(x).tobytes() for x in fixed]
