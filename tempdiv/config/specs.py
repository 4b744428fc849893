"""How a part declares itself. A subclass with a `name` is known from the moment it is defined.

Its fields are its settings, and the first line of its docstring is its help. A `build` that imports
JAX only when called keeps `--help` quick.
"""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tempdiv.config import registry
from tempdiv.config.fields import Setting
from tempdiv.config.part import Part
from tempdiv.errors import InputError

if TYPE_CHECKING:
    import optax
    from jaxtyping import Array, PRNGKeyArray

    from tempdiv.config.configuration import Config
    from tempdiv.models import AbstractHead
    from tempdiv.predictors import AbstractPredictor
    from tempdiv.priors import AbstractPrior
    from tempdiv.problems import Problem
    from tempdiv.processes import AbstractProcess
    from tempdiv.schedules import AbstractSchedule
    from tempdiv.training import Adam, Metric


class Spec(Part):
    """What every kind of spec has.

    `shares` names the settings of other parts that this one reads too, from the configuration.
    `defaults` are values for any settings, which replace the preset's if that has another part.
    A problem, its prior and its head must agree on whether they are `discrete`: for tokens.
    """

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in vars(cls):
            registry.add(cls)
        elif "build" in vars(cls) and "kind" not in vars(cls):
            raise InputError(f'{cls.__name__} has no name: add a line such as name = "mine".')

    @classmethod
    def axis(cls) -> Setting | None:
        """The setting along which figures compare this part's runs: by default its first number."""
        own = (registry.settings()[name] for name in registry.uses(cls) if name in cls.model_fields)
        return next((x for x in own if {int, float} & set(x.types)), None)


class PriorSpec(Spec):
    """Chosen by `--prior`."""

    kind: ClassVar[str] = "prior"
    chooser: ClassVar[str] = "prior"

    @abc.abstractmethod
    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        """A prior on tasks of the size `process.task_dim`."""


class ScheduleSpec(Spec):
    """Chosen by `--nonstat`, or by giving one of its settings.

    `start_size` is the setting that counts the rows of `--tasks`.
    """

    kind: ClassVar[str] = "schedule"
    chooser: ClassVar[str] = "nonstat"
    start_size: ClassVar[str] = "task_diversity"

    @abc.abstractmethod
    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        """A schedule of `config.num_tasks` tasks."""


class ProblemSpec(Spec):
    """Chosen by `--process`. `task_size` is the setting, if any, that is a row's length."""

    kind: ClassVar[str] = "problem"
    chooser: ClassVar[str] = "process"
    task_size: ClassVar[str | None] = None
    tokens_per_example: ClassVar[int] = 2

    @abc.abstractmethod
    def build(self, config: "Config") -> "AbstractProcess":
        """A process with `config.num_examples` examples in a sequence."""

    @classmethod
    def problem(cls) -> "type[Problem] | None":
        """The class with its references. By default, the shipped one that fits its process."""
        return None

    @classmethod
    def offers(cls, method: str) -> bool:
        """Whether its problem may have an optional method. A spec can tell without JAX."""
        problem = cls.problem()
        return problem is None or problem.has(method)


class HeadSpec(Spec):
    """Chosen by `--head-type`. Rollouts need one that `samples` labels."""

    kind: ClassVar[str] = "head"
    chooser: ClassVar[str] = "head_type"
    samples: ClassVar[bool] = True

    @abc.abstractmethod
    def build(self, config: "Config") -> "AbstractHead": ...


class Size(NamedTuple):
    """Rough counts: a model's weights and, for one sequence, activations and multiplications."""

    weights: int
    activations: int
    multiplications: int


class ModelSpec(Spec):
    """Chosen by `--model`."""

    kind: ClassVar[str] = "model"
    chooser: ClassVar[str] = "model"

    @abc.abstractmethod
    def build(
        self, config: "Config", process: "AbstractProcess", head: "AbstractHead"
    ) -> Callable[["PRNGKeyArray"], "AbstractPredictor"]:
        """A function from a key to a new model."""

    def size(self, config: "Config") -> Size:
        """For refusing a run that cannot fit, and for a dry run's estimate."""
        return Size(0, 0, config.num_examples)


class OptimiserSpec(Spec):
    """Chosen by `--optimiser`."""

    kind: ClassVar[str] = "optimiser"
    chooser: ClassVar[str] = "optimiser"

    @abc.abstractmethod
    def build(
        self, config: "Config", rate: Callable[[Any], "Array"]
    ) -> "Adam | optax.GradientTransformation":
        """`rate` is the learning rate at each update, with its warm-up and its decay."""


class MetricSpec(Spec):
    """Chosen by `--metrics`. Its column has its name, with _ for -."""

    kind: ClassVar[str] = "metric"
    chooser: ClassVar[str] = "metrics"

    @abc.abstractmethod
    def build(self, config: "Config", process: "AbstractProcess") -> "Metric":
        """A function from the model and the present tasks to one number. JAX traces it."""
