"""A model outside JAX: a plain function on NumPy batches, and the checks of what it returns."""

import contextlib
import itertools
import math
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from tempdiv._common.progress import show_progress
from tempdiv.devices.precision import model_precision
from tempdiv.distributions import AbstractPrediction, Categorical, Normal, Point, finite_log
from tempdiv.errors import InputError, explain
from tempdiv.instruments.leaks import Guard, Outputs
from tempdiv.processes import AbstractProcess, Sequence
from tempdiv.processes.tokens import vocabulary

# Probabilities that were rounded to bfloat16 still sum to within this of 1.
_SUM_TOLERANCE = 5e-3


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
        self.vocab_size = vocabulary(process.tokeniser)
        self._count_call: Callable[[], None] | None = None
        self._output_counts: set[int] = set()
        self._guard = Guard(self._outputs, self.name, self.vocab_size, self.counting)

    def predict(
        self, xs: Float[ArrayLike, "*batch K D"], ys: Real[ArrayLike, "..."]
    ) -> AbstractPrediction:
        """The function's predictions for one batch or several, each guarded against leaks."""
        xs, ys = np.asarray(xs), np.asarray(ys)
        if xs.ndim == 3:
            return self._prediction(self._guard.predict(xs, ys))
        if xs.ndim == 2:
            return jax.tree.map(lambda x: x[0], self.predict(xs[None], ys[None]))
        return jax.tree.map(lambda *x: jnp.stack(x), *map(self.predict, xs, ys))

    def predict_undrawn(
        self, xs: Float[Array, "B K D"], ys: Real[Array, "B K"]
    ) -> AbstractPrediction:
        """Its predictions within a rollout. That holds no answer yet, and so needs no guard."""
        return self._prediction(self._outputs(np.asarray(xs), np.asarray(ys)))

    def check(self, batch: Sequence) -> None:
        """Refuse the function now, if this batch shows a fault in it."""
        self._guard.check(np.asarray(batch.xs), np.asarray(batch.ys))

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

    def _prediction(self, outputs: Outputs) -> AbstractPrediction:
        if self.vocab_size:
            return Categorical(finite_log(jnp.asarray(outputs[0])))
        return (Point if len(outputs) == 1 else Normal)(*map(jnp.asarray, outputs))

    def _outputs(self, xs: np.ndarray, ys: np.ndarray) -> Outputs:
        """The probabilities, or the means and any variances, for all of these sequences."""
        parts = []
        with self.counting(len(ys)):
            for start in range(0, len(ys), self.batch_size):
                batch = slice(start, start + self.batch_size)
                parts.append(self._checked(self._call(xs[batch], ys[batch]), ys[batch].shape))
                if self._count_call:
                    self._count_call()
        self._output_counts.update(map(len, parts))
        if len(self._output_counts) > 1:
            raise self._fault("returned variances for only some batches: do so for all or none")
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _call(self, xs: np.ndarray, ys: np.ndarray) -> Any:
        """The function gets copies, which it may change or hand to PyTorch."""
        labels = np.array(ys, np.int64 if self.vocab_size else None)
        is_on_tokens = self.vocab_size and not xs.shape[-1]
        arguments = {"tokens": labels} if is_on_tokens else {"xs": np.array(xs), "ys": labels}
        try:
            with model_precision():
                return self.function(*arguments.values())
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            place = f" at line {frames[0].lineno} of {frames[0].filename}" if frames else ""
            given = " and ".join(f"{name} {x.shape}" for name, x in arguments.items())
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
            raise self._fault(
                f"returned a variance of {variances.min():z.4g}: each must be above 0"
            )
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
