"""Folders of runs whose shares are known, made without training."""

import numpy as np

import tempdiv
from tempdiv.config.naming import folder_name
from tempdiv.store import files
from tempdiv.store.folder import RunFolder, Status


def still_share(diversity):
    return 1 / (1 + 16 / np.asarray(diversity, float))


def write_run(root, share, off_line=0.0, skill=None, **settings):
    """Its skill is ¼ above its share unless it is given, so that both thresholds agree."""
    config = tempdiv.configure(**settings)
    folder = RunFolder(root / folder_name("small", config) / f"seed-{config.seed}")
    folder.write_config(config)
    for step, x in [(config.num_steps // 2, share / 2), (config.num_steps, share)]:
        own = {"ridge_share": x, "loss": 2 - x, "mse": 1, "mse_ridge": 1, "mse_dmmse": 1, "gap": 1}
        own |= {
            "skill": x + 0.25 if skill is None else skill,
            "off_line": off_line,
            "delta_ridge": (1 - x) ** 2 + 0.01,
            "delta_dmmse": x**2 + 0.01,
        }
        row = {f"{side}_{name}": y for side in ("id", "ood") for name, y in own.items()}
        files.append_json(folder.metrics, {"step": step, **row})
    folder.write_status(Status("done", config.num_steps))
    return folder
