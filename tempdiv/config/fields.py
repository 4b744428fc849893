"""One setting: its type, range, default and help, and the names that it goes by."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from tempdiv.config import values
from tempdiv.errors import either


@dataclasses.dataclass(frozen=True)
class Traits:
    """What `setting` takes besides the help and the default.

    `between` is the range of a number, which may then be written as 1e5. `parse` takes its place:
    a function from what the user wrote to the value, whose ValueError gives the remedy.

    `alias` is a second flag and key, `symbol` labels figures, and `short` stands before the value
    in a folder's name. A `quiet` setting is left out of that name while it has its default.

    At its `neutral` value a part does what the default part does, as γ = 0 is stationary, and a
    general setting does nothing. A `traced` setting may be a JAX tracer: by default, a float may. A
    `shaping` one cannot change under `--init-from`: by default, those of models and heads cannot.

    In `--help`, `placeholder` stands for the value, and `shown` describes a default of None.
    """

    between: tuple[float, float] | None = None
    parse: Callable[[Any], Any] | None = None
    alias: str | None = None
    symbol: str | None = None
    short: str | None = None
    quiet: bool = False
    neutral: float | None = None
    traced: bool | None = None
    shaping: bool | None = None
    placeholder: str | None = None
    shown: str | None = None


def setting(text: str, default: Any = ..., **traits: Any) -> Any:
    """Declare a setting, as a field of a spec or of an instrument.

    Args:
        text: Its help.
        default: Its value if none is given. Without one, the setting is required.
        **traits: Any of these.

            - `between` is a number's range. In its place, `parse` is a function from what the user
              wrote to the value, whose `ValueError` gives the remedy.
            - `neutral` is the value at which the part does what the default part does, as γ = 0 is
              stationary. A sweep runs such a cell with the default part.
            - `alias` is a second flag and key, and `symbol` is the label in figures.
            - `short` stands before the value in a folder's name, and `quiet` leaves a default value
              out of that name, unless it is a schedule's.
            - `traced` says whether `tempdiv.experiment` takes a JAX tracer for it, as it does for a
              float by default.
            - `shaping` says whether `--init-from` refuses to change it, as it does by default for a
              model's or a head's.
            - In `--help`, `placeholder` stands for the value, and `shown` describes a default of
              None.

    Returns:
        The field.
    """
    field = Field(default, description=text)
    field.metadata.append(Traits(**traits))
    return field


@dataclasses.dataclass(frozen=True)
class Setting:
    """A field of the spec `owner`, or of the general settings, where `chooser` is None."""

    name: str
    field: FieldInfo = dataclasses.field(compare=False)
    owner: type
    chooser: str | None = dataclasses.field(default=None, compare=False)

    @functools.cached_property
    def traits(self) -> Traits:
        return next((x for x in self.field.metadata if isinstance(x, Traits)), Traits())

    @property
    def types(self) -> tuple[Any, ...]:
        return get_args(self.field.annotation) or (self.field.annotation,)

    @property
    def words(self) -> list[str]:
        """Its name, and its alias if it has one."""
        return [word for word in (self.name, self.traits.alias) if word]

    @property
    def is_shipped(self) -> bool:
        return self.owner.__module__.startswith("tempdiv.")

    @property
    def gives_way(self) -> bool:
        """Whether a run can leave it at its default, so that a plugin's may have its name."""
        if self.field.is_required() or not self.is_shipped:
            return False
        return self.chooser is not None or self.traits.neutral is not None

    @property
    def flags(self) -> list[str]:
        """Every command has a --device of its own."""
        words = (word.replace("_", "-") for word in self.words)
        return ["--plugin-device" if word == "device" else f"--{word}" for word in words]

    @property
    def default(self) -> Any:
        """None also where a preset or the user must give it."""
        if self.field.is_required():
            return None
        return values.frozen(self.field.get_default(call_default_factory=True))

    @property
    def is_traced(self) -> bool:
        return float in self.types if self.traits.traced is None else self.traits.traced

    @property
    def is_shaping(self) -> bool:
        by_default = self.chooser in ("model", "head_type")
        return by_default if self.traits.shaping is None else self.traits.shaping

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.types if get_origin(self.field.annotation) is Literal else ()

    @property
    def description(self) -> str:
        return self.field.description or f"The {self.name.replace('_', ' ')}."

    def parse(self, value: Any) -> Any:
        """The value that a user means. A ValueError gives the remedy."""
        if self.choices:
            return choose(value, self.choices)
        if self.traits.between:
            parse_number = values.whole if int in self.types else values.within
            value = parse_number(value, *self.traits.between)
        else:
            parse = self.traits.parse or self._validate
            value = values.frozen(parse(value))
        if isinstance(value, float) and math.isinf(value) and value != self.traits.neutral:
            raise ValueError("give a finite number")
        return value

    def _validate(self, value: Any) -> Any:
        """By the field's type and pydantic's constraints. The result must survive being stored."""
        try:
            stored = self._adapter.dump_python(self._adapter.validate_python(value), mode="json")
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(reason[0].lower() + reason[1:]) from None
        if stored is None or (stored != self.traits.neutral and _is_unstorable(stored)):
            raise ValueError("give a finite number")
        return stored

    @functools.cached_property
    def _adapter(self) -> TypeAdapter:
        return TypeAdapter(self.field.rebuild_annotation())


def choose(value: Any, choices: Iterable[Any]) -> Any:
    """One of `choices`, in any case."""
    known = {str(choice).lower(): choice for choice in choices}
    if (text := str(value).lower()) not in known:
        raise ValueError(f"give {either(known.values())}")
    return known[text]


def _is_unstorable(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        return True
    return False
