"""The parts that have declared themselves, and every setting that follows from them."""

import functools
import inspect
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tempdiv.config.fields import Setting, choose
from tempdiv.config.general import General
from tempdiv.errors import InputError, either, suggest

if TYPE_CHECKING:
    from tempdiv.config.specs import Spec

PARTS: dict[str, dict[str, "type[Spec]"]] = {
    chooser: {}
    for chooser in ["process", "prior", "nonstat", "model", "head_type", "optimiser", "metrics"]
}
"""The specs by name, under the setting that chooses among them."""

# The other flags of `train`, keys of a sweep's file or a run's, and columns of the tables.
_RESERVED = {
    *["preset", "config", "seeds", "out", "force_restart", "json", "plugin", "help", "h"],
    *["grid", "figures", "best_of", "format", "parts", "experiment", "run", "state", "step"],
    *["reading", "flag", "window", "chosen", "converged", "excluded", "drift", "level"],
    *["memorising", "generalising", "examples", "position", "predictor"],
    *["share", "threshold", "folder", "continues", "phase_number", "resume", "dry_run"],
    # The flags of the first paper's scripts.
    *["run_name", "output_root", "lr_warmup", "compute_energy_distance", "energy_distance_period"],
    *["energy_n_samples", "snapshot_period", "num_pr_samples", "pr_generation_steps"],
    *["dense_step_start", "dense_step_end", "dense_snapshot_period", "dense_snapshot_window"],
    *["final_checkpoint", "no_force_restart"],
    # Attributes of `Config`.
    *["of", "stored", "holding", "spec", "specs", "num_tasks", "num_tokens", "last_step"],
    *["differences", "stages", "extended", "towards", "given"],
}


def add(spec: "type[Spec]") -> None:
    """Register a spec. One that is defined again, as in a notebook's cell, replaces itself."""
    rivals = PARTS[spec.chooser]
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", spec.name):
        raise InputError(f"{spec.name!r} cannot name a part: use small letters, digits and -.")
    if spec.name in rivals and _identity(rivals[spec.name]) != _identity(spec):
        raise InputError(
            f"The {spec.kind} {spec.name} exists already, in {rivals[spec.name].__module__}: "
            "choose another name."
        )
    known = settings()
    for new in _declared(spec):
        for word in filter(None, [new.name, new.traits.alias]):
            old = known.get(aliases().get(word, word))
            if word in _RESERVED or (old is None and hasattr(General, word)):
                raise InputError(f"{word} cannot name a setting of {spec.name}: choose another.")
            if old and _identity(old.owner) != _identity(new.owner):
                remedy = f', or use that one with shares = ("{old.name}",)' if old.chooser else ""
                raise InputError(
                    f"{spec.name} declares the setting {word}, which exists already: "
                    f"choose another name{remedy}."
                )
    for name in {*spec.shares, *spec.defaults} - known.keys() - spec.model_fields.keys():
        raise InputError(f"{spec.name} refers to {name}, no setting. {suggest(name, known)}")
    replace(PARTS | {spec.chooser: rivals | {spec.name: spec}})


def replace(parts: Mapping[str, dict[str, "type[Spec]"]]) -> None:
    """Make these the known parts. A copy of `PARTS` from earlier undoes all that came since."""
    PARTS.update(parts)
    settings.cache_clear()
    aliases.cache_clear()


@functools.cache
def settings() -> dict[str, Setting]:
    """Every setting, with those of the parts after the one that chooses them."""
    found = {}
    for name, field in General.model_fields.items():
        found[name] = Setting(name, field, General)
        found |= {x.name: x for spec in PARTS.get(name, {}).values() for x in _declared(spec)}
    return found


@functools.cache
def aliases() -> dict[str, str]:
    """The papers' symbols and the like, which work wherever the long names do."""
    return {x.traits.alias: name for name, x in settings().items() if x.traits.alias}


def of_parts(chooser: str) -> list[str]:
    """The settings that parts of this kind declare."""
    return [name for name, x in settings().items() if x.chooser == chooser]


def of_drift() -> list[str]:
    """The settings that say how tasks move."""
    return ["nonstat", *of_parts("nonstat")]


def users(name: str) -> list["type[Spec]"]:
    """The parts that have this setting."""
    return [x for kind in PARTS.values() for x in kind.values() if name in x.uses()]


def names(chosen: Any) -> tuple[str, ...]:
    """The parts in a chooser's value, which may be none, one or several."""
    return (chosen,) if isinstance(chosen, str) else tuple(chosen or ())


def parse(name: str, value: Any) -> Any:
    """What a user means by this value of a setting. A ValueError gives the remedy."""
    if name not in PARTS:
        return settings()[name].parse(value)
    try:
        if name != "metrics":
            return choose(value, PARTS[name])
        listed = value if isinstance(value, list | tuple) else str(value).split(",")
        found = {choose(str(x).strip(), ["none", *PARTS[name]]) for x in listed}
        return tuple(sorted(found - {"none"})) or None
    except ValueError as error:
        raise ValueError(f"{error}. A part of your own needs --plugin") from None


def choices(name: str) -> list[str]:
    """The values of a setting that has a fixed few."""
    return list(map(str, PARTS[name] if name in PARTS else settings()[name].choices))


def describe(name: str) -> str:
    """A setting's help."""
    text = settings()[name].field.description or f"The {name.replace('_', ' ')}."
    return f"{text}: {either(PARTS[name] or ['those of a --plugin'])}." if name in PARTS else text


def flag(name: str) -> str:
    """How messages name a setting: `--task-diversity (--M)`."""
    long, *others = (
        settings()[name].flags if name in settings() else ["--" + name.replace("_", "-")]
    )
    return long + "".join(f" ({x})" for x in others)


def _declared(spec: "type[Spec]") -> list[Setting]:
    """A field that several specs inherit is one setting."""
    owners = {name: x for x in spec.__mro__[::-1] for name in inspect.get_annotations(x)}
    return [Setting(name, x, owners[name], spec.chooser) for name, x in spec.model_fields.items()]


def _identity(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__
