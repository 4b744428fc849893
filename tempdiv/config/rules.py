"""How layers of settings combine, and which settings apply with which parts."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

from tempdiv.config import phases, registry
from tempdiv.config.general import MOST_MEMORY_TASKS
from tempdiv.config.registry import PARTS, flag
from tempdiv.errors import InputError

# These settings are checked against the whole run, and not against each of its phases.
_OF_THE_WHOLE_RUN = [
    *["phase", "tasks", "extended_from", "keep_checkpoints", "memory_size"],
    *["pmc_period", "pmc_window", "pmc_rollouts", "pmc_length"],
]


class Stack:
    """The settings so far, and the layer that each came from. The first layer is the preset.

    A setting that the chosen parts would ignore is dropped if a later layer chose them, and is an
    error otherwise.
    """

    def __init__(self):
        self.values: dict[str, Any] = {x: registry.settings()[x].default for x in PARTS}
        self.layers: dict[str, int] = {}
        self.depth = 0
        self.preset: dict[str, Any] = {}

    def push(self, settings: Mapping[str, Any]) -> None:
        given = dict(settings)
        drift = [name for name in registry.of_parts("nonstat") if name in given]
        if drift and "nonstat" not in given:
            given["nonstat"] = self._schedule_with(drift)
        self.depth += 1
        self.values |= given
        self.layers |= dict.fromkeys(given, self.depth)
        if self.depth == 1:
            self.preset = dict(self.values)

    def settle(self, tasks_shape: tuple[int, ...] | None = None) -> dict[str, Any]:
        """Every setting that applies. `tasks_shape` is that of first tasks given as an array."""
        self._adopt_defaults()
        self._settle_labels()
        if (path := self.values.get("tasks")) is not None:
            from tempdiv.arrays import read_tasks  # NumPy would slow --help.

            tasks_shape = read_tasks(path).shape
        if tasks_shape is not None:
            self._settle_tasks(tasks_shape[0], tasks_shape[-1])
        for name, x in registry.settings().items():
            is_summed = name == "num_steps" and self.values.get("phase")
            if not (x.chooser or is_summed) and x.field.is_required() and name not in self.values:
                raise InputError(f"{flag(name)} is missing: give it, or start from a preset.")
        self._settle_phases()
        self._settle_length()
        self._settle_data()
        self._settle_parts()
        self._settle_measuring()
        general = {name: x.default for name, x in registry.settings().items() if not x.chooser}
        return general | self.values

    def _spec(self, chooser: str) -> Any:
        return PARTS[chooser][self.values[chooser]]

    def _chosen(self) -> list[Any]:
        return [PARTS[x][name] for x in PARTS for name in registry.names(self.values[x])]

    def _schedule_with(self, settings: list[str]) -> str:
        """The present schedule if it has these settings, or else the first that does."""
        specs = [self._spec("nonstat"), *PARTS["nonstat"].values()]
        return max(specs, key=lambda x: [name in registry.uses(x) for name in settings]).name

    def _adopt_defaults(self) -> None:
        """A part's `defaults` replace what the preset chose for another part, and nothing later."""
        for chooser in PARTS:
            is_new = self.values[chooser] != self.preset[chooser]
            for part in registry.names(self.values[chooser]):
                for name, value in PARTS[chooser][part].defaults.items():
                    if name not in self.values or (is_new and self.layers.get(name, 0) <= 1):
                        self.values[name] = registry.parse(name, value)
                        self.layers[name] = self.layers.get(chooser, 0) if name in PARTS else -1

    def _settle_labels(self) -> None:
        """A prior or head for the other kind of label gives way to the first that fits."""
        is_discrete = self._spec("process").discrete
        for chooser in ("prior", "head_type"):
            if self.values[chooser] and self._spec(chooser).discrete != is_discrete:
                fit = [x.name for x in PARTS[chooser].values() if x.discrete == is_discrete]
                if chooser in self.layers:
                    self._drop(chooser, "process", f"use {flag(chooser)} {' or '.join(fit)}")
                self.values[chooser], self.layers[chooser] = fit[0], self.layers.get("process", 0)

    def _settle_tasks(self, rows: int, columns: int) -> None:
        """Given tasks decide their own number and, in a problem such as regression, D."""
        source, layer = self.values.get("tasks", "`tasks`"), self.layers.get("tasks", self.depth)
        sizes = {self._spec("nonstat").start_size: rows, self._spec("process").task_size: columns}
        for name, size in ((name, x) for name, x in sizes.items() if name):
            try:
                registry.parse(name, size)
            except ValueError as error:
                raise InputError(f"{source}: {name} is {size}: {error}.") from None
            if self.layers.get(name, 0) >= layer and self.values[name] != size:
                raise InputError(
                    f"{flag(name)} is {self.values[name]}, but {source} holds {rows} tasks of "
                    f"{columns} numbers: leave it out."
                )
            self.values[name], self.layers[name] = size, layer

    def _settle_phases(self) -> None:
        """The phases decide the run's length, and any setting that every one of them gives."""
        if not self.values.get("phase"):
            return

        drifts: list[bool] = []

        def under(own: dict[str, Any]) -> dict[str, Any]:
            stack = copy.deepcopy(self)
            for name in _OF_THE_WHOLE_RUN:
                stack.values.pop(name, None)
            stack.layers |= dict.fromkeys(stack.layers.keys() & {"moving_tasks"}, -1)
            stack.push(own)
            stack.layers["sequences_per_task"] = stack.depth  # So that no phase may drop it.
            drifts.append((settled := stack.settle())["nonstat"] != "none")
            return settled

        found = self.values["phase"] = phases.completed(self.values["phase"], under)
        shared = set.intersection(*map(set, found)) - set(registry.of_parts("nonstat"))
        decided = {name: found[-1][name] for name in shared} | {
            "num_steps": sum(x["num_steps"] for x in found)
        }
        if self.values.get("extended_from", [None])[0] == decided["num_steps"]:
            del decided["num_steps"]
        if decided.get("task_diversity") == "inf":  # The run's drift is for the other phases.
            sizes = (x["task_diversity"] for x in reversed(found))
            decided["task_diversity"] = next((x for x in sizes if x != "inf"), "inf")
        if self.values.get("moving_tasks") is not None and not any(drifts):
            raise InputError("--moving-tasks does not apply, as no phase drifts: leave it out.")
        if "nonstat" in decided:
            decided["nonstat"] = "none"
        for name, value in decided.items():
            if self.values.get(name) != value:
                if name in self.layers and self.layers[name] >= self.layers["phase"]:
                    raise InputError(
                        f"{flag(name)} is {self.values[name]}, but the phases decide it: "
                        "leave it out, and change it there."
                    )
                self.values[name], self.layers[name] = value, self.layers["phase"]
        if self.values.get("tasks") and "task_diversity" in found[0]:
            raise InputError("--tasks gives the first phase its M: leave that out of the phase.")

    def _settle_length(self) -> None:
        values = self.values
        if values.get("extended_from") and self.layers["num_steps"] > self.layers["extended_from"]:
            del values["extended_from"]
        if max(values.get("extended_from") or [0]) >= values["num_steps"]:
            self._drop("extended_from", "num_steps", "give a longer run")
        kind, _, steps = (values.get("keep_checkpoints") or "").partition(":")
        if kind == "at" and int(steps.rpartition(",")[2]) > values["num_steps"]:
            self._drop("keep_checkpoints", "num_steps", "give steps within the run")

    def _settle_data(self) -> None:
        values = self.values
        if values.get("init_from") and values.get("init_scale"):
            self._drop("init_scale", "init_from", "start from new weights")
        values["reweight"] = values.get("reweight") or None
        if values["task_diversity"] == "inf":
            if values["nonstat"] != "none":
                remedy = "give a finite M, since only a set can drift"
                self._drop("nonstat", "task_diversity", remedy)
                values["nonstat"], self.layers["nonstat"] = "none", self.layers["task_diversity"]
            self._drop("sequences_per_task", "task_diversity", "give a finite M")
        if values["nonstat"] != "none":
            self._drop("sequences_per_task", "nonstat", "keep the tasks still with --nonstat none")
        elif not values.get("phase"):
            self._drop("moving_tasks", "nonstat", "give a drift, such as --R 100")
        if not values.get("phase") and values.get("moving_tasks", 0) > float(
            values["task_diversity"]
        ):
            raise InputError(
                f"--moving-tasks is {values['moving_tasks']}, of a set of "
                f"{values['task_diversity']}: give at most --task-diversity (--M)."
            )

    def _settle_parts(self) -> None:
        used = {name: spec for spec in self._chosen() for name in registry.uses(spec)}
        for name, x in registry.settings().items():
            if x.chooser and name not in used and name in self.values:
                parts = [spec.name for spec in registry.users(name) if spec.chooser == x.chooser]
                self._drop(name, x.chooser, f"use {flag(x.chooser)} {' or '.join(parts)}")
            elif name in used and name not in self.values:
                if x.field.is_required():
                    raise InputError(f"The {used[name].kind} {used[name].name} needs {flag(name)}.")
                self.values[name] = x.default
        # JSON cannot hold ∞, so a part at such a neutral value gives way to the one that it equals.
        self.values |= simpler(self.values, only=math.inf)

    def _settle_measuring(self) -> None:
        values = self.values
        for name in filter(values.get, ["pmc_period", "pmc_window"]):
            self._needs(name, "head_type", lambda spec: spec.samples)
            self._needs(name, "process", lambda spec: spec.offers("estimate_task"))
        if values.get("pmc_window") and values["pmc_window"][0] > values["num_steps"]:
            self._drop("pmc_window", "num_steps", "start it before the run ends")
        if values.get("pmc_period") or values.get("pmc_window"):
            length, dim = values["num_examples"], values.get("task_dim") or 0
            check_length("--pmc-length", values.setdefault("pmc_length", length), dim, length)
        else:
            values["pmc_period"] = 0
            causes = ["pmc_period", "head_type", "process"]
            self.layers["pmc_period"] = max(self.layers.get(x, 0) for x in causes)
            for name in ["pmc_rollouts", "pmc_length"]:
                self._drop(name, "pmc_period", "give a --pmc-period or a --pmc-window")
            values["pmc_rollouts"] = None

        if values.get("delta_tail_start", 0) >= values["num_examples"]:
            self._drop("delta_tail_start", "num_examples", "give a position below K")
        if values.get("memory_size"):
            self._needs("memory_size", "process", lambda spec: spec.offers("memoriser"))
        last_phase = (values.get("phase") or [{}])[-1]
        final_size = last_phase.get("task_diversity", values["task_diversity"])
        if values.get("memory_size") and float(final_size) > MOST_MEMORY_TASKS:
            if "task_diversity" in last_phase:
                raise InputError(
                    f"--memory-size does not apply, as the last phase has M = {final_size}: "
                    f"leave it out, or end with an M up to {MOST_MEMORY_TASKS:,}."
                )
            self._drop("memory_size", "task_diversity", f"give an M up to {MOST_MEMORY_TASKS:,}")
        if values.get("train") is False:
            self.layers["train"] = self.depth  # Training instead would be no small change.
            self._needs("train", "process", lambda spec: spec.offers("posteriors"))

    def _needs(self, name: str, chooser: str, works: Callable[[Any], bool]) -> None:
        if not works(self._spec(chooser)):
            parts = [x.name for x in PARTS[chooser].values() if works(x)]
            if chooser == "head_type":  # Of those for these labels, the most flexible first.
                discrete = self._spec("process").discrete
                parts = [x for x in reversed(parts) if PARTS[chooser][x].discrete == discrete]
            self._drop(name, chooser, f"use {flag(chooser)} {' or '.join(parts)}")

    def _drop(self, name: str, chooser: str, remedy: str) -> None:
        if name not in self.values:
            return
        value = self.values.pop(name)
        if self.layers[name] >= self.layers.get(chooser, 0):
            shown = ":".join(map(str, value)) if isinstance(value, tuple) else value
            chosen = self.values[chooser]
            chosen = ",".join(chosen or ["none"]) if chooser == "metrics" else chosen
            raise InputError(
                f"{flag(name)} {shown} does not apply with {flag(chooser)} {chosen}: "
                f"leave it out, or {remedy}."
            )


