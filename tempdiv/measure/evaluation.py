"""A checkpoint's metrics: what `tempdiv eval` measures."""

from collections.abc import Iterable
from typing import Any

from tempdiv import analysis, devices, training
from tempdiv.config.precedence import parse_layer
from tempdiv.config.registry import flag
from tempdiv.config.values import blaming, numbers, whole
from tempdiv.measure.probes import probe
from tempdiv.problems import Problem
from tempdiv.runs.reports import error_report, floats, shift_reports
from tempdiv.store.checkpoint import Checkpoint

Values = Iterable[float] | float | str | None
"""One number, several, or text such as "0,1,2"."""


def evaluate(
    run: Checkpoint,
    *,
    eval_batch_size: int | str | None = None,
    seed: int | str | None = None,
    shift: Values = None,
    input_scale: Values = None,
    input_skew: Values = None,
    input_rank: Values = None,
    noise_var: Values = None,
    concentration: Values = None,
) -> dict[str, Any]:
    """A checkpoint's metrics, and under `by_position` the same for each of the K positions.

    By default the sequences are those of the run's own evaluation at that step. A run on a task
    set also has its generalisation gap. With `shift`, such as [0, 2, 4], `shifts` has the errors
    at each. With the four of `processes.Distorted`, or on tokens another `concentration`, `prompts`
    has the errors at each value.
    """
    changes = parse_layer({"eval_batch_size": eval_batch_size})
    shifts = parse_layer({"shift": shift}).get("shift")
    distortions = _distortions(
        run,
        input_scale=input_scale,
        input_skew=input_skew,
        input_rank=input_rank,
        noise_var=noise_var,
        concentration=concentration,
    )
    arguments = probe(run, seed, **changes)
    means, curves = devices.lightly(training.evaluate)(*arguments, run.state.pool)
    if len(run.state.tasks):
        means |= analysis.generalisation_gap(means)
    report = {"step": run.step, **floats(means), "by_position": floats(curves)}
    if shifts:
        report["shifts"] = shift_reports(*arguments[:2], run, shifts)
    if distortions:
        report["prompts"] = [
            {"kind": name, "value": x}
            | error_report(training.under_distortion(*arguments[:4], other.process, other.prior))
            for name, x, other in distortions
        ]
    return report


def _distortions(run: Checkpoint, **asked: Values) -> list[tuple[str, float, Problem]]:
    """A problem for each value of each distortion."""
    found = []
    for name, values in ((name, x) for name, x in asked.items() if x is not None):
        run.experiment.posed.require_test(name)
        high = {"input_rank": run.experiment.process.dim, "input_skew": 10}.get(name, 1000)
        low = {"input_rank": 1, "concentration": 0.01}.get(name, 0)
        kind = "whole numbers" if name == "input_rank" else "numbers"
        with blaming(flag(name), values):
            parsed = numbers(values, low, high, f"{kind} from {low} to {high:,}")
            if name == "input_rank":
                parsed = [whole(x, low, high) for x in parsed]
        found += [(name, x, run.experiment.posed.distorted(**{name: x})) for x in parsed]
    return found
