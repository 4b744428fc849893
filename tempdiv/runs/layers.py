"""From a preset, a file and flags to a configuration. Later layers win."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tempdiv.errors import InputError, suggest
from tempdiv.runs import header
from tempdiv.runs.config import MOST_MEMORY_TASKS, SYMBOLS, Config, flag

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}

PART_DEFAULTS = {
    "mala_step_size": 0.01,
    "num_resamples": 100,
    "pool_size": 16,
    "cycle_period": 100,
    "nu": 3.0,
    "beta": 1.5,
    "alpha": 1.5,
    "num_components": 4,
    "weight_decay": 0.1,
    "pmc_rollouts": 5000,
}
"""For a part that is chosen without its setting."""

_PROCESS_DEFAULTS = {
    "regression": {"noise_var": 0.25, "prior_std": 1.0},
    "ou": {"noise_var": 0.25, "prior_std": 1.0},
    "volterra": {"noise_var": 0.36, "prior_std": 0.2},
}

_PARSERS = {
    name: TypeAdapter(field.rebuild_annotation()) for name, field in Config.model_fields.items()
}


@dataclass(frozen=True)
class Layer:
    """Some settings under their long names, each checked by itself."""

    settings: dict[str, Any]

    @classmethod
    def parse(
        cls,
        raw: Mapping[str, Any],
        source: str | os.PathLike | None = None,
        also: Iterable[str] = (),
    ) -> "Layer":
        """Check `raw`, where None stands for not given. `source` is the file to blame.

        `also` are other keys that such a file may have, to suggest for a misspelt one.
        """
        where, settings = f"{source}: " if source else "", {}
        for key, value in raw.items():
            name = SYMBOLS.get(key, key)
            if name not in _PARSERS:
                hint = suggest(
                    key, [*_PARSERS, *SYMBOLS, *also], "`tempdiv train --help` lists them."
                )
                raise InputError(f"{where}{key} is not a setting. {hint}")
            if name in settings:
                raise InputError(f"{where}{flag(name)} is given under both its names: keep one.")
            if value is None:
                continue
            try:
                settings[name] = _PARSERS[name].validate_python(value)
            except ValidationError as error:
                context = error.errors()[0].get("ctx", {})
                remedy = context.get("error") or "give " + context["expected"].replace("'", "")
                label = f"{where}{key}" if source else flag(name)
                raise InputError(f"{label} is {value!s:.60}: {remedy}.") from None
        return cls(settings)


def configure(preset: str | None = None, **settings: Any) -> Config:
    """A preset, by default small, with some settings changed: `configure("paper", M=64)`."""
    return resolve(preset, Layer.parse(settings))


def read_toml(path: os.PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None


def preset_name(name: Any) -> str:
    if (known := "small" if name is None else str(name).lower()) not in PRESETS:
        raise InputError(f"--preset is {name}, which is not a preset. {suggest(known, PRESETS)}")
    return known


def resolve(
    preset: str | None, *layers: Layer, tasks_shape: tuple[int, ...] | None = None
) -> Config:
    """Lay `layers` over a preset or, with none, over the settings of the run in `init_from`.

    A setting that the chosen parts would ignore is dropped if a later layer chose them, and is an
    error otherwise. `tasks_shape` is that of first tasks that come as an array, not as a file.
    """
    stack = _Stack()
    for layer in [_first_layer(preset, layers), *layers]:
        stack.push(layer)
    if (path := stack.values.get("tasks")) is not None:
        from tempdiv.runs.arrays import read_tasks  # NumPy would slow --help.

        tasks_shape = read_tasks(path).shape
    if tasks_shape is not None:
        stack.settle_tasks(*tasks_shape)
    stack.settle_drift()
    stack.settle_data()
    stack.settle_model()
    stack.settle_snapshots()
    stack.settle_memory()
    return Config(**stack.values)


def check_length(
    label: str, length: int, dim: int, num_examples: int, prompt_length: int = 0
) -> None:
    """Refuse a rollout that least squares cannot fit or that the model cannot read."""
    low, high = dim + 2, num_examples - prompt_length
    room = f"K less the prompt's {prompt_length} examples" if prompt_length else "K"
    if high < low:
        remedy = "Shorten the prompt." if prompt_length else "Train with a larger --num-examples."
        raise InputError(f"A rollout needs D + 2 = {low} examples, and {room} is {high}. {remedy}")
    if not low <= length <= high:
        raise InputError(
            f"{label} is {length}: give a length from {low} (D + 2) to {high} ({room})."
        )


def _first_layer(preset: str | None, layers: Iterable[Layer]) -> Layer:
    sources = [x.settings["init_from"] for x in layers if "init_from" in x.settings]
    if preset is None and sources:
        found, _ = header.read(header.locate(sources[-1]))
        if found.config is not None:
            return Layer.parse(found.config.model_dump(exclude={"init_from", "tasks"}))
    return Layer.parse(read_toml(PRESETS[preset_name(preset)]))


class _Stack:
    """The settings so far, and the layer that each came from."""

    def __init__(self):
        choices = ["nonstat", "prior", "process", "optimiser"]
        self.values: dict[str, Any] = {x: Config.model_fields[x].default for x in choices}
        self.layers: dict[str, int] = {}
        self.depth = 0
        self.first_process = self.values["process"]

    def push(self, layer: Layer) -> None:
        given = dict(layer.settings)
        if "nonstat" not in given:
            if "mala_step_size" in given:
                given["nonstat"] = "mala"
            elif "num_resamples" in given:
                is_spaced = self.values["nonstat"] == "equispaced"
                given["nonstat"] = "equispaced" if is_spaced else "resample"
            elif given.keys() & {"pool_size", "cycle_period"}:
                given["nonstat"] = "cycle"
        self.depth += 1
        self.values |= given
        if self.depth == 1:
            self.first_process = self.values["process"]
        self.layers |= dict.fromkeys(given, self.depth)

    def settle_tasks(self, rows: int, columns: int) -> None:
        """Given tasks decide their own number and, in regression, D."""
        source, layer = self.values.get("tasks", "`tasks`"), self.layers.get("tasks", self.depth)
        sizes = {"pool_size" if self.values["nonstat"] == "cycle" else "task_diversity": rows}
        if self.values["process"] == "regression":
            sizes["task_dim"] = columns
        for name, size in Layer.parse(sizes, source).settings.items():
            if self.layers.get(name, 0) >= layer and self.values[name] != size:
                raise InputError(
                    f"{flag(name)} is {self.values[name]}, but {source} holds {rows} tasks of "
                    f"{columns} numbers: leave it out."
                )
            self.values[name], self.layers[name] = size, layer

    def settle_drift(self) -> None:
        if self.values["task_diversity"] == "inf" and self.values["nonstat"] != "none":
            self._drop("nonstat", "task_diversity", "give a finite M, since only a set can drift")
            self.values["nonstat"], self.layers["nonstat"] = "none", self.layers["task_diversity"]
        self._part("mala_step_size", "nonstat", ["mala"])
        self._part("num_resamples", "nonstat", ["resample", "equispaced"])
        self._part("pool_size", "nonstat", ["cycle"])
        self._part("cycle_period", "nonstat", ["cycle"])
        pool, size = self.values.get("pool_size"), self.values["task_diversity"]
        if pool is not None and pool < size:
            raise InputError(
                f"--pool-size is {pool}, which cannot hold a set of --task-diversity (--M) {size}: "
                "give a larger pool or a smaller M."
            )

    def settle_data(self) -> None:
        values = self.values
        self._part("nu", "prior", ["student-t"])
        self._part("beta", "prior", ["gennormal"])
        self._part("alpha", "process", ["volterra"])
        if values.get("nu") == math.inf:
            values |= {"prior": "gaussian", "nu": None}
        values["reweight"] = values.get("reweight") or None
        for name, default in _PROCESS_DEFAULTS[values["process"]].items():
            from_preset = self.layers.get(name, 0) <= 1
            if name not in values or (from_preset and values["process"] != self.first_process):
                values[name] = default
        if values["task_diversity"] == "inf":
            self._drop("sequences_per_task", "task_diversity", "give a finite M")
        if values["nonstat"] != "none":
            self._drop("sequences_per_task", "nonstat", "keep the tasks still with --nonstat none")

    def settle_model(self) -> None:
        self._part("weight_decay", "optimiser", ["adamw"])
        self._part("num_components", "head_type", ["mog"])
        width, heads = self.values["embed_size"], self.values["num_heads"]
        if width % heads:
            raise InputError(
                f"--embed-size is {width}, which --num-heads {heads} does not divide: "
                f"give a multiple of {heads}."
            )

    def settle_snapshots(self) -> None:
        values = self.values
        if values["head_type"] == "point":
            for name in filter(values.get, ["pmc_period", "pmc_window"]):
                self._drop(name, "head_type", "use --head-type mog or gaussian")
        if values["process"] != "regression":
            for name in filter(values.get, ["pmc_period", "pmc_window"]):
                self._drop(name, "process", "use --process regression")
        if values.get("pmc_window") and values["pmc_window"][0] > values["num_steps"]:
            self._drop("pmc_window", "num_steps", "start it before the run ends")
        if values.get("pmc_period") or values.get("pmc_window"):
            values.setdefault("pmc_rollouts", PART_DEFAULTS["pmc_rollouts"])
            length = values.setdefault("pmc_length", values["num_examples"])
            check_length("--pmc-length", length, values["task_dim"], values["num_examples"])
            return
        values["pmc_period"] = 0
        causes = ["pmc_period", "head_type", "process"]
        self.layers["pmc_period"] = max(self.layers.get(x, 0) for x in causes)
        for name in ["pmc_rollouts", "pmc_length"]:
            self._drop(name, "pmc_period", "give a --pmc-period or a --pmc-window")

    def settle_memory(self) -> None:
        values = self.values
        if values.get("memory_size") and values["process"] != "regression":
            self._drop("memory_size", "process", "use --process regression")
        if values.get("memory_size") and float(values["task_diversity"]) > MOST_MEMORY_TASKS:
            self._drop("memory_size", "task_diversity", f"give an M up to {MOST_MEMORY_TASKS:,}")

    def _part(self, name: str, chooser: str, users: list[str]) -> None:
        """Settle a setting that applies only where `chooser` is one of `users`."""
        if self.values[chooser] in users:
            self.values.setdefault(name, PART_DEFAULTS[name])
        else:
            self._drop(name, chooser, f"use {flag(chooser)} {' or '.join(users)}")

    def _drop(self, name: str, chooser: str, remedy: str) -> None:
        if name not in self.values:
            return
        value = self.values.pop(name)
        if self.layers[name] >= self.layers.get(chooser, 0):
            shown = ":".join(map(str, value)) if isinstance(value, tuple) else value
            raise InputError(
                f"{flag(name)} {shown} does not apply with {flag(chooser)} {self.values[chooser]}: "
                f"leave it out, or {remedy}."
            )
