"""The contract of a problem. Measurements ask it, and know no process or reference by name."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv import bayes
from tempdiv.bayes import AbstractRegressor, Reference
from tempdiv.bayes.simple import warm_up
from tempdiv.errors import InputError
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess, Sequence, States


class Roles(NamedTuple):
    """The names of the reference that knows the task set, and of the one that knows the prior."""

    memorising: str = "dmmse"
    generalising: str = "ridge"

    @property
    def share(self) -> str:
        """The metric that places a model between the two."""
        return f"{self.generalising}_share"


def label(reference: str) -> str:
    """A reference's name in prose."""
    return {"dmmse": "dMMSE", "ar5": "AR(5)"}.get(reference, reference.replace("_", " "))


class Problem(eqx.Module):
    """A process under a prior. Every method is optional, and each opens some measurements.

    As it stands this is the problem of any process that has no other. If that is a path of states,
    it has the forecasts that need no model of it.
    """

    prior: AbstractPrior
    process: Any
    roles: ClassVar[Roles] = Roles()
    applies_to: ClassVar[type[AbstractProcess]] = AbstractProcess

    def references(self, tasks: Float[Array, "M dim"]) -> dict[str, Reference]:
        """The predictors of every evaluation, by name. With M = ∞, `tasks` has no rows."""
        if isinstance(self.process.tokeniser, States):
            return {"last_value": bayes.last_value, "running_mean": bayes.running_mean}
        return {}

    def baselines(self) -> dict[str, Reference]:
        """The dearer ones that an evaluation under shift adds."""
        if isinstance(self.process.tokeniser, States) and self.process.num_examples > warm_up(5):
            return {"ar5": bayes.autoregression}
        return {}

    def estimate_task(
        self, xs: Float[Array, "L D"], ys: Float[Array, " L"]
    ) -> Float[Array, " dim"]:
        """The task behind a rollout, for predictive Monte Carlo."""
        raise self.lacking("estimate_task")

    def draw_inputs(self, key: PRNGKeyArray, length: int) -> Float[Array, "length D"]:
        """The inputs of a rollout. They must depend on neither the task nor the labels."""
        task_key, sequence_key = jax.random.split(key)
        return self.process.sample(sequence_key, self.prior.sample(task_key)).xs[:length]

    def memoriser(self, tasks: Float[Array, "M dim"]) -> bayes.Dmmse:
        """The exact rule for a task set, for rollouts after a prompt and for the memory window."""
        raise self.lacking("memoriser")

    def generaliser(self) -> AbstractRegressor | None:
        """The exact rule for the prior, where that has a closed form."""
        return None

    def posteriors(
        self, key: PRNGKeyArray, drawn: Sequence, seen: Float[Array, "K n"]
    ) -> tuple[Float[Array, "dim n"], Float[Array, "dim n"]]:
        """The task's mean, and a draw of it, given the examples in each column of `seen`."""
        raise self.lacking("posteriors")

    def divergence(
        self, task: Float[Array, " dim"], truth: Float[Array, " dim"], order: float
    ) -> Float[Array, ""]:
        """The Rényi divergence between two tasks, per example. It goes with `posteriors`."""
        raise self.lacking("divergence")

    def distorted(self, **changes: float) -> AbstractProcess:
        """The process with other inputs or noise, as in `processes.Distorted`."""
        raise self.lacking("distorted")

    @classmethod
    def has(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Problem, method)

    def require(self, method: str) -> None:
        if not self.has(method):
            raise self.lacking(method)

    def lacking(self, method: str) -> InputError:
        work = {
            "estimate_task": "Predictive Monte Carlo",
            "memoriser": "A memory window, or a rollout after a prompt,",
            "distorted": "Changing the inputs or labels",
        }.get(method, "Measuring the exact posterior")
        return InputError(
            f"{work} needs regression, or another problem with `{method}`, not "
            f"{type(self.process).__name__}. Measure this model with `tempdiv eval --shift`, or "
            "with `tempdiv.evaluate` if it was made from parts."
        )


def pose(
    prior: AbstractPrior, process: AbstractProcess, kind: type[Problem] | None = None
) -> Problem:
    """The problem of this `kind` or, without one, the shipped problem that applies to `process`."""
    shipped = (x for x in Problem.__subclasses__() if x.__module__.startswith("tempdiv."))
    kind = kind or next((x for x in shipped if isinstance(process, x.applies_to)), Problem)
    return kind(prior, process)
