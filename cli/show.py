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
    from tempdiv.store.configuring import as_file, as_toml, stored_config

    if run.name in ("ckpt.eqx", "config.json"):
        run = run.parent
    config, folders = stored_config(run)
    settings = as_file(config)
    if len(folders) > 1:
        settings = settings | {"seeds": len(folders)}
    reports: list[dict[str, Any]] = []
    comments = []
    for folder in folders:
        status = folder.status()
        last = {} if status.state == "damaged" else folder.lines().last()
        reports.append({"run": str(folder.path), "state": status.state, "metrics": last})
        comments.append(describe(str(folder.path), status))
        comments += [f"  {name} = {value:.6g}" for name, value in last.items() if value is not None]
    if as_json:
        print_json({"settings": settings, "runs": reports})
    else:
        print(as_toml(settings, comments), end="")
