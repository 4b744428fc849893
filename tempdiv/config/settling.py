"""From a stack of layers to every setting of one run."""

import copy
import math
from typing import Any

from tempdiv.config import phases, registry, rules
from tempdiv.config.neutral import simpler
from tempdiv.config.registry import PARTS, flag
from tempdiv.config.stack import PRESET, YIELDING, Stack
from tempdiv.config.values import blaming
from tempdiv.errors import InputError

# These settings are checked against the whole run, and not against each of its phases.
_OF_THE_WHOLE_RUN = [
    *["phase", "tasks", "extended_from", "keep_checkpoints", "memory_size"],
    *["pmc_period", "pmc_window", "pmc_rollouts", "pmc_length"],
]


def settle(stack: Stack, tasks_shape: tuple[int, ...] | None = None) -> dict[str, Any]:
    """Every setting that applies. `tasks_shape` is that of first tasks given as an array."""
    _adopt_defaults(stack)
    _settle_labels(stack)
    registry.check_names(stack.values)
    _settle_names(stack)
    if (path := stack.values.get("tasks")) is not None:
        from tempdiv._common.arrays import read_tasks  # NumPy would slow --help.

        tasks_shape = read_tasks(path).shape
    if tasks_shape is not None:
        _settle_tasks(stack, tasks_shape[0], tasks_shape[-1])
    _check_required(stack)
    _settle_phases(stack)
    rules.settle_length(stack)
    rules.settle_data(stack)
    _settle_parts(stack)
    rules.settle_measuring(stack)
    for name, setting in registry.of_run(stack.values).items():
        stack.values.setdefault(name, setting.default)
    return stack.values


def _adopt_defaults(stack: Stack) -> None:
    """A part's `defaults` replace what the preset chose for another part, and nothing later."""
    for chooser in PARTS:
        is_new = stack.values[chooser] != stack.preset[chooser]
        for part in registry.names(stack.values[chooser]):
            spec = PARTS[chooser][part]
            for name, value in spec.defaults.items():
                if spec.is_shipped() and stack.is_plugins(name):
                    continue
                is_from_preset = stack.layer_of.get(name, 0) <= PRESET
                if name not in stack.values or (is_new and is_from_preset):
                    layer = stack.layer_of.get(chooser, 0) if name in PARTS else YIELDING
                    stack.set(name, registry.parse(name, value), layer)


def _settle_labels(stack: Stack) -> None:
    """A prior or head of the wrong kind for the problem gives way to the first that fits."""
    for chooser in ("prior", "head_type"):
        is_discrete = stack.needs_discrete(chooser)
        if stack.values[chooser] and stack.spec(chooser).discrete != is_discrete:
            specs = PARTS[chooser].values()
            fit = [spec.name for spec in specs if spec.discrete == is_discrete]
            if chooser in stack.layer_of:
                stack.drop(chooser, "process", f"use {flag(chooser)} {' or '.join(fit)}")
            stack.set(chooser, fit[0], stack.layer_of.get("process", 0))


def _settle_names(stack: Stack) -> None:
    """Read each word that several settings have, now that the run's parts say which it is."""
    for word in [word for word in stack.values if len(registry.meanings(word)) > 1]:
        setting = registry.meaning(word, stack.values)
        if setting is None:
            continue
        value, layer = stack.values.pop(word), stack.layer_of.pop(word, 0)
        meant = registry.meaning(word, stack.preset) if layer == PRESET else None
        if meant not in (None, setting):  # The preset's value was for another part.
            if meant in registry.candidates(stack.values) and value != meant.default:
                raise registry.clash(meant, setting)
        elif layer >= stack.layer_of.get(setting.name, YIELDING):
            with blaming(flag(word), value):
                stack.set(setting.name, setting.parse(value), layer)


def _settle_tasks(stack: Stack, rows: int, columns: int) -> None:
    """Given tasks decide their own number and, in a problem such as regression, D."""
    source = stack.values.get("tasks", "`tasks`")
    layer = stack.layer_of.get("tasks", stack.depth)
    sizes = {stack.spec("nonstat").start_size: rows, stack.spec("process").task_size: columns}
    for name, size in sizes.items():
        if not name:
            continue
        try:
            registry.of_run(stack.values)[name].parse(size)
        except ValueError as error:
            raise InputError(f"{source}: {name} is {size}: {error}.") from None
        if stack.layer_of.get(name, 0) >= layer and stack.values[name] != size:
            raise InputError(
                f"{flag(name)} is {stack.values[name]}, but {source} holds {rows} tasks of "
                f"{columns} numbers: leave it out."
            )
        stack.set(name, size, layer)


def _check_required(stack: Stack) -> None:
    """Refuse to go on without a general setting that has no default."""
    for name, setting in registry.settings().items():
        is_summed = name == "num_steps" and stack.values.get("phase")
        if setting.chooser or is_summed:
            continue
        if setting.field.is_required() and name not in stack.values:
            raise InputError(f"{flag(name)} is missing: give it, or start from a preset.")


def _settle_phases(stack: Stack) -> None:
    """The phases decide the run's length, and any setting that every one of them gives."""
    if not stack.values.get("phase"):
        return

    drifts: list[bool] = []

    def under(own: dict[str, Any]) -> dict[str, Any]:
        """The run's settings with a phase's `own` as one more layer."""
        of_phase = copy.deepcopy(stack)
        for name in _OF_THE_WHOLE_RUN:
            of_phase.values.pop(name, None)
        if "moving_tasks" in of_phase.layer_of:
            of_phase.layer_of["moving_tasks"] = YIELDING
        of_phase.push(own)
        of_phase.layer_of["sequences_per_task"] = of_phase.depth  # So that no phase may drop it.
        settled = settle(of_phase)
        drifts.append(settled["nonstat"] != "none")
        return settled

    completed = phases.completed(stack.values, under)
    stack.values["phase"] = completed
    decided = phases.decided_by(completed, stack.values)
    if stack.values.get("moving_tasks") is not None and not any(drifts):
        raise InputError("--moving-tasks does not apply, as no phase drifts: leave it out.")
    for name, value in decided.items():
        if stack.values.get(name) != value:
            if name in stack.layer_of and stack.layer_of[name] >= stack.layer_of["phase"]:
                raise InputError(
                    f"{flag(name)} is {stack.values[name]}, but the phases decide it: "
                    "leave it out, and change it there."
                )
            stack.set(name, value, stack.layer_of["phase"])
    rules.check_phase_lengths(stack.values)
    if stack.values.get("tasks") and "task_diversity" in completed[0]:
        raise InputError("--tasks gives the first phase its M: leave that out of the phase.")


def _settle_parts(stack: Stack) -> None:
    own = registry.of_run(stack.values)
    for word in [word for word in stack.values if word not in own]:
        setting = registry.meanings(word)[-1]
        chooser = str(setting.chooser)
        users = (x for x in PARTS[chooser].values() if setting.name in x.uses())
        stack.drop(word, chooser, f"use {flag(chooser)} {' or '.join(x.name for x in users)}")
    for spec in registry.loaded(stack.values):
        for name in [x for x in spec.uses() if x in own and x not in stack.values]:
            if own[name].field.is_required():
                raise InputError(f"The {spec.kind} {spec.name} needs {flag(name)}.")
            stack.values[name] = own[name].default
    # JSON cannot hold ∞, so a part at such a neutral value gives way to the one that it equals.
    stack.values |= simpler(stack.values, only=math.inf)
