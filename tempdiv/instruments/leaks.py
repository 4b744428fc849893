"""Keeping a model outside JAX from reading the labels that it predicts.

A *probe* cuts each sequence of a batch at one position, and replaces what the prediction there may
not read. No prediction up to the cut should move. If one moves as only a leak explains, the
function is refused. If it moves in any other way, as by dropout or by rounding, the function's
predictions are taken one position at a time, from sequences that hold no answer. So the limits
that allow for noise and rounding decide what is refused, and never what is measured.
"""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, NoReturn

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from tempdiv.errors import InputError

Inputs = Float[np.ndarray, "B K D"]
Labels = Real[np.ndarray, "B K *label"]
Outputs = list[Float[np.ndarray, "B K ..."]]
"""The probabilities, or the means and any variances."""

# A prediction that moves by less than this part of its own size has stayed where it was.
_STILL = 1e-4
# Rounding does not move one by this part. A step of bfloat16 is at most 1/128.
_GROSS = 1 / 4
# Smaller moves are a leak if, over this many cuts, they follow the label by this many standard
# deviations more than a coin would.
_CUTS_FOR_A_TREND, _TREND = 256, 6
# The label at a cut gives way to the farthest of this many others.
_CANDIDATES = 16

_OWN_LABEL = "the label that it is predicting"
_LATER_EXAMPLES = "the examples after the one that it is predicting"
_OTHER_SEQUENCES = "the other sequences of its batch"


class _Probe(NamedTuple):
    """A batch whose labels from each cut on, and whose inputs after it, have been replaced."""

    cuts: Int[np.ndarray, " B"]
    xs: Inputs
    ys: Labels


