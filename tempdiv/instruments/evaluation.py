"""A subject's metrics and its verdict: what `tempdiv eval` measures."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

import tempdiv
from tempdiv._common import text
from tempdiv._common.progress import OnProgress
from tempdiv.config import registry, setting
from tempdiv.config.fields import Setting
from tempdiv.instruments.base import Instrument, Report, floats
from tempdiv.instruments.conditions import Condition, Shift
from tempdiv.instruments.subject import Subject

if TYPE_CHECKING:
    from tempdiv.instruments.base import Files
    from tempdiv.instruments.subject import Measurable

_GAP = (
    "Generalisation gap in the loss: {generalisation_gap:.4f}, with "
    "{generalisation_gap_tasks:.4f} from new tasks and "
    "{generalisation_gap_sequences:.4f} from new sequences."
)


def evaluate(
    run: Measurable,
    *,
    eval_batch_size: int | str | None = None,
    seed: int | str | None = None,
    figure: str | os.PathLike | None = None,
    data: Any = None,
    **conditions: Any,
) -> dict[str, Any]:
    """Measure a model's error, its share and its skill, beside the references.

    Args:
        run: A checkpoint, the path of one, or a function that `wrap` has made a subject of.
        eval_batch_size: The sequences in each test. By default, as many as in the run's own.
        seed: Decides the test sequences, and never the training tasks or any frozen sequences. By
            default they are those of the run's own evaluation.
        figure: A .png, .pdf or .svg file, in which to draw the error against the position. Its
            numbers go in a CSV file beside it.
        data: Your own sequences to test on: `(xs, ys)`, the tokens alone, or an .npz file that
            holds those. Each array has an axis of sequences, and then one of examples.
        **conditions: Test conditions, named as the flags of `tempdiv eval` are: `shift`,
            `input_scale`, `input_skew`, `input_rank`, `noise_var`, `concentration`, `length`,
            `switch_at`, `swap_labels`, `query_seen`, and those of plugins. Each takes one number or
            several, and each number is one test.

    Returns:
        The metrics by name, such as `ood_mse`, `ood_ridge_share` and `ood_skill`, and these keys:

        - `by_position` has each metric as a list over the K positions.
        - `shifts` has a report for each `shift`, and `prompts` one for each value of any other
          condition, with its `kind` and `value`. A report has `mse_best`, `mse_mean`, `mse_last`
          and `by_position`, and under `references` the same for each reference and baseline.
        - `data` has such a report for your own sequences.

    Example:
        >>> metrics = tempdiv.evaluate("runs/first", switch_at=4)
        >>> sorted(metrics["prompts"][0]["references"])
        ['bayes', 'dmmse', 'least_squares', 'restarted_ridge', 'ridge']
    """
    settings = {"eval_batch_size": eval_batch_size, "seed": seed, "data": data}
    return tempdiv.measure(run, "eval", out=figure, **settings, **conditions)


class Evaluation(Instrument):
    """Say whether a model memorises or generalises.

    It measures the model's error, and its distances to the reference predictors. Each test
    condition adds the errors of the model and of every reference on other sequences.

    Example: tempdiv eval runs/first --switch-at 8 --figure errors.png
    """

    model_config = ConfigDict(extra="allow")  # The test conditions that were asked for.

    name = "eval"
    always_draws = False
    eval_batch_size: int | None = setting(
        "Sequences of each kind.", None, between=(1, 2**20), shown="the run's"
    )
    by_position: bool = setting("Show each of the K positions, too.", False)
    data: Any = setting(
        "Also test on your own sequences: arrays xs (N, K, D) and ys (N, K), or tokens (N, K).",
        None,
        parse=lambda given: given,  # The problem checks it.
        placeholder="FILE.npz",
    )

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        conditions = registry.TOOLS["condition"]
        return super().settings() | {name: x.as_setting() for name, x in conditions.items()}

    def measure(self, subject: Subject, on_progress: OnProgress) -> Report:
        from tempdiv.instruments import trials

        subject = subject.sized(eval_batch_size=self.eval_batch_size)
        given = dict(self)  # A plugin's condition may have the name `data`, and then takes it.
        asked = [
            (condition(), value)
            for name, condition in registry.TOOLS["condition"].items()
            for value in given.pop(name, None) or ()
        ]
        prepared = [trials.prepare(subject, condition, value) for condition, value in asked]
        own = None if given.get("data") is None else trials.prepare_data(subject, self.data)

        report = _metrics(subject)
        if own:
            report["data"] = trials.errors_in(subject, own)
        for (condition, value), trial in zip(asked, prepared, strict=True):
            errors = trials.errors_in(subject, trial)
            if condition.name == Shift.name:
                report.setdefault("shifts", []).append({"shift": value} | errors)
            else:
                which = {"kind": condition.name, "value": value}
                report.setdefault("prompts", []).append(which | errors)
        return report

    def report(self, subject: Subject, result: Report) -> Report:
        from tempdiv.instruments.verdict import with_verdict

        return with_verdict(subject, result)

    def row(self, subject: Subject, report: Report) -> dict[str, Any]:
        roles = subject.problem.roles
        distances = [f"ood_delta_{name}" for name in roles]
        names = ["score", "id_mse", "ood_mse", *distances, f"ood_{roles.share}", "ood_skill"]
        row = {name: report.get(name) for name in names}
        row |= {title: errors["mse_mean"] for title, errors in _tests(report).items()}
        return row | {"reading": report["reading"]}

    def text(self, subject: Subject, report: Report) -> str:
        from tempdiv.instruments import metric_tables as tables
        from tempdiv.instruments import verdict

        problem = subject.problem
        parts = []
        if self.by_position:
            parts.append(tables.positions_table(report["by_position"], problem.roles))
        own_metrics = subject.experiment.measuring.metrics
        parts.append(tables.metrics_table(report, problem.roles, own_metrics))
        for title, errors in _tests(report).items():
            parts.append(tables.errors_table(title, errors, self.by_position))
        if "generalisation_gap" in report:
            parts.append(_GAP.format_map(report))
        when = "" if subject.outside else f"After {subject.step:,} steps."
        return text.blocks(*parts, f"{when}\n{verdict.explained(report, problem)}".strip())

    def files(self, subject: Subject, result: Report) -> Files:
        """The error against the position: on the run's own prior, and under each condition."""
        import pandas as pd

        from tempdiv.instruments import trials
        from tempdiv.plots.errors import errors_figure

        subject = subject.sized(eval_batch_size=self.eval_batch_size)
        unchanged = trials.errors_in(subject, trials.prepare(subject, Condition(), 0))
        tests = [{"kind": "own_prior", "value": None} | unchanged, *_tests(result).values()]
        curves = [
            pd.DataFrame({"position": range(1, len(own["by_position"]["mse"]) + 1)}).assign(
                kind=test["kind"], value=test["value"], predictor=name, **own["by_position"]
            )
            for test in tests
            for name, own in {"model": test, **test["references"]}.items()
        ]
        first = ["kind", "value", "predictor", "position"]
        table = pd.concat(curves).set_index(first).reset_index()
        picture = errors_figure(table, subject.problem.roles, subject.title)
        return {"picture": picture, "table": table}


