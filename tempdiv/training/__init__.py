"""Training, as pure functions of an experiment and a key."""

from tempdiv.training.experiment import Experiment, Measuring
from tempdiv.training.loop import History, advance_seeds, train, train_seeds
from tempdiv.training.measure import evaluate, snapshot
from tempdiv.training.optimiser import Adam
from tempdiv.training.step import TrainState, gradient, init, step

__all__ = [
    "Adam",
    "Experiment",
    "History",
    "Measuring",
    "TrainState",
    "advance_seeds",
    "evaluate",
    "gradient",
    "init",
    "snapshot",
    "step",
    "train",
    "train_seeds",
]
