"""The settings of one run, complete and checked."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, create_model

from tempdiv.config import phases, plugins, registry, settling, values
from tempdiv.config.general import CHANGEABLE, FIRST_FILES, General
from tempdiv.config.part import Part
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.config.registry import PARTS, flag
from tempdiv.config.stack import Stack
from tempdiv.errors import InputError

Kind = TypeVar("Kind", bound=Part)

_SHIPPED_NAMES = "shipped names"
"""Under this key a file lists its parts that are tempdiv's, as in "optimiser sgd"."""

if TYPE_CHECKING:
    _Fields = General
else:
    _Fields = create_model(
        "_Fields",
        __config__=ConfigDict(defer_build=True),
        **{
            name: (Any, Field(None, description=registry.describe(name)))
            for name in registry.settings()
        },
    )


class Config(_Fields):
    """The complete, checked settings of one run. `configure` makes them from a preset.

    Each setting is an attribute, under the long name of its flag: `config.task_diversity`. One that
    the chosen parts do not use is None. A plugin's settings are attributes too.

    Args:
        **settings: Every setting that has no default, and any others.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    # The parts that are a plugin's although tempdiv has one of that kind and name.
    _taken: frozenset[tuple[str, str]] = frozenset()

    if TYPE_CHECKING:  # Pydantic adds it to a frozen model.

        def __hash__(self) -> int: ...

    def __init__(self, **settings: Any):
        checked = Config.of(parse_layer(settings))
        super().__init__(**checked.model_dump())
        self._taken = checked._taken

    @classmethod
    def of(cls, *layers: Layer, tasks_shape: tuple[int, ...] | None = None) -> Self:
        """From layers, of which the first stands for the preset."""
        config = cls.holding(settling.settle(Stack(layers), tasks_shape))
        for stage in config.stages():
            for spec in stage.specs():
                spec.check_sizes(stage)
                spec.check(stage)
        return config

    @classmethod
    def stored(cls, fields: Any) -> Self:
        """As a file has it. It opens without its plugins, and settings added since get defaults."""
        if isinstance(fields, cls):
            return fields
        plugins.load_installed()
        settings = {chooser: registry.settings()[chooser].default for chooser in PARTS}
        settings |= {name: values.frozen(value) for name, value in dict(fields).items()}
        listed = settings.pop(_SHIPPED_NAMES, ())
        config = cls.holding(settings)
        config._taken = frozenset(x for x in _to_list(settings) if " ".join(x) not in listed)
        return config._with(_completed(settings, config._missing()))

    @classmethod
    def holding(cls, settings: Mapping[str, Any]) -> Self:
        """Just these settings, unchecked."""
        given = {name: value for name, value in settings.items() if value is not None}
        config = cls.model_construct(**given)
        config._taken = frozenset(x for x in _to_list(settings) if not _is_shipped(*x))
        return config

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
        return self.num_examples * PARTS["process"][self.process].tokens_per_example

    @property
    def last_step(self) -> int:
        return self.num_steps if self.train else 0

    def specs(self, kind: type[Kind] = Part) -> list[Kind]:
        """The chosen parts of one kind, or of all, each with its settings."""
        for chooser, name in self._missing():
            if name in PARTS[chooser] and not _is_shipped(chooser, name):
                raise InputError(
                    f"This run has tempdiv's own {flag(chooser)} {name}, and a plugin has taken "
                    "that name: open the run without the plugin."
                )
        if missing := [f"{flag(chooser)} {name}" for chooser, name in self._missing()]:
            raise InputError(
                f"No plugin that is loaded has {', '.join(missing)}: "
                "add --plugin with its file or module, or set TEMPDIV_PLUGINS."
            )
        run = dict(self)
        own = set(registry.of_run(run).values())
        return [
            spec.model_construct(
                **{x.name: run.get(x.name) if x in own else x.default for x in spec.declares()}
            )
            for spec in registry.loaded(run)
            if issubclass(spec, kind)
        ]

    def general(self, name: str) -> Any:
        """A general setting, which has its default if a chosen plugin's setting has its name."""
        setting = registry.meanings(name)[0]
        return (
            getattr(self, name)
            if registry.meaning(name, dict(self)) == setting
            else setting.default
        )

    def spec(self, kind: type[Kind]) -> Kind:
        return self.specs(kind)[0]

    # These two complete what every run's record offers: see `Record` in `store/record.py`.
    @property
    def config(self) -> "Config":
        return self

    def program_version(self) -> None:
        return None

    def given(self) -> dict[str, Any]:
        """The settings that apply, as a layer or a file holds them."""
        return {name: value for name, value in self if value is not None}

    def stages(self) -> list["Config"]:
        """The settings in force during each phase, with the `num_steps` that R is spread over."""
        run = dict(self) | {"phase": None}
        run["num_steps"] = self.extended_from[0] if self.extended_from else self.num_steps
        return [self._with(phases.stage(run, phase)) for phase in self.phase or [{}]]

    def extended(self, num_steps: int) -> Self:
        """The same run, going on to `num_steps` in all, at the same rate of drift."""
        if num_steps < self.num_steps:
            raise InputError(
                f"--num-steps is {num_steps}, and the run has {self.num_steps}: give the steps in "
                "all, which cannot be fewer."
            )
        if num_steps == self.num_steps:
            return self
        earlier = (*(self.extended_from or ()), self.num_steps)
        return self.model_copy(update={"num_steps": num_steps, "extended_from": earlier})

    def towards(self, other: "Config") -> Self:
        """With the length of `other`, if that was extended from this one's."""
        earlier = (*(self.extended_from or ()), self.num_steps)
        if (other.extended_from or ())[: len(earlier)] != earlier:
            return self
        length = {"num_steps": other.num_steps, "extended_from": other.extended_from}
        return self.model_copy(update=length)

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """The settings, with both values, that keep one run from continuing as the other."""
        ours, theirs = dict(self), dict(other)
        # A measurement may be turned on or off, but not changed while its column goes on.
        measuring = {"pmc_rollouts", "pmc_length"}
        for own in map(registry.of_run, (ours, theirs)):
            measuring.update(name for name in own if own[name].chooser == "metrics")
        differing = {}
        for chooser, name in self._taken ^ other._taken:
            whose = f"{name} of a plugin", f"{name} of tempdiv"
            differing[chooser] = whose if (chooser, name) in self._taken else whose[::-1]
        for name in ours | theirs:
            if name in CHANGEABLE:
                continue
            our_value, their_value = ours.get(name), theirs.get(name)
            is_switched = name in measuring and None in (our_value, their_value)
            # A file may move, so `store.versions` compares what it holds.
            is_file = name in FIRST_FILES and None not in (our_value, their_value)
            if our_value != their_value and not (is_switched or is_file):
                differing[name] = our_value, their_value
        return differing

    def _with(self, settings: Mapping[str, Any]) -> Self:
        """Other settings, in which the names of parts keep their meaning."""
        config = self.holding(settings)
        config._taken = self._taken
        return config

    def _missing(self) -> list[tuple[str, str]]:
        """The chosen parts that are not loaded. Another of the same name never stands in."""
        run = dict(self)
        unknown = [(kind, name) for kind, name in registry.chosen(run) if name not in PARTS[kind]]
        return unknown + [x for x in _to_list(run) if _is_shipped(*x) == (x in self._taken)]


