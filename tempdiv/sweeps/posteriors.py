"""A sweep with `train = false`, which measures each configuration's exact posterior instead."""

import os
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from tempdiv import analysis, training
from tempdiv.keys import Stream
from tempdiv.runs import files
from tempdiv.runs.build import build
from tempdiv.sweeps import tables
from tempdiv.sweeps.grid import Sweep


def measure_posteriors(
    sweep: Sweep,
    out: str | os.PathLike,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Path:
    """Write `posteriors/NAME.csv`: `concentration` by run, `shift` and number of `examples`."""
    path = Path(out, "posteriors", f"{sweep.name}.csv")
    files.make_folder(path.parent)
    parts = []
    for done, config in enumerate(sweep.runs.values(), 1):
        experiment, key = build(config), Stream.SHIFTED.key(jax.random.key(config.seed))
        prior, process = experiment.schedule.prior, training.regression_of(experiment)
        for shift in config.shift or [0.0]:
            curves = analysis.concentration(
                key, prior, process, np.float32(shift), config.eval_batch_size
            )
            place = {"shift": shift, "examples": range(1, config.num_examples + 1)}
            parts.append(pd.DataFrame(tables.settings(config) | place | jax.device_get(curves)))
        on_progress(done, len(sweep.runs))
    with files.replacing(path) as file:
        pd.concat(parts).to_csv(file, index=False, float_format="%.6g")
    return path
