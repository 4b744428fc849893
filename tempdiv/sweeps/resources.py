"""What a Slurm job asks for, from the flags of `tempdiv sweep`."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from tempdiv.config.values import count
from tempdiv.errors import InputError
from tempdiv.hardware import Hardware
from tempdiv.sweeps.grid import Sweep
from tempdiv.sweeps.packs import plan

# Options of sbatch that a job depends on, or that a flag sets.
_TAKEN = dict.fromkeys(["wrap", "array", "signal", "dependency", "output", "nodes", "ntasks"], "")
_TAKEN |= {"no-requeue": "", "time": "--time", "cpus-per-task": "--cpus"}
# A login node cannot ask. A job on a smaller device divides its pack further.
_DEVICE_BYTES = 30 * 10**9


@dataclasses.dataclass(frozen=True)
class Resources:
    """What each job asks for, and how many may run at once. `time` is in minutes.

    `gpus` may name a type, as in a100:1. `options` are any others of sbatch's.
    """

    partition: str | None = None
    time: int = 240
    gpus: int | str = 0
    cpus: int = 1
    mem: str | None = None
    account: str | None = None
    concurrency: int = 64
    options: tuple[str, ...] = ()
    device: str = "auto"
    pack: int | None = None

    @classmethod
    def parse(cls, **asked: Any) -> "Resources":
        """From flags' text. A time may also be H:MM:SS or D-H:MM:SS, as in Slurm."""
        if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(asked.get("time"))):
            days, hours, minutes, seconds = (int(x or 0) for x in clock.groups())
            asked["time"] = (24 * days + hours) * 60 + minutes + (seconds > 0)
        for name in asked.keys() & {"time", "cpus", "concurrency"}:
            asked[name] = count(f"--{name}", asked[name], 1, 10**6)
        if "gpus" in asked:
            kind, colon, number = str(asked["gpus"]).rpartition(":")
            if not re.fullmatch(r"[\w.-]+:|", kind + colon) or not number.isdecimal():
                raise InputError(
                    f"--gpus is {asked['gpus']}: give a count, or TYPE:COUNT as in a100:1."
                )
            asked["gpus"] = f"{kind}:{int(number)}" if kind and int(number) else int(number)
        if asked.get("gpus"):
            if (device := asked.get("device", "auto")) not in ("auto", "gpu"):
                raise InputError(f"--gpus does not apply with --device {device}: leave one out.")
            asked["device"] = "gpu"
        asked["options"] = _options(asked.get("options", ()), asked)
        return cls(**asked)

    def packs(self, sweep: Sweep) -> list[list[str]]:
        """The runs of each job."""
        platform = "cpu" if self.device == "auto" else self.device
        return plan(sweep.runs, Hardware(platform, memory=_DEVICE_BYTES), self.pack)


def _options(texts: Iterable[str], asked: dict[str, Any]) -> tuple[str, ...]:
    """Each KEY=VALUE, or bare KEY, as an argument of sbatch."""
    flags = {"partition": "partition", "account": "account", "mem": "mem", "gres": "gpus"}
    taken = _TAKEN | {key: f"--{flag}" for key, flag in flags.items() if asked.get(flag)}
    found = []
    for text in texts:
        key, equals, value = text.lstrip("-").partition("=")
        if not re.fullmatch(r"[a-z][a-z-]+", key := key.replace("_", "-")):
            raise InputError(f"--slurm-option is {text}: give KEY=VALUE, such as qos=long.")
        if key in taken:
            raise InputError(f"--slurm-option {key} is set by {taken[key] or 'tempdiv'} already.")
        taken[key] = "another --slurm-option"
        found.append(f"--{key}{equals}{value}")
    return tuple(found)
