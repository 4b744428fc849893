"""A run's record of how it was made: its `Config`, or a description of its `Parts`.

Reading one does not start JAX.
"""

import dataclasses
import functools
import hashlib
import json
import math
import re
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, field_validator

from tempdiv.config import Config
from tempdiv.config.general import AT_THE_END, SAVING
from tempdiv.config.part import Part
from tempdiv.config.precedence import parse_layer
from tempdiv.errors import InputError, suggest

if TYPE_CHECKING:
    from tempdiv.training import Experiment

_SETTINGS = ("seed", *SAVING, *AT_THE_END)


class ProgramVersion(NamedTuple):
    """A `digest` of the parts' programs. Within one `kind`, another digest means an edit."""

    environment: str
    kind: str
    digest: str


# Records leave these out where they are None, so an absent one is a value.
_UNNAMED_IF_NONE = re.compile(r"ema|phases\.\d+\.process")


class Parts(BaseModel):
    """A description of an experiment, and the settings of its run that are not in it.

    `parts` has each part's class and each of its values, by a path such as "schedule.step_size".
    That tells experiments apart, but cannot rebuild one. `programs` are the parts' `fingerprints`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    parts: dict[str, Any]
    programs: dict[str, str] = {}
    num_steps: int
    seed: int = 0
    checkpoint_period: int = 2000
    checkpoint_seconds: float = 120.0
    keep_checkpoints: str | None = None
    shift: tuple[float, ...] | None = None
    validation_size: int = 0
    memory_size: int = 0

    # An experiment holds its own start, and always trains.
    config: ClassVar[None] = None
    tasks: ClassVar[None] = None
    init_from: ClassVar[None] = None
    train: ClassVar[bool] = True

    @field_validator("parts")
    @classmethod
    def _with_betas(cls, parts: dict[str, Any]) -> dict[str, Any]:
        """Stored runs whose `Adam` lists no β₁ and β₂ had 0.9 and 0.999."""
        usual = {"one_minus_beta1": 0.1, "one_minus_beta2": 0.001}
        adams = [x for x in parts if parts[x] == "Adam" and f"{x}.warmup_steps" in parts]
        added = {f"{path}.{name}": x for path in adams for name, x in usual.items()}
        return parts | {path: x for path, x in added.items() if path not in parts}

    @classmethod
    def of(cls, experiment: "Experiment", name: str, settings: Mapping[str, Any]) -> "Parts":
        from tempdiv.store.fingerprints import fingerprints

        for key in settings.keys() - set(_SETTINGS):
            hint = suggest(key, _SETTINGS, "Change it in the experiment.")
            raise InputError(f"{key} is not a setting of an experiment's run. {hint}")
        schedule, process = experiment.schedule, experiment.process
        parts = {"task_diversity": schedule.num_tasks, "task_dim": process.dim}
        for field in dataclasses.fields(experiment):
            if field.name not in ("measuring", "present"):
                parts |= _describe(field.name, getattr(experiment, field.name), ())
        if experiment.ema is None:  # Stored runs without an average do not name it.
            del parts["ema"]
        if experiment.references is None:  # Every stored run has this word for its problem's own.
            parts |= {"references": "references"}
        parts["eval_batch_size"] = experiment.measuring.eval_batch_size
        checked = parse_layer(settings)
        programs = fingerprints(experiment)
        return cls(
            name=name, parts=parts, programs=programs, num_steps=experiment.num_steps, **checked
        )

    def specs(self) -> list[Part]:
        return []

    def stages(self) -> list[Config]:
        return []

    def given(self) -> dict[str, Any]:
        """The names within Optax's closures change with its version, so only their numbers show."""
        given = {path: value for path, value in self.parts.items() if not _is_closure(path)}
        given |= {"experiment": self.name, "seed": self.seed}
        enclosed = (value for path, value in self.parts.items() if _is_closure(path))
        if numbers := {value for value in enclosed if isinstance(value, float)}:
            given["optimiser_numbers"] = ", ".join(map(str, sorted(numbers)))
        return given

    def program_version(self) -> ProgramVersion:
        """Programs are of one kind if they are of equal parts, within one environment."""
        environment = self.programs.get("environment", "")
        kind = _digest([self.name, self.parts, environment])
        of_parts = {part: x for part, x in self.programs.items() if part != "environment"}
        return ProgramVersion(environment, kind, _digest(of_parts))

    def shares_environment(self, other: "Parts") -> bool:
        """Whether equal parts must have equal programs, which after an upgrade they need not."""
        return self.programs.get("environment", "ours") == other.programs.get("environment")

    def differences(self, other: "Parts", same_optax: bool = True) -> dict[str, tuple[Any, Any]]:
        """The values, with both versions, that keep this run from continuing as the other.

        The names within Optax's closures count only while its version is the same.
        """
        ours = self.parts | {"seed": self.seed}
        theirs = other.parts | {"seed": other.seed}
        if same_optax and not self.shares_environment(other):
            theirs = {path: "absent" for path in ours if _is_closure(path)} | theirs
        unset = dict.fromkeys(filter(_UNNAMED_IF_NONE.fullmatch, ours | theirs))
        ours, theirs = unset | ours, unset | theirs
        differing = {}
        for path in ours:
            if path not in theirs:
                continue
            pair = ours[path], theirs[path]
            is_name_in_closure = _is_closure(path) and str in map(type, pair)
            if ours[path] != theirs[path] and (same_optax or not is_name_in_closure):
                differing[path] = pair
        if not differing and self.shares_environment(other):
            for part, digest in self.programs.items():
                if digest != other.programs[part]:
                    differing[f"the {part} program"] = digest, other.programs[part]
        return differing


