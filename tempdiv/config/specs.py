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
    from tempdiv.training.experiment import Metric
    from tempdiv.training.optimiser import AbstractOptimiser


class Spec(Part):
    """Gives a part of a run a name and settings.

    A subclass with a `name` is known once it is defined.

    Attributes:
        name: What chooses it on the command line.
        shares: The settings of other parts that this one reads too, from the configuration.
        defaults: Values for any settings, which replace the preset's if that has another part.
        discrete: Of a problem or a prior, whether its tasks are rows of probabilities, as on
            tokens. Of a head, whether it predicts tokens or classes.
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
        return next((own for own in cls.declares() if {int, float} & set(own.types)), None)


class PriorSpec(Spec):
    """Declares a prior over tasks. `--prior` chooses it."""

    kind: ClassVar[str] = "prior"
    chooser: ClassVar[str] = "prior"

    @abc.abstractmethod
    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        """A prior on tasks of the size `process.task_dim`."""


class ScheduleSpec(Spec):
    """Declares a way for tasks to drift.

    `--nonstat` chooses it, and so does giving one of its settings.

    Attributes:
        start_size: The setting that counts the rows of `--tasks`.
    """

    kind: ClassVar[str] = "schedule"
    chooser: ClassVar[str] = "nonstat"
    start_size: ClassVar[str] = "task_diversity"

    @abc.abstractmethod
    def build(self, config: "Config", prior: "AbstractPrior") -> "AbstractSchedule":
        """A schedule of `config.num_tasks` tasks."""


class ProblemSpec(Spec):
    """Declares a problem: a process and its references. `--process` chooses it.

    Attributes:
        task_size: The setting, if any, that is the length of a row of `--tasks`.
        tokens_per_example: That of its tokeniser, for estimating memory and time.
        classifies: Whether the labels of its inputs are classes. It then takes a categorical head,
            and keeps its prior.
        diversity_unit: The setting, if any, of which M must be a multiple.
    """

    kind: ClassVar[str] = "problem"
    chooser: ClassVar[str] = "process"
    task_size: ClassVar[str | None] = None
    tokens_per_example: ClassVar[int] = 2
    classifies: ClassVar[bool] = False
    diversity_unit: ClassVar[str | None] = None

    @abc.abstractmethod
    def build(self, config: "Config") -> "AbstractProcess":
        """A process with `config.num_examples` examples in a sequence."""

    def unit(self, config: "Config") -> int:
        """The number of which M must be a multiple."""
        return getattr(config, self.diversity_unit) if self.diversity_unit else 1

    def check_sizes(self, config: "Config") -> None:
        if self.diversity_unit and config.num_tasks % (unit := self.unit(config)):
            raise InputError(
                f"{registry.flag('task_diversity')} is {config.num_tasks}, which --process "
                f"{self.name} deals into {unit} equal groups: give a multiple of "
                f"{registry.flag(self.diversity_unit)} {unit}."
            )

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
    """Declares a head, which reads a model's outputs as a prediction. `--head-type` chooses it.

    Attributes:
        samples: Whether its predictions are distributions, as rollouts need.
    """

    kind: ClassVar[str] = "head"
    chooser: ClassVar[str] = "head_type"
    samples: ClassVar[bool] = True

    @abc.abstractmethod
    def build(self, config: "Config") -> "AbstractHead": ...


class Size(NamedTuple):
    """Rough counts of a model, for estimating its memory and time.

    Attributes:
        weights: Its weights.
        activations: The numbers that it holds for one sequence.
        multiplications: Those of one sequence's forward pass.
    """

    weights: int
    activations: int
    multiplications: int


class ModelSpec(Spec):
    """Declares a model. `--model` chooses it."""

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
    """Declares an optimiser. `--optimiser` chooses it."""

    kind: ClassVar[str] = "optimiser"
    chooser: ClassVar[str] = "optimiser"

    @abc.abstractmethod
    def build(
        self, config: "Config", rate: Callable[[Any], "Array"]
    ) -> "AbstractOptimiser | optax.GradientTransformation":
        """`rate` is the learning rate at each update, with its warm-up and its decay."""


class MetricSpec(Spec):
    """Declares a number for each evaluation. `--metrics` chooses it.

    Its column has its name, with _ for -.
    """

    kind: ClassVar[str] = "metric"
    chooser: ClassVar[str] = "metrics"

    @abc.abstractmethod
    def build(self, config: "Config", process: "AbstractProcess") -> "Metric":
        """A function from the model and the present tasks to one number. JAX traces it."""
