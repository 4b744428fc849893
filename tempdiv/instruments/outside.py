"""A model outside JAX: a plain function on NumPy batches, and the checks of what it returns."""

import contextlib
import itertools
import logging
import math
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, Real

from tempdiv.distributions import AbstractPrediction, Categorical, Normal, Point, finite_log
from tempdiv.errors import InputError, explain
from tempdiv.processes import AbstractProcess, Sequence, Shifted
from tempdiv.progress import show_progress

# Probabilities that were rounded to bfloat16 still sum to within this of 1.
_SUM_TOLERANCE = 5e-3
# A prediction has changed if it has moved by this part of the predictions' size.
_CHANGE_TOLERANCE = 1e-4


class Outside:
    """Calls a user's function in the caller's thread, on at most `batch_size` sequences at once."""

    def __init__(
        self,
        function: Callable[..., Any],
        process: AbstractProcess,
        batch_size: int,
        progress: bool,
    ):
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.batch_size = batch_size
        self.shows_progress = progress
        is_on_tokens = isinstance(process.tokeniser, Shifted)
        self.vocab_size = process.tokeniser.token_size - 1 if is_on_tokens else None
        self._count_call: Callable[[], None] | None = None

    def predict(
        self, xs: Float[ArrayLike, "*batch K D"], ys: Real[ArrayLike, "..."]
    ) -> AbstractPrediction:
        """The function's predictions for sequences with any leading axes."""
        leading = np.shape(xs)[:-2]
        count = math.prod(leading)
        inputs, labels = (np.reshape(x, (count, *np.shape(x)[len(leading) :])) for x in (xs, ys))
        outputs = [np.reshape(x, (*leading, *x.shape[1:])) for x in self._outputs(inputs, labels)]
        if self.vocab_size:
            return Categorical(finite_log(jnp.asarray(outputs[0])))
        return (Point if len(outputs) == 1 else Normal)(*map(jnp.asarray, outputs))

    @contextlib.contextmanager
    def counting(self, num_sequences: int, passes: int = 1) -> Iterator[None]:
        """Show one bar for all the calls that these passes over a batch take."""
        if self._count_call or not self.shows_progress:
            yield
            return
        total, done = passes * math.ceil(num_sequences / self.batch_size), itertools.count(1)
        with show_progress(f"calls of {self.name}") as on_progress:
            on_progress(0, total)
            self._count_call = lambda: on_progress(next(done), total)
            try:
                yield
            finally:
                self._count_call = None

    def check_causal(self, batch: Sequence, other: Sequence) -> None:
        """Refuse a function that reads the label that it predicts, or anything after that.

        Each sequence of `batch` has one position tested. `other` lends it different examples.
        """
        xs, ys = np.asarray(batch.xs), np.asarray(batch.ys)
        other_xs, other_ys = np.asarray(other.xs), np.asarray(other.ys)
        if self.vocab_size:
            other_ys = np.where(other_ys == ys, (ys + 1) % self.vocab_size, other_ys)
        tested = np.linspace(0, ys.shape[1] - 1, len(ys)).round().astype(int)[:, None]
        positions = np.arange(ys.shape[1])[None]

        def predictions(new_xs: np.ndarray, new_ys: np.ndarray) -> np.ndarray:
            """All that must not change, as a row for each sequence."""
            outputs = self._outputs(_mixed(new_xs, other_xs, xs), _mixed(new_ys, other_ys, ys))
            kept = (_mixed(positions <= tested, x, np.zeros_like(x)) for x in outputs)
            return np.hstack([x.reshape(len(ys), -1) for x in kept])

        nothing, later = np.zeros(ys.shape[:2], bool), positions > tested
        usual = predictions(nothing, nothing)
        noise = np.abs(predictions(nothing, nothing) - usual).max()
        rounding = _CHANGE_TOLERANCE * np.abs(usual).max()
        if noise > rounding:
            logging.getLogger("tempdiv").warning(
                f"The function {self.name} gives other predictions for the same sequences each "
                "time. If it has dropout, turn that off."
            )
        changes = {
            "the label that it is predicting": (nothing, positions == tested),
            "the examples after the one that it is predicting": (later, later),
        }
        may_read = "the tokens before k" if self.vocab_size else "xs[:, :k + 1] and ys[:, :k]"
        for cause, masks in changes.items():
            if np.abs(predictions(*masks) - usual).max() > rounding + 3 * noise:
                raise InputError(
                    f"A prediction of the function {self.name} changes with {cause}. Prediction k "
                    f"may read only {may_read}: check its mask, and whether its outputs are one "
                    "position early."
                )

    def _outputs(self, xs: np.ndarray, ys: np.ndarray) -> list[np.ndarray]:
        """The probabilities, or the means and any variances, for all of these sequences."""
        parts = []
        with self.counting(len(ys)):
            for start in range(0, len(ys), self.batch_size):
                batch = slice(start, start + self.batch_size)
                parts.append(self._checked(self._call(xs[batch], ys[batch]), ys[batch].shape))
                if self._count_call:
                    self._count_call()
        if len({len(part) for part in parts}) > 1:
            raise self._fault("returned variances for only some batches: do so for all or none")
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _call(self, xs: np.ndarray, ys: np.ndarray) -> Any:
        """The function gets copies, which it may change or hand to PyTorch."""
        arguments = [np.array(ys, np.int64)] if self.vocab_size else [np.array(xs), np.array(ys)]
        try:
            return self.function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            place = f" at line {frames[0].lineno} of {frames[0].filename}" if frames else ""
            names = ["tokens"] if self.vocab_size else ["xs", "ys"]
            given = " and ".join(f"{n} {x.shape}" for n, x in zip(names, arguments, strict=True))
            raise self._fault(f"failed{place}, given {given}. {explain(error)}") from error

    def _checked(self, returned: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
        if self.vocab_size:
            chances = self._array(returned, "probabilities", (*shape, self.vocab_size))
            sums = chances.sum(axis=-1)
            worst = sums.flat[np.abs(sums - 1).argmax()]
            if chances.min() < 0:
                raise self._fault("returned negative probabilities: take the softmax of logits")
            if abs(worst - 1) > _SUM_TOLERANCE:
                raise self._fault(f"returned probabilities that sum to {worst:.4g}, and not to 1")
            return [chances]
        if not (isinstance(returned, tuple) and len(returned) == 2):
            return [self._array(returned, "means", shape)]
        means = self._array(returned[0], "means", shape)
        variances = self._array(returned[1], "variances", shape)
        if variances.min() <= 0:
            raise self._fault(f"returned a variance of {variances.min():.4g}: each must be above 0")
        return [means, variances]

    def _array(self, returned: Any, what: str, shape: tuple[int, ...]) -> np.ndarray:
        if returned is None:
            raise self._fault(f"returned None: return {what} of shape {shape}")
        try:
            array = np.array(np.asarray(returned), np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self._fault(f"returned {what} that NumPy cannot read. {explain(error)}") from None
        if array.shape != shape:
            raise self._fault(f"returned {what} of shape {array.shape}: return {shape}")
        if not np.isfinite(array).all():
            position = np.argwhere(~np.isfinite(array))[0, 1]
            raise self._fault(
                f"returned NaN or ∞ among its {what}, first for prediction {position}"
            )
        return array

    def _fault(self, text: str) -> InputError:
        return InputError(f"The function {self.name} {text.rstrip('.')}.")


def _mixed(mask: np.ndarray, chosen: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """`chosen` at the sequences and positions where `mask` is true, and `rest` elsewhere."""
    return np.where(np.expand_dims(mask, tuple(range(2, rest.ndim))), chosen, rest)