def simpler(values: Mapping[str, Any], only: float | None = None) -> dict[str, Any]:
    """The changes that put the default part for each one at its neutral value, such as γ = 0.

    With `only`, just the parts whose neutral value is that number are changed.
    """
    known, changes = registry.settings(), {}
    for name, setting in known.items():
        neutral, chooser = setting.traits.neutral, setting.chooser
        is_neutral = neutral is not None and values.get(name) == neutral
        is_asked_for = only is None or neutral == only
        if not (chooser and is_neutral and is_asked_for):
            continue
        present, usual = PARTS[chooser][values[chooser]], PARTS[chooser][known[chooser].default]
        changes[chooser] = usual.name
        changes |= {x: known[x].default for x in registry.uses(usual) if values.get(x) is None}
        changes |= {x: None for x in present.model_fields if x not in usual.uses()}
    if changes.get("nonstat") and not values.get("phase"):
        changes["moving_tasks"] = None
    return changes


def check_length(
    label: str, length: int, dim: int, num_examples: int, prompt_length: int = 0
) -> None:
    """Refuse a rollout from which no task can be estimated, or that the model cannot read."""
    low, high = dim + 2, num_examples - prompt_length
    room = f"K less the prompt's {prompt_length} examples" if prompt_length else "K"
    need, why = (f"D + 2 = {low}", " (D + 2)") if dim else (low, "")
    if high < low:
        remedy = "Shorten the prompt." if prompt_length else "Train with a larger --num-examples."
        raise InputError(f"A rollout needs {need} examples, and {room} is {high}. {remedy}")
    if not low <= length <= high:
        raise InputError(f"{label} is {length}: give a length from {low}{why} to {high} ({room}).")
