"""`tempdiv show`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .output import AsJson, print_json
from .status import describe


def show(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its seeds'.", metavar="RUN")],
    as_json: AsJson = False,
) -> None:
    """Print a run's settings.

    They are TOML that `train --config` takes, with the run's state and last metrics as comments.

    Example: tempdiv show runs/first
    """
    from tempdiv.store.configuring import as_file, as_toml, stored

    config, folders = stored(run.parent if run.name in ("ckpt.eqx", "config.json") else run)
    settings = as_file(config) | ({"seeds": len(folders)} if len(folders) > 1 else {})
    reports: list[dict[str, Any]] = []
    comments = []
    for folder in folders:
        status = folder.status()
        last = {} if status.state == "damaged" else (folder.rows() or [{}])[-1]
        reports.append({"run": str(folder.path), "state": status.state, "metrics": last})
        comments.append(describe(str(folder.path), status))
        comments += [f"  {name} = {x:.6g}" for name, x in last.items() if x is not None]
    if as_json:
        print_json({"settings": settings, "runs": reports})
    else:
        print(as_toml(settings, comments), end="")
