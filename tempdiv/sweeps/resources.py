"""What a Slurm job asks for, from the flags of `tempdiv sweep`."""

import dataclasses
import os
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
_CLUSTERS = ("--clusters=", "--cluster=")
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
        if asked.get("device", "auto") == "auto" and _asks_for_gpus(asked["options"]):
            asked["device"] = "gpu"
        return cls(**asked)

    @property
    def first_cluster(self) -> str | None:
        """Of those that sbatch is told to choose from, if it is."""
        variables = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
        named = [x.partition("=")[2] for x in self.options if x.startswith(_CLUSTERS)]
        return (named[0] if named else variables or "").partition(",")[0] or None

    def on(self, cluster: str | None) -> "Resources":
        """The same, on just this cluster."""
        if cluster is None:
            return self
        others = [x for x in self.options if not x.startswith(_CLUSTERS)]
        return dataclasses.replace(self, options=(*others, f"--clusters={cluster}"))

    def packs(self, sweep: Sweep) -> list[list[str]]:
        """The runs of each job."""
        platform = "cpu" if self.device == "auto" else self.device
        return plan(sweep.runs, Hardware(platform, memory=_DEVICE_BYTES), self.pack)


def _asks_for_gpus(options: Iterable[str]) -> bool:
    """By these arguments of sbatch, or by the variables that stand for them."""
    given = {
        name.removeprefix("SBATCH_").lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_")
    }
    given |= {key[2:]: value for key, _, value in (x.partition("=") for x in options)}
    for key, value in given.items():
        for request in value.split(","):
            is_count = key == "gpus" or key.startswith("gpus-per-")
            is_named = key in ("gres", "tres-per-task") and re.match(r"(gres[/:])?gpu\b", request)
            if (is_count or is_named) and not re.search(r"(^|[:=])0*$", request):
                return True
    return False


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