class Guard:
    """Stands between a function and every measurement of it.

    `outputs` calls the function on a whole batch, and `counting` shows the progress of some passes
    over one, given its size and their number. `vocab_size` is None if the labels are real.
    """

    def __init__(
        self,
        outputs: Callable[[Inputs, Labels], Outputs],
        name: str,
        vocab_size: int | None,
        counting: Callable[[int, int], AbstractContextManager],
    ):
        self.outputs = outputs
        self.name = name
        self.vocab_size = vocab_size
        self.counting = counting
        self.is_steady = True

    def predict(self, xs: Inputs, ys: Labels) -> Outputs:
        """The function's predictions, which owe nothing to the labels that they predict."""
        usual = self.check(xs, ys)
        if self.is_steady:
            return usual
        with self.counting(len(ys), ys.shape[1]):
            return self._one_position_at_a_time(xs, ys)

    def check(self, xs: Inputs, ys: Labels) -> Outputs:
        """Probe every sequence and every position, and give the outputs for the batch as it is."""
        rng = np.random.default_rng(0)
        all_cuts = _cuts(rng, ys, at_least=ys.shape[1])
        with self.counting(len(ys), 1 + len(all_cuts)):
            usual = self.outputs(xs, ys)
            largest, worst = 0.0, None
            for cuts in all_cuts:
                probe = self._probe(rng, xs, ys, cuts)
                probed = self.outputs(probe.xs, probe.ys)
                moves = self._moves(usual, probed, ys, probe)
                if moves.max() > max(largest, _STILL):
                    largest, worst = moves.max(), (probe, probed, int(moves.max(axis=1).argmax()))
        if worst:
            probe, probed, row = worst
            if largest > _GROSS and self._repeats(xs, ys, usual, probe, probed):
                self._refuse(self._cause(xs, ys, usual, probe, row), xs)
            if self._follows_the_label(rng, xs, ys):
                self._refuse(_OWN_LABEL, xs)
            self._stop_trusting()
        return usual

    def _one_position_at_a_time(self, xs: Inputs, ys: Labels) -> Outputs:
        """The labels from each position on are 0, and the inputs after it repeat its own."""
        positions = np.arange(ys.shape[1])
        columns = []
        for k in positions:
            shown = _mixed(positions[None] < k, ys, np.zeros_like(ys))
            outputs = self.outputs(xs[:, np.minimum(positions, k)], shown)
            columns.append([x[:, k].copy() for x in outputs])
        return [np.stack(parts, axis=1) for parts in zip(*columns, strict=True)]

    def _probe(
        self, rng: np.random.Generator, xs: Inputs, ys: Labels, cuts: Int[np.ndarray, " B"]
    ) -> _Probe:
        """The replacements are the batch's own examples, which the function can surely read."""
        count, length = ys.shape[:2]
        rows, positions = np.arange(count), np.arange(length)[None]
        donors = np.divmod(rng.integers(count * length, size=(count, length)), length)
        is_later = positions > cuts[:, None]
        new_ys = _mixed(is_later, ys[donors], ys)
        new_ys[rows, cuts] = self._other_labels(rng, ys[rows, cuts], ys)
        return _Probe(cuts, _mixed(is_later, xs[donors], xs), new_ys)

    def _other_labels(self, rng: np.random.Generator, labels: np.ndarray, ys: Labels) -> np.ndarray:
        count = len(labels)
        if self.vocab_size:
            return (labels + rng.integers(1, self.vocab_size, count)) % self.vocab_size
        candidates = rng.choice(ys.reshape(-1, *ys.shape[2:]), (count, _CANDIDATES))
        distances = np.abs(candidates - labels[:, None]).reshape(count, _CANDIDATES, -1).sum(axis=2)
        farthest = candidates[np.arange(count), distances.argmax(axis=1)]
        return _mixed(distances.any(axis=1), farthest, labels + 1)

    def _moves(
        self, before: Outputs, after: Outputs, ys: Labels, probe: _Probe
    ) -> Float[np.ndarray, "B K"]:
        """Each prediction's largest move, as a part of the number that moved. It is 0 after a cut.

        A mean counts as no smaller than its sequence's labels, since it may be near 0 by chance.
        """
        count, length = ys.shape[:2]
        least_sizes = [np.full(count, np.finfo(np.float32).tiny)] * len(before)
        if not self.vocab_size:
            usual_label = np.abs(ys).reshape(count, -1).mean(axis=1)
            new_label = np.abs(probe.ys[np.arange(count), probe.cuts]).reshape(count, -1)
            least_sizes[0] = least_sizes[0] + np.maximum(usual_label, new_label.max(axis=1))
        is_fixed = np.arange(length)[None] <= probe.cuts[:, None]
        moves = []
        for old, new, least in zip(before, after, least_sizes, strict=True):
            old, new = (x.reshape(count, length, -1).astype(float) for x in (old, new))
            sizes = np.maximum(np.maximum(np.abs(old), np.abs(new)), least[:, None, None])
            moves.append((np.abs(new - old) / sizes).max(axis=2) * is_fixed)
        return np.max(moves, axis=0)

    def _repeats(
        self, xs: Inputs, ys: Labels, usual: Outputs, probe: _Probe, probed: Outputs
    ) -> bool:
        """Whether chance has no part in either set of outputs."""
        pairs = (usual, self.outputs(xs, ys)), (probed, self.outputs(probe.xs, probe.ys))
        return all(self._moves(*pair, ys, probe).max() <= _STILL for pair in pairs)

    def _follows_the_label(self, rng: np.random.Generator, xs: Inputs, ys: Labels) -> bool:
        """A sign test, of whether the predictions at the cuts move the way that their labels do."""
        signs = {}  # By the examples up to a cut, since those that recur would round alike.
        for cuts in _cuts(rng, ys, at_least=_CUTS_FOR_A_TREND):
            probe = self._probe(rng, xs, ys, cuts)
            # A random function needs both calls anew, or the signs would not be independent.
            old, new = self.outputs(xs, ys), self.outputs(probe.xs, probe.ys)
            for row in np.flatnonzero(self._moves(old, new, ys, probe).max(axis=1) > _STILL):
                cut = cuts[row]
                direction = self._as_mean(probe.ys[row, cut]) - self._as_mean(ys[row, cut])
                agreement = np.sum((new[0][row, cut] - old[0][row, cut]) * direction)
                signs[xs[row, : cut + 1].tobytes(), ys[row, : cut + 1].tobytes()] = np.sign(
                    agreement
                )
        found = list(signs.values())
        return bool(np.sum(found) > _TREND * math.sqrt(np.count_nonzero(found)))

    def _as_mean(self, label: Real[np.ndarray, "*label"]) -> Real[np.ndarray, "*mean"]:
        return 1.0 * (np.arange(self.vocab_size) == label) if self.vocab_size else label

    def _cause(self, xs: Inputs, ys: Labels, usual: Outputs, probe: _Probe, row: int) -> str:
        """Which part of the probe has moved the predictions of this sequence."""
        whole_row = np.zeros(ys.shape[:2], bool)
        whole_row[row] = True
        one_label = whole_row & (np.arange(ys.shape[1])[None] == probe.cuts[row])
        other_label = self.outputs(xs, _mixed(one_label, probe.ys, ys))
        if self._moves(usual, other_label, ys, probe)[row, probe.cuts[row]] > _STILL:
            return _OWN_LABEL
        other_end = self.outputs(_mixed(whole_row, probe.xs, xs), _mixed(whole_row, probe.ys, ys))
        if self._moves(usual, other_end, ys, probe)[row].max() > _STILL:
            return _LATER_EXAMPLES
        return _OTHER_SEQUENCES

    def _refuse(self, cause: str, xs: Inputs) -> NoReturn:
        may_read = "xs[:, :k + 1] and ys[:, :k]" if xs.shape[-1] else "the tokens before k"
        raise InputError(
            f"A prediction of the function {self.name} changes with {cause}. Prediction k may read "
            f"only {may_read}, in its own sequence: check its mask, any normalisation over the "
            "batch, and whether its outputs are one position early."
        )

    def _stop_trusting(self) -> None:
        if self.is_steady:
            logging.getLogger("tempdiv").warning(
                f"The function {self.name} does not give the same prediction each time that it "
                "sees the same examples so far. So it is called once for each position, with the "
                "answers hidden, which is slower. If it has dropout, turn that off."
            )
        self.is_steady = False


def _cuts(rng: np.random.Generator, ys: Labels, at_least: int) -> Int[np.ndarray, "probes B"]:
    """The cuts of as few probes as have this many. The positions take turns, in a random order."""
    count, length = ys.shape[:2]
    total = count * math.ceil(at_least / count)
    return rng.permutation(np.resize(rng.permutation(length), total)).reshape(-1, count)


def _mixed(mask: Bool[np.ndarray, "..."], chosen: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """`chosen` where `mask`, which has the first axes, is true, and `rest` elsewhere."""
    return np.where(np.expand_dims(mask, tuple(range(mask.ndim, rest.ndim))), chosen, rest)
