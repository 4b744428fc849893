"""What the registry knows of anything that declares itself by a name."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from tempdiv.config.fields import Setting


class Declared(BaseModel):
    """A spec, an instrument or a test condition. The first line of its docstring is its help.

    `kind` is what it is in words, and `chooser` is the key under which the registry holds it.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    kind: ClassVar[str]
    chooser: ClassVar[str]
    name: ClassVar[str]

    @classmethod
    def is_shipped(cls) -> bool:
        """Whether it comes with tempdiv, and not from a plugin."""
        return cls.__module__.startswith("tempdiv.")


class Part(Declared):
    """What settling a configuration needs of a spec. `specs.Spec` explains each attribute."""

    shares: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}
    discrete: ClassVar[bool] = False

    def check(self, config: Any) -> None:
        """Raise an `InputError` if this part cannot work with the rest of the `Config`."""

    def check_sizes(self, config: Any) -> None:
        """The same for what its attributes declare, which holds whatever its `check` does."""

    @classmethod
    def uses(cls) -> tuple[str, ...]:
        """The names of the settings that it declares or shares."""
        return *cls.model_fields, *cls.shares

    @classmethod
    @functools.cache
    def declares(cls) -> list[Setting]:
        """Its own settings. A field that several specs inherit is one setting."""
        owners = {
            name: base for base in reversed(cls.__mro__) for name in inspect.get_annotations(base)
        }
        return [
            Setting(name, field, owners[name], cls.chooser)
            for name, field in cls.model_fields.items()
        ]


def summary(declared: type) -> str:
    """The first line of a class's docstring."""
    return inspect.cleandoc(declared.__doc__ or "").partition("\n")[0]
