"""An evaluation's metrics as tables of text."""

from collections.abc import Iterable, Mapping
from typing import Any

from tempdiv._common import text
from tempdiv.problems import Roles
from tempdiv.problems.base import label

Metrics = Mapping[str, Any]


def metrics_table(metrics: Metrics, roles: Roles, own: Iterable[str]) -> str:
    """The metrics on training tasks and on new ones. `own` are the names of a user's metrics."""
    rows = [
        (words, metrics[f"id_{name}"], metrics[f"ood_{name}"])
        for name, words in _labels(metrics, roles).items()
        if f"id_{name}" in metrics
    ]
    lines = [f"{name}: {text.cell(metrics[name])}" for name in stored_names(own, metrics)]
    return "\n".join([text.table(["", "training tasks (id)", "new tasks (ood)"], rows), *lines])


def stored_names(own: Iterable[str], metrics: Metrics) -> list[str]:
    """Those under which a user's `own` metrics are among `metrics`."""
    names = [f"metric_{name}" if f"metric_{name}" in metrics else name for name in own]
    return [name for name in names if name in metrics]


def positions_table(curves: Mapping[str, list[float]], roles: Roles) -> str:
    """Any accuracy, the error and each Δ, with a row for each position."""
    kinds = [
        "accuracy",
        "mse",
        f"delta_{roles.memorising}",
        "delta_pool",
        f"delta_{roles.generalising}",
    ]
    names = [f"{side}_{kind}" for side in ("id", "ood") for kind in kinds]
    return _by_position("k", {name: curves[name] for name in names if name in curves})


def errors_table(title: str, report: Metrics, by_position: bool) -> str:
    """The errors of the model and of each reference under one test condition."""
    summaries = ["mse_best", "mse_mean", "mse_last", "raw_mse_mean", "loss_mean"]
    summaries += ["accuracy_mean", "accuracy_last"]
    names = [name for name in summaries if name in report]
    errors = {"model": report, **report["references"]}
    rows = [(predictor, *map(own.get, names)) for predictor, own in errors.items()]
    table = text.table([title, *names], rows)
    if not by_position:
        return table
    curves = {predictor: own["by_position"]["mse"] for predictor, own in errors.items()}
    return text.blocks(_by_position(f"{title}, mse at k", curves), table)


def _by_position(corner: str, curves: Mapping[str, list[float]]) -> str:
    rows = zip(*curves.values(), strict=True)
    return text.table([corner, *curves], [(k, *row) for k, row in enumerate(rows, 1)])


def _labels(metrics: Metrics, roles: Roles) -> dict[str, str]:
    """The words for each metric that an evaluation may have, in the table's order."""
    memory, general = map(label, roles)
    main = {roles.memorising: memory, "pool": f"the pool's {memory}", roles.generalising: general}
    measured = [name.removeprefix("id_mse_") for name in metrics if name.startswith("id_mse_")]
    every = main | {name: label(name) for name in measured if name not in main}
    mixed = {name: words for name, words in every.items() if f"id_weight_{name}" in metrics}
    main |= mixed

    labels = {}
    if any(f"id_loss_{name}" in metrics for name in measured):
        labels["loss"] = "cross-entropy"
    labels |= {f"loss_{name}": f"  of {words}" for name, words in every.items()}
    labels |= {f"kl_{name}": f"KL from {words}" for name, words in every.items()}
    labels["accuracy"] = "accuracy"
    labels |= {f"accuracy_{name}": f"  of {words}" for name, words in every.items()}
    labels["mse"] = "mean squared error"
    labels |= {f"mse_{name}": f"  of {words}" for name, words in every.items()}
    labels |= {f"delta_{name}": f"Δ to {words}" for name, words in main.items()}
    labels |= {f"delta_tail_{name}": f"Δ to {words}, in the tail" for name, words in main.items()}
    labels["gap"] = f"Δ from {memory} to {general}"
    labels["off_line"] = "Δ off the line between them"
    labels[roles.share] = f"{general} share (0 {memory}, 1 {general})"
    labels["skill"] = f"skill (0 ignores the context, 1 {general})"
    for number, (name, words) in enumerate(mixed.items()):
        labels[f"weight_{name}"] = f"  {words}" if number else f"best mixture: {words}"
    labels["residual"] = "  Δ that it leaves"
    return labels
