"""The settings of one run, complete and checked."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, create_model

from tempdiv.config import phases, plugins, registry, values
from tempdiv.config.general import CHANGEABLE, General
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.registry import PARTS, flag
from tempdiv.config.rules import Stack
from tempdiv.config.specs import ProblemSpec, Spec
from tempdiv.errors import InputError

Kind = TypeVar("Kind", bound=Spec)

if TYPE_CHECKING:
    _Fields = General
else:
    _Fields = create_model(
        "_Fields",
        __config__=ConfigDict(defer_build=True),
        **{x: (Any, Field(None, description=registry.describe(x))) for x in registry.settings()},
    )


class Config(_Fields):
    """A complete, checked configuration. `configure` makes one from a preset.

    A setting that the chosen parts do not use is None. Those of a plugin's parts are read as any.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    if TYPE_CHECKING:  # Pydantic adds it to a frozen model.

        def __hash__(self) -> int: ...

    def __init__(self, **settings: Any):
        super().__init__(**Config.of(parse_layer(settings)).model_dump())

    @classmethod
    def of(cls, *layers: Layer, tasks_shape: tuple[int, ...] | None = None) -> Self:
        """From layers, of which the first stands for the preset."""
        stack = Stack()
        for layer in layers:
            stack.push(layer)
        config = cls.holding(stack.settle(tasks_shape))
        for stage in config.stages():
            for spec in stage.specs():
                spec.check(stage)
        return config

    @classmethod
    def stored(cls, fields: Any) -> Self:
        """As a file has it. It opens without its plugins, and settings added since get defaults."""
        if isinstance(fields, cls):
            return fields
        plugins.load_installed()
        known, found = registry.settings(), {k: values.frozen(x) for k, x in dict(fields).items()}
        found = {x: known[x].default for x in PARTS} | found
        specs = [PARTS[x].get(name) for x in PARTS for name in registry.names(found[x])]
        used = {name for spec in specs if spec for name in spec.uses()}
        if all(x and x.is_shipped() for x in specs) and found.keys() - cls.model_fields.keys():
            raise ValueError(min(found.keys() - cls.model_fields.keys()))
        for name, x in known.items():
            if found.get(name) is not None and name in cls.model_fields.keys() - PARTS.keys():
                found[name] = x.parse(found[name])
            elif name not in found and (x.chooser is None or name in used):
                if x.field.is_required() and name in cls.model_fields:
                    raise ValueError(name)
                found[name] = x.default
        return cls.holding(found)

    @classmethod
    def holding(cls, settings: Mapping[str, Any]) -> Self:
        """Just these settings, unchecked."""
        return cls.model_construct(**{k: x for k, x in settings.items() if x is not None})

    def __getattr__(self, name: str) -> Any:
        if name in registry.settings():
            return (self.model_extra or {}).get(name)
        return super().__getattr__(name)  # pyright: ignore[reportAttributeAccessIssue]

    @property
    def num_tasks(self) -> int:
        """The size of the task set, which is empty if M = ∞."""
        return 0 if self.task_diversity == "inf" else self.task_diversity

    @property
    def num_tokens(self) -> int:
        """In a sequence."""
        return self.num_examples * self.spec(ProblemSpec).tokens_per_example

    @property
    def last_step(self) -> int:
        return self.num_steps if self.train else 0

    def specs(self, kind: type[Kind] = Spec) -> list[Kind]:
        """The chosen parts of one kind, or of all, each with its settings."""
        chosen = [(x, name) for x in PARTS for name in registry.names(getattr(self, x))]
        if missing := [f"{flag(x)} {name}" for x, name in chosen if name not in PARTS[x]]:
            raise InputError(
                f"No plugin that is loaded has {', '.join(missing)}: "
                "add --plugin with its file or module, or set TEMPDIV_PLUGINS."
            )
        return [
            spec.model_construct(**{x: getattr(self, x) for x in spec.model_fields})
            for spec in (PARTS[x][name] for x, name in chosen)
            if issubclass(spec, kind)
        ]

    def spec(self, kind: type[Kind]) -> Kind:
        return self.specs(kind)[0]

    def given(self) -> dict[str, Any]:
        """The settings that apply, as a layer or a file holds them."""
        return {name: x for name, x in self if x is not None}

    def stages(self) -> list["Config"]:
        """The settings in force during each phase, with the `num_steps` that R is spread over."""
        run = dict(self) | {"phase": None}
        run["num_steps"] = self.extended_from[0] if self.extended_from else self.num_steps
        return [Config.holding(phases.stage(run, x)) for x in self.phase or [{}]]

    def extended(self, num_steps: int) -> Self:
        """The same run, going on to `num_steps` in all, at the same rate of drift."""
        if num_steps < self.num_steps:
            raise InputError(
                f"--num-steps is {num_steps}, and the run has {self.num_steps}: give the steps in "
                "all, which cannot be fewer."
            )
        earlier = (*(self.extended_from or ()), self.num_steps)
        longer = {"num_steps": num_steps, "extended_from": earlier}
        return self if num_steps == self.num_steps else self.model_copy(update=longer)

    def towards(self, other: "Config") -> Self:
        """With the length of `other`, if that was extended from this one's."""
        earlier = (*(self.extended_from or ()), self.num_steps)
        if (other.extended_from or ())[: len(earlier)] != earlier:
            return self
        return self.model_copy(
            update={x: getattr(other, x) for x in ("num_steps", "extended_from")}
        )

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """The settings, with both values, that keep one run from continuing as the other."""
        ours, theirs = dict(self), dict(other)
        pairs = {x: (ours.get(x), theirs.get(x)) for x in ours | theirs if x not in CHANGEABLE}
        # A measurement may be turned on or off, but not changed while its column goes on.
        measuring = {"pmc_rollouts", "pmc_length", *registry.of_parts("metrics")}
        return {
            name: pair
            for name, pair in pairs.items()
            if pair[0] != pair[1] and not (None in pair and name in measuring)
        }


StoredConfig = Annotated[Config, BeforeValidator(Config.stored)]
"""The type of a configuration within a file."""
