"""A type checker for jaxtyping's import hook that looks at arrays' shapes and dtypes alone.

A general one would also refuse the NumPy arrays that JAX takes in the place of its own.
"""

import functools
import inspect
from typing import Any, get_args

import jaxtyping


def check(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            _check(value, signature.parameters[name].annotation)
        result = function(*args, **kwargs)
        _check(result, signature.return_annotation)
        return result

    return checked


def _check(value, annotation):
    kinds = [
        kind.dtype[Any, kind.dim_str]
        for kind in get_args(annotation) or [annotation]
        if inspect.isclass(kind) and issubclass(kind, jaxtyping.AbstractArray)
    ]
    if kinds and hasattr(value, "shape") and not any(isinstance(value, kind) for kind in kinds):
        raise TypeError(f"{value.dtype}{list(value.shape)} is not {annotation}")
