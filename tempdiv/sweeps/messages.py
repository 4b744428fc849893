"""What a local launcher and its workers say to each other."""

import signal
from pathlib import Path
from typing import Any, NamedTuple

StoredRuns = dict[Path, dict[str, Any]]
"""Each run's folder, with its settings as a file has them. Reading those needs its plugins."""


class SetUp(NamedTuple):
    """The first order to a worker: the kind of device that it must have, and what it must load."""

    platform: str
    plugins: list[str]


class Train(NamedTuple):
    """Train these runs as a pack. The last answer is `Finished`."""

    runs: StoredRuns


class Check(NamedTuple):
    """See whether each of these runs could start. The answer is `Finished`, with no failures."""

    runs: StoredRuns
    must_fit: bool


class Time(NamedTuple):
    """Time a pack of these runs. The answer is a `Timing`."""

    runs: StoredRuns


class Progress(NamedTuple):
    steps: dict[Path, int]


class Measured(NamedTuple):
    path: Path
    row: dict[str, Any]


class Finished(NamedTuple):
    """The order is carried out, but for the runs that have a cause among the `failures`."""

    failures: dict[Path, str]


class Timing(NamedTuple):
    """The seconds to compile a pack's programs, and of one run's update and its evaluation."""

    compiling: float
    update: float
    evaluation: float


class Failed(NamedTuple):
    """The whole order has failed, and the worker waits for another."""

    cause: str


class Died(NamedTuple):
    """The worker's process has ended with this status, which is negative for a signal."""

    status: int

    @property
    def cause(self) -> str:
        if self.status == -signal.SIGKILL:
            return "its worker was killed, as happens when memory runs out"
        if self.status < 0:
            return f"its worker died of {signal.Signals(-self.status).name}"
        return f"its worker died with status {self.status}"


Order = Train | Check | Time
Answer = Progress | Measured | Finished | Timing | Failed | Died
