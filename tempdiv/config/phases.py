"""A run's phases. Each is the run's own settings, with a few changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tempdiv.config import registry
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.values import MOST_STEPS, Table, frozen
from tempdiv.errors import InputError

_OWN = ["num_steps", "task_diversity", "num_examples", "learning_rate", "moving_tasks"]


def completed(run: Layer, settle: Callable[[Layer], Layer]) -> tuple[Table, ...]:
    """The phases, checked. One that changes anything of the drift then holds all of its drift.

    `settle` gives the run's settings under one more layer.
    """
    drift = registry.of_drift(run)
    phases = []
    for number, table in enumerate(run["phase"], 1):
        own = parse_layer(table, f"phase {number}")
        for name in own.keys() - {*_OWN, *drift}:
            raise InputError(
                f"phase {number}: {name} cannot change during a run. A phase has num_steps, and "
                "its own drift, M, K, moving_tasks or learning_rate."
            )
        if "num_steps" not in own:
            raise InputError(f"phase {number} has no num_steps: give each phase its length.")
        try:
            settled = settle(own)
        except InputError as error:
            raise InputError(f"phase {number}: {error}") from None
        if own.keys() & drift or own.get("task_diversity") == "inf":
            own |= {name: settled[name] for name in _drift(settled) if settled[name] is not None}
        phases.append(own)
    if sum(phase["num_steps"] for phase in phases) > MOST_STEPS:
        raise InputError(f"The phases have over {MOST_STEPS:,} steps in all: shorten them.")
    return frozen(phases)


def decided_by(completed: Sequence[Mapping[str, Any]], run: Layer) -> dict[str, Any]:
    """The values that these phases give the run's own settings."""
    in_every_phase = set.intersection(*map(set, completed))
    shared = in_every_phase - set(registry.of_parts("nonstat", run))
    decided = {name: completed[-1][name] for name in shared}
    decided["num_steps"] = sum(phase["num_steps"] for phase in completed)
    first_length = run.get("extended_from", [None])[0]
    if first_length == decided["num_steps"]:
        del decided["num_steps"]
    if decided.get("task_diversity") == "inf":  # The run's drift is for the other phases.
        sizes = (phase["task_diversity"] for phase in reversed(completed))
        decided["task_diversity"] = next((size for size in sizes if size != "inf"), "inf")
    if "num_examples" in decided:  # The run's K is the most that its model can read.
        decided["num_examples"] = max(phase["num_examples"] for phase in completed)
    if "nonstat" in decided:
        decided["nonstat"] = "none"
    return decided


def stage(settings: Mapping[str, Any], phase: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in force during a phase.

    Their `num_steps` is what R is spread over: the phase if the drift is its own, or else the run.
    """
    if "nonstat" in phase:
        return {**settings, **dict.fromkeys(_drift(settings)), **phase}
    return {**settings, **phase, "num_steps": settings["num_steps"]}


def _drift(run: Mapping[str, Any]) -> list[str]:
    """The settings of this run's own schedule."""
    own = registry.of_run(run).values()
    return ["nonstat", *(setting.name for setting in own if setting.chooser == "nonstat")]


def in_words(phases: tuple[Table, ...]) -> str:
    """For a table's cell or a legend: "500 steps, R = 10; 500 steps"."""
    known = registry.settings()

    def word(name: str, value: Any) -> str:
        if name == "nonstat":
            return "stationary" if value == "none" else value
        alias = known[name].traits.alias if name in known else None
        return f"{alias or name} = {value}"

    def describe(phase: Table) -> str:
        changes = [word(name, value) for name, value in phase.items() if name != "num_steps"]
        return ", ".join([f"{phase['num_steps']} steps", *changes])

    return "; ".join(describe(phase) for phase in phases)