def for_file(config: Config) -> dict[str, Any]:
    """The fields from which `Config.stored` gives this configuration again, in any process."""
    listed = [" ".join(part) for part in _to_list(dict(config)) if part not in config._taken]
    return config.model_dump() | ({_SHIPPED_NAMES: listed} if listed else {})


def _to_list(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The parts of a run and of its phases whose names could be tempdiv's or a plugin's."""
    parts = {x for run in (settings, *(settings.get("phase") or ())) for x in registry.chosen(run)}
    shipped = parts & registry.SHIPPED.keys()
    return sorted(x for x in shipped if x[1] not in registry.UNLISTED.get(x[0], ()))


def _is_shipped(chooser: str, name: str) -> bool:
    return PARTS[chooser][name].is_shipped()


def _completed(settings: Mapping[str, Any], missing: list[tuple[str, str]]) -> dict[str, Any]:
    """A file's settings, checked, with defaults for those added since.

    A ValueError means that this tempdiv did not write it. The parts that are `missing` may have
    settings of any name.
    """
    completed = dict(settings)
    own = registry.of_run({**settings, **{chooser: None for chooser, _ in missing}})
    for name, setting in own.items():
        is_surely_tempdivs = setting.is_shipped and not (missing and setting.gives_way)
        if name not in settings:
            if setting.field.is_required() and setting.is_shipped:
                raise ValueError(name)
            completed[name] = setting.default
        elif is_surely_tempdivs and settings[name] is not None and name not in PARTS:
            completed[name] = setting.parse(settings[name])
    has_plugin = missing or not all(spec.is_shipped() for spec in registry.loaded(settings))
    if not has_plugin and (unknown := settings.keys() - Config.model_fields.keys() - own.keys()):
        raise ValueError(min(unknown))
    return completed


StoredConfig = Annotated[Config, BeforeValidator(Config.stored), PlainSerializer(for_file)]
"""The type of a configuration within a file."""
