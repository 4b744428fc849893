"""How layers of settings combine, and which settings apply with which parts."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tempdiv.config import phases, registry
from tempdiv.config.general import MOST_MEMORY_TASKS
from tempdiv.config.neutral import simpler
from tempdiv.config.registry import PARTS, flag
from tempdiv.config.values import blaming, check_rollout_length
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

    def __init__(self, layers: Sequence[Mapping[str, Any]]):
        self.values: dict[str, Any] = {
            chooser: registry.settings()[chooser].default for chooser in PARTS
        }
        self.layers: dict[str, int] = {}
        self.depth = 0
        self.preset: dict[str, Any] = {}
        self.last_chosen = {name: x[name] for x in layers for name in PARTS if name in x}
        for layer in layers:
            self.push(layer)

    def push(self, settings: Mapping[str, Any]) -> None:
        given = dict(settings)
        drift = list(filter(self._is_drift, given))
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
        registry.check_names(self.values)
        self._settle_names()
        if (path := self.values.get("tasks")) is not None:
            from tempdiv._common.arrays import read_tasks  # NumPy would slow --help.

            tasks_shape = read_tasks(path).shape
        if tasks_shape is not None:
            self._settle_tasks(tasks_shape[0], tasks_shape[-1])
        self._check_required()
        self._settle_phases()
        self._settle_length()
        self._settle_data()
        self._settle_parts()
        self._settle_measuring()
        for name, setting in registry.of_run(self.values).items():
            self.values.setdefault(name, setting.default)
        return self.values

    def _spec(self, chooser: str) -> Any:
        return PARTS[chooser][self.values[chooser]]

    def _check_required(self) -> None:
        """Refuse to go on without a general setting that has no default."""
        for name, setting in registry.settings().items():
            is_summed = name == "num_steps" and self.values.get("phase")
            if setting.chooser or is_summed:
                continue
            if setting.field.is_required() and name not in self.values:
                raise InputError(f"{flag(name)} is missing: give it, or start from a preset.")

    def _is_drift(self, word: str) -> bool:
        """Whether a schedule has a setting of this name, and no other part of the run keeps it."""
        of_schedules = [x for x in registry.meanings(word) if x.chooser == "nonstat"]
        if not of_schedules:
            return False
        of_run = registry.candidates(self.values | self.last_chosen)
        others = [x for x in of_run if word in x.words and x.chooser != "nonstat"]
        is_in_preset = self.depth == 0
        if is_in_preset or of_schedules[-1].is_shipped:
            return not others
        return all(setting.gives_way for setting in others)

    def _schedule_with(self, words: list[str]) -> str:
        """The present schedule if it has these settings, or else one that declares them."""
        schedules = PARTS["nonstat"].values()
        latest = registry.meanings(words[0])[-1]
        specs = [self._spec("nonstat"), *(x for x in schedules if latest in x.declares())]

        def has(spec: Any) -> list[bool]:
            return [registry.meaning(word, {"nonstat": spec.name}) is not None for word in words]

        return max([*specs, *schedules], key=has).name

    def _adopt_defaults(self) -> None:
        """A part's `defaults` replace what the preset chose for another part, and nothing later."""
        for chooser in PARTS:
            is_new = self.values[chooser] != self.preset[chooser]
            for part in registry.names(self.values[chooser]):
                spec = PARTS[chooser][part]
                for name, value in spec.defaults.items():
                    if spec.is_shipped() and self._is_plugins(name):
                        continue
                    is_from_preset = self.layers.get(name, 0) <= 1
                    if name not in self.values or (is_new and is_from_preset):
                        self.values[name] = registry.parse(name, value)
                        self.layers[name] = self.layers.get(chooser, 0) if name in PARTS else -1

    def _settle_labels(self) -> None:
        """A prior or head of the wrong kind for the problem gives way to the first that fits."""
        for chooser in ("prior", "head_type"):
            is_discrete = self._needs_discrete(chooser)
            if self.values[chooser] and self._spec(chooser).discrete != is_discrete:
                specs = PARTS[chooser].values()
                fit = [spec.name for spec in specs if spec.discrete == is_discrete]
                if chooser in self.layers:
                    self._drop(chooser, "process", f"use {flag(chooser)} {' or '.join(fit)}")
                self._set(chooser, fit[0], self.layers.get("process", 0))

    def _needs_discrete(self, chooser: str) -> bool:
        """Tasks that are probabilities need such a prior, and tokens or classes such a head."""
        problem = self._spec("process")
        return problem.discrete or (chooser == "head_type" and problem.classifies)

    def _settle_names(self) -> None:
        """Read each word that several settings have, now that the run's parts say which it is."""
        for word in [word for word in self.values if len(registry.meanings(word)) > 1]:
            setting = registry.meaning(word, self.values)
            if setting is None:
                continue
            value, layer = self.values.pop(word), self.layers.pop(word, 0)
            meant = registry.meaning(word, self.preset) if layer == 1 else None
            if meant not in (None, setting):  # The preset's value was for another part.
                if meant in registry.candidates(self.values) and value != meant.default:
                    raise registry.clash(meant, setting)
            elif layer >= self.layers.get(setting.name, -1):
                with blaming(flag(word), value):
                    self._set(setting.name, setting.parse(value), layer)

    def _settle_tasks(self, rows: int, columns: int) -> None:
        """Given tasks decide their own number and, in a problem such as regression, D."""
        source = self.values.get("tasks", "`tasks`")
        layer = self.layers.get("tasks", self.depth)
        sizes = {self._spec("nonstat").start_size: rows, self._spec("process").task_size: columns}
        for name, size in sizes.items():
            if not name:
                continue
            try:
                registry.of_run(self.values)[name].parse(size)
            except ValueError as error:
                raise InputError(f"{source}: {name} is {size}: {error}.") from None
            if self.layers.get(name, 0) >= layer and self.values[name] != size:
                raise InputError(
                    f"{flag(name)} is {self.values[name]}, but {source} holds {rows} tasks of "
                    f"{columns} numbers: leave it out."
                )
            self._set(name, size, layer)

    def _settle_phases(self) -> None:
        """The phases decide the run's length, and any setting that every one of them gives."""
        if not self.values.get("phase"):
            return

        drifts: list[bool] = []

        def under(own: dict[str, Any]) -> dict[str, Any]:
            stack = copy.deepcopy(self)
            for name in _OF_THE_WHOLE_RUN:
                stack.values.pop(name, None)
            if "moving_tasks" in stack.layers:
                stack.layers["moving_tasks"] = -1
            stack.push(own)
            stack.layers["sequences_per_task"] = stack.depth  # So that no phase may drop it.
            settled = stack.settle()
            drifts.append(settled["nonstat"] != "none")
            return settled

        completed = phases.completed(self.values, under)
        self.values["phase"] = completed
        decided = self._decided_by(completed)
        if self.values.get("moving_tasks") is not None and not any(drifts):
            raise InputError("--moving-tasks does not apply, as no phase drifts: leave it out.")
        for name, value in decided.items():
            if self.values.get(name) != value:
                if name in self.layers and self.layers[name] >= self.layers["phase"]:
                    raise InputError(
                        f"{flag(name)} is {self.values[name]}, but the phases decide it: "
                        "leave it out, and change it there."
                    )
                self._set(name, value, self.layers["phase"])
        if self.values.get("tasks") and "task_diversity" in completed[0]:
            raise InputError("--tasks gives the first phase its M: leave that out of the phase.")

    def _decided_by(self, completed: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The values that these phases give the run's own settings."""
        in_every_phase = set.intersection(*map(set, completed))
        shared = in_every_phase - set(registry.of_parts("nonstat", self.values))
        decided = {name: completed[-1][name] for name in shared}
        decided["num_steps"] = sum(phase["num_steps"] for phase in completed)
        first_length = self.values.get("extended_from", [None])[0]
        if first_length == decided["num_steps"]:
            del decided["num_steps"]
        if decided.get("task_diversity") == "inf":  # The run's drift is for the other phases.
            sizes = (phase["task_diversity"] for phase in reversed(completed))
            decided["task_diversity"] = next((size for size in sizes if size != "inf"), "inf")
        if "nonstat" in decided:
            decided["nonstat"] = "none"
        return decided

    def _settle_length(self) -> None:
        values = self.values
        if values.get("extended_from") and self.layers["num_steps"] > self.layers["extended_from"]:
            del values["extended_from"]
        if max(values.get("extended_from") or [0]) >= values["num_steps"]:
            self._drop("extended_from", "num_steps", "give a longer run")
        kind, _, steps = (values.get("keep_checkpoints") or "").partition(":")
        if kind == "at":
            last_kept = int(steps.split(",")[-1])
            if last_kept > values["num_steps"]:
                self._drop("keep_checkpoints", "num_steps", "give steps within the run")

    def _settle_data(self) -> None:
        values = self.values
        if values.get("init_from") and values.get("init_scale"):
            self._drop("init_scale", "init_from", "start from new weights")
        values["reweight"] = values.get("reweight") or None
        if values.get("zipf") == 0 and not self._is_plugins("zipf"):
            del values["zipf"]
        if values["task_diversity"] == "inf":
            self._drop("zipf", "task_diversity", "give a finite M")
            if values["nonstat"] != "none":
                remedy = "give a finite M, since only a set can drift"
                self._drop("nonstat", "task_diversity", remedy)
                self._set("nonstat", "none", self.layers["task_diversity"])
            self._drop("sequences_per_task", "task_diversity", "give a finite M")
        if values["nonstat"] != "none":
            remedy = "keep the tasks stationary with --nonstat none"
            self._drop("sequences_per_task", "nonstat", remedy)
        elif not values.get("phase"):
            self._drop("moving_tasks", "nonstat", "give a drift, such as --R 100")
        num_moving = values.get("moving_tasks", 0)
        if not values.get("phase") and num_moving > float(values["task_diversity"]):
            raise InputError(
                f"--moving-tasks is {values['moving_tasks']}, of a set of "
                f"{values['task_diversity']}: give at most --task-diversity (--M)."
            )

    def _settle_parts(self) -> None:
        own = registry.of_run(self.values)
        for word in [word for word in self.values if word not in own]:
            setting = registry.meanings(word)[-1]
            chooser = str(setting.chooser)
            users = (x for x in PARTS[chooser].values() if setting.name in x.uses())
            self._drop(word, chooser, f"use {flag(chooser)} {' or '.join(x.name for x in users)}")
        for spec in registry.loaded(self.values):
            for name in [x for x in spec.uses() if x in own and x not in self.values]:
                if own[name].field.is_required():
                    raise InputError(f"The {spec.kind} {spec.name} needs {flag(name)}.")
                self.values[name] = own[name].default
        self._check_unit()
        # JSON cannot hold ∞, so a part at such a neutral value gives way to the one that it equals.
        self.values |= simpler(self.values, only=math.inf)

    def _check_unit(self) -> None:
        name, size = self._spec("process").diversity_unit, self.values["task_diversity"]
        if name and size != "inf" and size % (unit := self.values[name]):
            raise InputError(
                f"{flag('task_diversity')} is {size}, which --process {self.values['process']} "
                f"deals into {unit} equal groups: give a multiple of {flag(name)} {unit}."
            )

    def _settle_measuring(self) -> None:
        self._settle_snapshots()
        if self.values.get("delta_tail_start", 0) >= self.values["num_examples"]:
            self._drop("delta_tail_start", "num_examples", "give a position below K")
        self._settle_memory()
        if self.values.get("train") is False:
            self.layers["train"] = self.depth  # Training instead would be no small change.
            self._needs("train", "process", lambda spec: spec.offers("posteriors"))

    def _settle_snapshots(self) -> None:
        values = self.values
        for name in filter(values.get, ["pmc_period", "pmc_window"]):
            self._needs(name, "head_type", lambda spec: spec.samples)
            self._needs(name, "process", lambda spec: spec.offers("estimate_task"))
        if values.get("pmc_window") and values["pmc_window"][0] > values["num_steps"]:
            self._drop("pmc_window", "num_steps", "start it before the run ends")
        if values.get("pmc_period") or values.get("pmc_window"):
            num_examples = values["num_examples"]
            length = values.setdefault("pmc_length", num_examples)
            check_rollout_length("--pmc-length", length, values.get("task_dim") or 0, num_examples)
        else:
            values["pmc_period"] = 0
            causes = ["pmc_period", "head_type", "process"]
            self.layers["pmc_period"] = max(self.layers.get(cause, 0) for cause in causes)
            for name in ["pmc_rollouts", "pmc_length"]:
                self._drop(name, "pmc_period", "give a --pmc-period or a --pmc-window")
            values["pmc_rollouts"] = None

    def _settle_memory(self) -> None:
        values = self.values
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

    def _needs(self, name: str, chooser: str, works: Callable[[Any], bool]) -> None:
        if works(self._spec(chooser)):
            return
        specs = [spec for spec in PARTS[chooser].values() if works(spec)]
        if chooser == "head_type":  # Of those for these labels, the most flexible first.
            discrete = self._needs_discrete(chooser)
            specs = [spec for spec in reversed(specs) if spec.discrete == discrete]
        parts = " or ".join(spec.name for spec in specs)
        self._drop(name, chooser, f"use {flag(chooser)} {parts}")

    def _is_plugins(self, name: str) -> bool:
        """Whether the run gives this name to a plugin. tempdiv's own rules then leave it alone."""
        setting = registry.meaning(name, self.values)
        return setting is not None and not setting.is_shipped

    def _set(self, name: str, value: Any, layer: int) -> None:
        self.values[name] = value
        self.layers[name] = layer

    def _drop(self, name: str, chooser: str, remedy: str) -> None:
        if name not in self.values or self._is_plugins(name):
            return
        value = self.values.pop(name)
        if self.layers[name] >= self.layers.get(chooser, 0):
            shown = ":".join(map(str, value)) if isinstance(value, tuple) else value
            chosen = self.values[chooser]
            if chooser == "metrics":
                chosen = ",".join(chosen or ["none"])
            raise InputError(
                f"{flag(name)} {shown} does not apply with {flag(chooser)} {chosen}: "
                f"leave it out, or {remedy}."
            )
