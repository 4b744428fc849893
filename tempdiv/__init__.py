"""How the distribution of training tasks decides what a transformer learns in context.

Names are imported on first use, so importing tempdiv neither starts JAX nor changes its settings.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tempdiv import (
        analysis,
        bayes,
        devices,
        distributions,
        models,
        plots,
        predictors,
        priors,
        processes,
        schedules,
        training,
    )
    from tempdiv.devices import use_all_cores
    from tempdiv.errors import InputError
    from tempdiv.plots import plot
    from tempdiv.runs.checkpoint import Checkpoint, load, save
    from tempdiv.runs.config import Config
    from tempdiv.runs.driver import run
    from tempdiv.runs.evaluation import evaluate
    from tempdiv.runs.experiment import experiment
    from tempdiv.runs.layers import configure
    from tempdiv.runs.memory import memory
    from tempdiv.runs.origin import going_on
    from tempdiv.runs.readout import pmc
    from tempdiv.runs.signals import Interrupted
    from tempdiv.sweeps.experiments import run_experiments
    from tempdiv.sweeps.grid import read_sweep
    from tempdiv.sweeps.local import run_sweep
    from tempdiv.sweeps.posteriors import measure_posteriors
    from tempdiv.sweeps.shifts import shifts
    from tempdiv.sweeps.tables import histories, results
    from tempdiv.training import Experiment, Measuring, train, train_seeds

_HOMES = {
    "devices": ["use_all_cores"],
    "errors": ["InputError"],
    "plots": ["plot"],
    "runs.checkpoint": ["Checkpoint", "load", "save"],
    "runs.config": ["Config"],
    "runs.driver": ["run"],
    "runs.evaluation": ["evaluate"],
    "runs.experiment": ["experiment"],
    "runs.layers": ["configure"],
    "runs.memory": ["memory"],
    "runs.origin": ["going_on"],
    "runs.readout": ["pmc"],
    "runs.signals": ["Interrupted"],
    "sweeps.experiments": ["run_experiments"],
    "sweeps.grid": ["read_sweep"],
    "sweeps.local": ["run_sweep"],
    "sweeps.posteriors": ["measure_posteriors"],
    "sweeps.shifts": ["shifts"],
    "sweeps.tables": ["histories", "results"],
    "training": ["Experiment", "Measuring", "train", "train_seeds"],
}

__all__ = [
    "Checkpoint",
    "Config",
    "Experiment",
    "InputError",
    "Interrupted",
    "Measuring",
    "analysis",
    "bayes",
    "configure",
    "devices",
    "distributions",
    "evaluate",
    "experiment",
    "going_on",
    "histories",
    "load",
    "measure_posteriors",
    "memory",
    "models",
    "plot",
    "plots",
    "pmc",
    "predictors",
    "priors",
    "processes",
    "read_sweep",
    "results",
    "run",
    "run_experiments",
    "run_sweep",
    "save",
    "schedules",
    "shifts",
    "train",
    "train_seeds",
    "training",
    "use_all_cores",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tempdiv.{home}"), name)
    if name in __all__:
        return importlib.import_module(f"tempdiv.{name}")
    raise AttributeError(f"module 'tempdiv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
