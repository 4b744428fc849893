"""Folders of runs whose shares are known, made without training."""

import numpy as np

import tempdiv
from tempdiv.config.naming import folder_name
from tempdiv.config.registry import PARTS
from tempdiv.store import files
from tempdiv.store.folder import RunFolder, Status


def stationary_share(diversity):
    return 1 / (1 + 16 / np.asarray(diversity, float))


def write_run(root, share, off_line=0.0, skill=None, **settings):
    """Its skill is ¼ above its share unless it is given, so that both thresholds agree."""
    config = tempdiv.configure(**settings)
    folder = RunFolder(root / folder_name("small", config) / f"seed-{config.seed}")
    return finish(folder, config, share, off_line, skill)


def finish(folder, config, share, off_line=0.0, skill=None):
    """Fill the folder as if its run had ended with this share."""
    is_on_tokens = PARTS["process"][config.process].discrete
    narrow, broad = ("memorising", "generalising") if is_on_tokens else ("dmmse", "ridge")
    folder.write_config(config)
    if is_on_tokens:
        folder.write_references((narrow, broad), 1)
    for step, x in [(config.num_steps // 2, share / 2), (config.num_steps, share)]:
        own = {
            f"{broad}_share": x,
            "loss": 2 - x,
            "mse": 1,
            f"mse_{broad}": 1,
            f"mse_{narrow}": 1,
            "gap": 1,
            "skill": x + 0.25 if skill is None else skill,
            "off_line": off_line,
            f"delta_{broad}": (1 - x) ** 2 + 0.01,
            f"delta_{narrow}": x**2 + 0.01,
        }
        row = {f"{side}_{name}": y for side in ("id", "ood") for name, y in own.items()}
        files.append_json(folder.metrics, {"step": step, **row})
    folder.write_status(Status("done", config.num_steps))
    return folder


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(files.to_json(row) + "\n" for row in rows))