Record = Config | Parts
"""What a run's folder holds of how the run was made. Ask it for these, and not for its class:

- The run's `seed`, `num_steps` and `train`, and the settings in `SAVING` and `AT_THE_END`.
- `tasks` and `init_from`, the files that it starts from, if any.
- `specs()`, the parts that it chooses by name. An experiment chooses none.
- `stages()`, its settings in each phase. An experiment has none.
- `given()`, the values that describe it, by name.
- `program_version()`, if it knows its parts' code by their programs and not by plugins' files.
- `config`, the settings that can build it again. As in a checkpoint, parts have None.
"""


def _is_closure(path: str) -> bool:
    """Whether this is a path into the functions of one of Optax's optimisers."""
    return re.match(r"optimiser\.\d", path) is not None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _describe(path: str, value: Any, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """`above` has the ids of what holds `value`, which may also be held by it."""
    if id(value) in above:
        return
    if isinstance(value, float):
        yield path, value if math.isfinite(value) else str(value)
    elif isinstance(value, int | str | None):
        yield path, value
    elif str(getattr(value, "dtype", "")).startswith("key<"):  # NumPy cannot read a random key.
        yield path, " ".join(str(value).split())
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.ndim == 0 and array.dtype.kind in "fiub":
            # By way of text, a float32's 0.01 stays 0.01.
            number = float(str(array)) if array.dtype.kind == "f" else array.item()
            yield from _describe(path, number, above)
        else:
            yield path, f"{list(array.shape)} {hashlib.sha256(array.tobytes()).hexdigest()[:12]}"
    else:
        if isinstance(value, Mapping | list | tuple):
            yield path, f"{len(value)} items"
        else:
            yield path, getattr(value, "__name__", type(value).__name__)
        for name, inner in _contents(value).items():
            yield from _describe(f"{path}.{name}", inner, (*above, id(value)))


def _contents(value: Any) -> Mapping[Any, Any]:
    import optax

    if isinstance(value, type):
        return {}
    if dataclasses.is_dataclass(value):
        held = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {name: inner for name, inner in held.items() if not _is_implied(value, name, inner)}
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, **value.keywords}
    if isinstance(value, types.FunctionType):  # An Optax optimiser's rate is in such a closure.
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        held = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
        return held | {f"default{i}": default for i, default in enumerate(value.__defaults__ or ())}
    if isinstance(value, optax.MultiSteps):
        return dict(enumerate(vars(value).values()))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else {}


def _is_implied(part: Any, name: str, value: Any) -> bool:
    """Fields that stored folders lack, where they say nothing new. Old and new seeds then agree."""
    is_shipped = type(part).__module__.startswith("tempdiv.")
    usual = {"precision": "default", "positions": "learned", "mixer": "softmax"}
    usual |= {"rotary": False, "repeats": False}
    is_usual = isinstance(value, str | bool) and usual.get(name) == value
    is_usual |= name == "process" and value is None  # That of a phase.
    return is_shipped and (is_usual or name in ("sparse", "most_examples"))
