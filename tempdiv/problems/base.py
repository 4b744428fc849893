"""The contract of a problem. Measurements ask it, and know no process or reference by name."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from tempdiv import bayes
from tempdiv._common.arrays import reals
from tempdiv.bayes import AbstractRegressor
from tempdiv.bayes.discrete import Counting, Retrieval
from tempdiv.bayes.simple import warm_up
from tempdiv.errors import InputError, either
from tempdiv.predictors import Reference
from tempdiv.priors import AbstractPrior, centred
from tempdiv.processes import AbstractProcess, Sequence, States
from tempdiv.processes.tokens import vocabulary

Result = TypeVar("Result")


class Roles(NamedTuple):
    """The names of a problem's two main references.

    Attributes:
        memorising: The one that knows the present task set.
        generalising: The one that knows only the prior.
    """

    memorising: str = "dmmse"
    generalising: str = "ridge"

    @property
    def share(self) -> str:
        """The metric that places a model between the two."""
        return f"{self.generalising}_share"


def label(reference: str) -> str:
    """A reference's name in a sentence, such as "dMMSE" for "dmmse"."""
    return {"dmmse": "dMMSE", "ar5": "AR(5)"}.get(reference, reference.replace("_", " "))


class Problem(eqx.Module):
    """A process under a prior. Every method is optional, and each opens some measurements.

    As it stands this is the problem of any process that has no other. If that is a path of states,
    it has the forecasts that need no model of it.

    Attributes:
        prior: Where tasks come from.
        process: What a task generates.
        roles: The names of the memorising and the generalising reference.
        applies_to: The kind of process for which a shipped problem is the default.
        blend: The references that a model is fitted as a mixture of. One with no role has the words
            for what it means to be nearest to it.
        tests: Which of the test conditions that not every problem has, such as `shift`, apply.
        prompt_arrays: The names of the arrays in a prompt's file.
    """

    prior: AbstractPrior
    process: Any
    roles: ClassVar[Roles] = Roles()
    applies_to: ClassVar[type[AbstractProcess]] = AbstractProcess
    blend: ClassVar[Mapping[str, str]] = {}
    tests: ClassVar[tuple[str, ...]] = ("shift",)
    prompt_arrays: ClassVar[tuple[str, ...]] = ("xs", "ys")

    @property
    def scale(self) -> int:
        """What divides a squared error, to set it beside a Δ. It is D if labels are real."""
        return 1 if vocabulary(self.process.tokeniser) else max(self.process.dim, 1)

    @property
    def generalises_exactly(self) -> bool:
        """Whether the generalising reference is the posterior mean, and not a mere baseline.

        By default it is taken to be so only in a problem that has a `generaliser`.
        """
        return self.generaliser() is not None

    def check_references(self) -> None:
        """Refuse, before a run starts, a process that the references plainly do not fit."""

    def new_task(self, key: PRNGKeyArray) -> Float[Array, "*n dim"]:
        """The task of one sequence, or its several tasks, drawn from the prior."""
        return self.process.draw_tasks(key, self.prior.sample)

    def shown(self, tasks: Float[Array, "*batch dim"]) -> Float[Array, "..."]:
        """Tasks as users give and get them, from the coordinates of the prior and the schedule."""
        return tasks

    def held(self, tasks: Float[ArrayLike, " M *task"], label: str = "`tasks`") -> Array:
        """The way back from `shown`, which refuses what is no task set."""
        if np.ndim(tasks) != 2:
            raise InputError(
                f"{label} has shape {np.shape(tasks)}: give (M, D), with a task in each row."
            )
        return jnp.asarray(tasks)

    def prompt(self, given: Any = None) -> Sequence:
        """A user's `prompt_arrays` as a sequence, checked. None gives one of no examples."""
        dim = self.process.dim
        if given is None:
            return Sequence.empty(dim)
        xs, ys = map(np.asarray, given)
        if ys.ndim != 1 or xs.shape != (len(ys), dim):
            raise InputError(
                f"The --prompt has xs of shape {xs.shape} and ys of shape {ys.shape}: "
                f"give (P, {dim}) and (P,), for P examples."
            )
        return Sequence(
            jnp.asarray(reals(xs, "The --prompt's xs")), jnp.asarray(reals(ys, "The --prompt's ys"))
        )

    def check_possible(self, prompt: Sequence, tasks: Float[Array, "M dim"]) -> None:
        """Refuse a prompt that none of `tasks` could give, since they then have no posterior."""

    def references(
        self, tasks: Float[Array, "M dim"], chances: Float[Array, " M"] | None = None
    ) -> dict[str, Reference]:
        """The predictors of every evaluation, by name. With M = ∞, `tasks` has no rows.

        `chances` are those of the tasks, and are given only if they are unequal. A problem that
        does not take them refuses such runs.
        """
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
    ) -> Float[Array, " *task"]:
        """The task behind a rollout, as it is `shown`, for predictive Monte Carlo."""
        raise self.lacking("estimate_task")

    def draw_inputs(self, key: PRNGKeyArray, length: int) -> Float[Array, "length D"]:
        """The inputs of a rollout. They must depend on neither the task nor the labels."""
        task_key, sequence_key = jax.random.split(key)
        return self.process.sample(sequence_key, self.new_task(task_key)).xs[:length]

    def memoriser(
        self, tasks: Float[Array, "M dim"], chances: Float[Array, " M"] | None = None
    ) -> bayes.Dmmse | Retrieval:
        """The exact rule for a task set, for rollouts after a prompt and for the memory window."""
        raise self.lacking("memoriser")

    def mirrored(self, tasks: Float[Array, "*batch dim"]) -> Float[Array, "*batch dim"]:
        """Other tasks that are as likely under the prior: the memory window's control."""
        return jnp.broadcast_to(2 * centred(self.prior)[1], tasks.shape) - tasks

    def generaliser(self) -> AbstractRegressor | Counting | None:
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

    def attention_targets(self, drawn: Sequence) -> dict[str, Bool[Array, "tokens tokens"]]:
        """For each kind of head that would help, the tokens at which each token would look."""
        return {}

    def distorted(self, **changes: float) -> "Problem":
        """The problem with one of its `tests` applied, such as other inputs or noise."""
        raise self.lacking("distorted")

    @classmethod
    def has(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Problem, method)

    def require(self, method: str) -> None:
        if not self.has(method):
            raise self.lacking(method)

    def require_test(self, name: str) -> None:
        if name not in self.tests:
            flag, *others = ("--" + x.replace("_", "-") for x in (name, *self.tests))
            raise InputError(
                f"{flag} does not apply to {type(self.process).__name__}: "
                f"leave it out, or use {either(others)}."
            )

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


def knowing(
    chances: Float[Array, " M"] | None, function: Callable[..., Result]
) -> Callable[..., Result]:
    """A problem's `references` or `memoriser`, which is told the tasks' chances if they differ."""
    if chances is None:
        return function
    if "chances" not in inspect.signature(function).parameters:
        raise InputError(
            f"The tasks have unequal chances, as with --zipf, and "
            f"{getattr(function, '__qualname__', 'the function of references')} would take them "
            "for equal: give it the argument `chances=None`, and weight each task by its own."
        )
    return functools.partial(function, chances=chances)


def pose(
    prior: AbstractPrior, process: AbstractProcess, kind: type[Problem] | None = None
) -> Problem:
    """Make the problem of a process under a prior.

    Args:
        prior: Where tasks come from.
        process: What a task generates.
        kind: The problem's class. By default it is the narrowest shipped one for the process.

    Returns:
        The problem.
    """
    return (kind or _narrowest(Problem, process))(prior, process)


def _narrowest(kind: type[Problem], process: AbstractProcess) -> type[Problem]:
    shipped = (x for x in kind.__subclasses__() if x.__module__.startswith("tempdiv."))
    return next(
        (_narrowest(x, process) for x in shipped if isinstance(process, x.applies_to)), kind
    )
