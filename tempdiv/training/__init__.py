"""The top of the mathematics wing: training, as pure functions of an experiment and a key."""

from tempdiv.training.diversity import effective_diversity
from tempdiv.training.experiment import Experiment, Measuring, Phase, Scaled
from tempdiv.training.loop import train, train_seeds
from tempdiv.training.measure import attention, evaluate
from tempdiv.training.optimiser import Adam, Sgd
from tempdiv.training.phases import enter
from tempdiv.training.snapshots import snapshot
from tempdiv.training.state import TrainState
from tempdiv.training.step import init, step

__all__ = [
    "Adam",
    "Experiment",
    "Measuring",
    "Phase",
    "Scaled",
    "Sgd",
    "TrainState",
    "attention",
    "effective_diversity",
    "enter",
    "evaluate",
    "init",
    "snapshot",
    "step",
    "train",
    "train_seeds",
]
