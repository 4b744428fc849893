"""A user's own sequences, which were made anywhere, as a batch that a problem's models read."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tempdiv._common.arrays import read_named, reals
from tempdiv.errors import InputError
from tempdiv.problems import Problem
from tempdiv.processes import Sequence
from tempdiv.processes.tokens import vocabulary


def as_batch(given: Any, problem: Problem) -> Sequence:
    """From `(xs, ys)`, from the labels alone if there are no inputs, or from a file of those."""
    process, key = problem.process, jax.random.key(0)
    like = jax.eval_shape(lambda: process.sample(key, problem.new_task(key)))
    vocab_size, has_inputs = vocabulary(process.tokeniser), like.xs.shape[-1] > 0
    names = ("xs", "ys") if has_inputs else ("tokens" if vocab_size else "ys",)
    if isinstance(given, str | os.PathLike):
        given = read_named(given, names, "data")
    if has_inputs and not (isinstance(given, tuple | list) and len(given) == 2):
        raise InputError("--data is no pair of arrays: give (xs, ys), or an .npz file of those.")

    ys = _shaped(given[1] if has_inputs else given, names[-1], like.ys.shape[1:])
    xs = np.zeros((*ys.shape[:2], 0), np.float32)
    if has_inputs:
        xs = _shaped(given[0], "xs", like.xs.shape[1:])
    if xs.shape[:2] != ys.shape[:2]:
        raise InputError(
            f"The data have xs of shape {xs.shape} and ys of shape {ys.shape}: give both the same "
            "numbers of sequences and of examples."
        )
    if vocab_size and not np.isin(ys, np.arange(vocab_size)).all():
        raise InputError(
            f"The data's {names[-1]} run from {ys.min():g} to {ys.max():g}: give whole numbers "
            f"from 0 to {vocab_size - 1}."
        )
    return Sequence(jnp.asarray(xs), jnp.asarray(ys, like.ys.dtype))


def _shaped(given: Any, name: str, of_example: tuple[int, ...]) -> np.ndarray:
    """With axes of sequences and of examples, and then `of_example`. A last 1 may come or go."""
    wanted = f"give ({', '.join(['sequences', 'examples', *map(str, of_example)])})."
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"The data's {name} differ in length: {wanted}") from None
    is_alike = of_example in (values.shape[2:], (*values.shape[2:], 1))
    if values.ndim < 2 or not values.size or not (is_alike or values.shape[2:] == (*of_example, 1)):
        raise InputError(f"The data's {name} have shape {values.shape}: {wanted}")
    return reals(values, f"The data's {name}").reshape(*values.shape[:2], *of_example)