def _metrics(subject: Subject) -> Report:
    import numpy as np

    from tempdiv.devices.programs import jit_quickly
    from tempdiv.training.measure import evaluation_sequences, frozen_sequences

    experiment, key, tasks = subject.experiment, subject.key, subject.tasks
    step = np.int32(subject.step)
    model = subject.traceable(functools.partial(evaluation_sequences, experiment, key, tasks, step))
    evaluate = jit_quickly(tempdiv.training.evaluate)
    means, curves = evaluate(experiment, key, model, tasks, step, subject.pool, subject.run_key)
    if subject.outside and experiment.sequences_per_task is not None:
        frozen = frozen_sequences(experiment, subject.run_key, tasks, step)
        means["frozen_loss"] = subject.predict(frozen).loss(frozen.ys).mean()
    if len(tasks):
        means |= tempdiv.analysis.generalisation_gap(means)
    return {"step": subject.step, **floats(means), "by_position": floats(curves)}


def _tests(report: Report) -> dict[str, Mapping[str, Any]]:
    """The errors under each test condition, by a title such as "shift 2"."""
    shifts = [{"kind": "shift", "value": x["shift"]} | x for x in report.get("shifts", [])]
    tests = {f"{x['kind']} {x['value']:g}": x for x in [*shifts, *report.get("prompts", [])]}
    if "data" in report:
        tests["your data"] = {"kind": "data", "value": None} | report["data"]
    return tests
