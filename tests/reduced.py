"""Makes the manual's samples small enough to run as they are written."""

import math
import os
import re
from pathlib import Path

import numpy as np
from synthetic import finish, stationary_share

from tempdiv.config import settling
from tempdiv.config.values import frozen
from tempdiv.store.folder import RunFolder
from tempdiv.studies import grids
from tempdiv.studies.law.fit import WINDOWS
from tempdiv.studies.law.series import curve
from tempdiv.sweeps import local

MOST = {
    **dict.fromkeys(["num_steps", "batch_size", "embed_size", "mlp_size"], 8),
    **dict.fromkeys(["eval_batch_size", "pmc_rollouts"], 8),
    "num_blocks": 1,
}

# Thresholds need many trained models, so these studies get made-up results.
MADE_UP = ["mala", "resample", "urn", "markov", "thresholds", "architectures", "forecast"]

# A forecast needs two seeds, and results that follow the law.
FORECAST = ["architectures", "forecast"]

# The others train the runs whose names match, or else their first run.
TRAINED = {"development": "M8_(stationary|resample_R100)/", "tracking": "M8_mala_gamma0.1/"}


def shrink_runs(monkeypatch):
    """Every run gets a tiny model and a few steps, whatever it asks for."""
    settle = settling.settle

    def settle_and_shrink(stack, *tasks_shape):
        values = settle(stack, *tasks_shape)
        if not tasks_shape:  # One phase, whose run is shrunk after it.
            return values
        most = MOST | ({"num_steps": math.inf} if values.get("extended_from") else {})
        if phases := values.get("phase"):
            values["phase"] = frozen([{**x, "num_steps": 4} for x in phases])
            most["num_steps"] = 4 * len(phases)
        if (values.get("keep_checkpoints") or "").startswith("at:"):
            values["keep_checkpoints"] = "at:0,2,4"
        if values.get("pmc_window"):
            values["pmc_window"] = (0, 4, 2, *values["pmc_window"][3:])
        return values | {x: min(values[x], most[x]) for x in most if values.get(x)}

    monkeypatch.setattr(settling, "settle", settle_and_shrink)


def made_up_share(study, config):
    """For a forecast, that of the law with a window of 2 steps."""
    if study in FORECAST:
        diversity = np.interp(2, WINDOWS, curve(config, "sharp"))
    elif study.startswith("threshold-") and config.num_resamples:
        diversity = config.task_diversity * config.num_resamples**0.25
    else:
        diversity = config.task_diversity * (1 if config.nonstat == "none" else 3)
    return float(stationary_share(diversity))


def shrink_studies(monkeypatch):
    """A study keeps one seed or two, and trains at most two runs."""
    read_sweep, run_allocated = grids.read_sweep, local.run_allocated

    def read_a_part(source, scale=None):
        sweep = read_sweep(source, scale)
        if source not in grids.STUDIES:
            return sweep
        first_seed = min(config.seed for config in sweep.runs.values())
        last_seed = first_seed + (source in FORECAST)
        names = [name for name, config in sweep.runs.items() if config.seed <= last_seed]
        if source in TRAINED:
            names = [name for name in names if re.search(TRAINED[source], name)]
        elif source not in MADE_UP:
            names = names[:1]
        return sweep.model_copy(update={"runs": {name: sweep.runs[name] for name in names}})

    def make_up_and_run(sweep, root, *others, **callbacks):
        is_made_up = sweep.name in MADE_UP or sweep.name.startswith("threshold-")
        for name, config in sweep.runs.items():
            if is_made_up and not (root / name).exists():
                finish(RunFolder(root / name), config, made_up_share(sweep.name, config))
        return run_allocated(sweep, root, *others, **callbacks)

    monkeypatch.setattr(grids, "read_sweep", read_a_part)
    monkeypatch.setattr(local, "run_allocated", make_up_and_run)


def pretend_to_be_a_cluster(monkeypatch):
    """Slurm's commands accept every job and run none, and JAX seems to have a GPU plugin."""
    folder = Path("slurm-commands").absolute()
    folder.mkdir()
    for name, body in {"sbatch": "echo $$", "squeue": "", "scontrol": ""}.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setattr("tempdiv.devices.hardware._is_supported", lambda device: True)
