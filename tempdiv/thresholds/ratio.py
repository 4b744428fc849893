"""One threshold over another. All errors here are in doublings of M."""

import math

import numpy as np
from jaxtyping import Float

from tempdiv._common.statistics import jackknife_margin
from tempdiv.thresholds.curve import NO_THRESHOLD, Curve, Threshold

# Curves of one measure bend somewhat alike, so part of the error from that cancels in a ratio.
_BENDS_CORRELATION = 0.5
# The narrower of two intervals is often so by luck. This factor keeps the choice from flattering.
_COST_OF_CHOOSING = 1.25
_FEWEST_PAIRS = 3


def ratio(curve: Curve, control: Curve) -> Threshold:
    """The threshold of `curve` over that of `control`, with a 95% interval.

    Runs of one seed share their first tasks, their first weights and their test sequences, so the
    two thresholds err together. The interval uses that pairing wherever doing so narrows it.
    Otherwise the two errors add in quadrature, as independent ones do.
    """
    if not (curve.threshold.is_found and control.threshold.is_found):
        return NO_THRESHOLD
    with np.errstate(divide="ignore"):
        at, low, high = np.log2(curve.threshold)
        control_at, control_low, control_high = np.log2(control.threshold)
    down = math.hypot(at - low, control_high - control_at)
    up = math.hypot(high - at, control_at - control_low)
    if math.isfinite(down + up):
        paired = _COST_OF_CHOOSING * _paired_margin(curve, control)
        if 2 * paired < down + up:
            down = up = paired
    return Threshold(*np.exp2(at - control_at + np.array([0, -down, up])).tolist())


def _paired_margin(curve: Curve, control: Curve) -> float:
    """From a jackknife that leaves each seed out of both curves at once, and from their bends."""
    ours, theirs = (x.near(x.threshold.estimate) for x in (curve, control))
    if len(np.intersect1d(ours.seeds, theirs.seeds)) < _FEWEST_PAIRS:
        return math.inf
    seeds = np.union1d(ours.seeds, theirs.seeds)
    our_shifts, our_bend = _errors(ours, curve.threshold.estimate, seeds)
    their_shifts, their_bend = _errors(theirs, control.threshold.estimate, seeds)

    bend_variance = our_bend @ our_bend + their_bend @ their_bend
    bend_variance -= 2 * _BENDS_CORRELATION * our_bend @ their_bend
    return math.hypot(
        jackknife_margin(list(our_shifts - their_shifts)), 2 * math.sqrt(bend_variance)
    )


def _errors(
    curve: Curve, threshold: float, seeds: Float[np.ndarray, " seeds"]
) -> tuple[Float[np.ndarray, " seeds"], Float[np.ndarray, " bending_terms"]]:
    """How far the threshold moves without each of the `seeds`, and with each term of the bend."""
    fit = curve.fit(threshold)
    height, slope = fit.terms[:2]

    def height_without(seed: float) -> float:
        rest = curve.only(curve.seeds != seed)
        return rest.fit(threshold).terms[0] if len(rest.distinct_sizes) > 1 else math.nan

    heights = np.array([height_without(seed) for seed in seeds])
    return (height - heights) / slope, fit.bend_errors() / slope
