"""What training carries from one update to the next."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Float, PyTree

from tempdiv.predictors import AbstractPredictor
from tempdiv.schedules import Start


class TrainState(eqx.Module):
    """A model, its optimiser's state, the schedule's state, and the loss of the last batch.

    Every leaf is an array, so that a state can be scanned, stacked and saved. A model's other
    leaves, such as the activation of `eqx.nn.MLP`, are kept apart from its `weights`.

    Args:
        model: The model.
        opt_state: Its optimiser's state.
        task_state: The schedule's state.
        loss: The loss of the last batch.
        start: How the run starts, if not from its key alone.
        average: A moving average of the model's weights, if the run keeps one.
    """

    weights: PyTree
    opt_state: PyTree
    task_state: Any
    loss: Float[Array, "*seeds"]
    start: Start | None
    average: PyTree
    _others: tuple[tuple[Any, ...], Any] | None = eqx.field(static=True, repr=False)

    def __init__(
        self,
        model: AbstractPredictor,
        opt_state: PyTree,
        task_state: Any,
        loss: Float[Array, "*seeds"],
        start: Start | None = None,
        average: PyTree = None,
    ):
        self.weights, others = eqx.partition(model, eqx.is_array)
        leaves, structure = jax.tree.flatten(others)
        self._others = (tuple(leaves), structure) if leaves else None
        self.opt_state = opt_state
        self.task_state = task_state
        self.loss = loss
        self.start = start
        self.average = average

    @property
    def model(self) -> AbstractPredictor:
        """The run's model, which has the averaged weights if the run keeps those."""
        if self.average is None:
            return self.unaveraged
        return eqx.combine(self.average, self.unaveraged)

    @property
    def unaveraged(self) -> AbstractPredictor:
        """The model that the optimiser moves."""
        if self._others is None:
            return self.weights
        leaves, structure = self._others
        return eqx.combine(self.weights, structure.unflatten(leaves))

    def with_tasks(self, task_state: Any, start: Start | None) -> "TrainState":
        """The same model and optimiser, under another state of the schedule."""
        return TrainState(
            self.unaveraged, self.opt_state, task_state, self.loss, start, self.average
        )

    @property
    def tasks(self) -> Float[Array, "*seeds M dim"]:
        """The tasks that the last update trained on."""
        return self.task_state.tasks

    @property
    def pool(self) -> Float[Array, "*seeds P dim"] | None:
        """The tasks that those are part of, under a schedule such as `Cycle`."""
        return getattr(self.task_state, "pool", None)
