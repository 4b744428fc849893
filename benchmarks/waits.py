"""How long each command takes, with an empty cache of compiled code and then with a full one.

python benchmarks/waits.py [--csv FILE] [NAME ...]

A command that reads a run needs `train` among the names, and `plot` needs `sweep`.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from tempdiv.store.csv_files import write_csv

GRID = """
preset = "small-urn"
num_steps = 200
seeds = 5

[grid]
M = [4, 8, 16, 32, 64]
R = [1, 100]
"""

COMMANDS = {
    "help": "--help",
    "tiny": "train --num-steps 20",
    "train": "train --M 12 --out run",
    "finished": "train --M 12 --out run",
    "eval": "eval run --length 4,8,12",
    "pmc": "pmc run",
    "dry-run": "sweep tracking --scale paper --dry-run",
    "sweep": "sweep ../grid.toml --out grid",
    "plot": "plot grid",
    "threshold": "threshold --preset small-urn --R 100 --versus R=1",
}


def seconds(command: str, folder: Path, cache: Path) -> float:
    folder.mkdir(exist_ok=True)
    began = time.perf_counter()
    subprocess.run(
        ["tempdiv", *shlex.split(command)],
        cwd=folder,
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(COMMANDS))
    parser.add_argument("--csv", type=Path, help="Write the times to this table too.")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "grid.toml").write_text(GRID)
        for name in arguments.names:
            # Each turn has its own folder of runs, so the second repeats all but the compiling.
            times = {
                turn: seconds(COMMANDS[name], Path(scratch, turn), Path(scratch, "cache", name))
                for turn in ("first", "later")
            }
            print(f"{name:10} {times['first']:6.1f} s, later {times['later']:6.1f} s", flush=True)
            rows.append({"name": name, "command": COMMANDS[name], **times})
    if arguments.csv:
        write_csv(pd.DataFrame(rows), arguments.csv)


if __name__ == "__main__":
    main()
