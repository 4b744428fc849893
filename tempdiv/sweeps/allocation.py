"""How a sweep shares this machine: its packs, and each worker's cores or GPUs."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from tempdiv.config.general import MOST_SEEDS
from tempdiv.config.values import count
from tempdiv.devices import hardware
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import usable_cores, usable_memory
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps.packs import plan

# With the smallest model a worker takes 380 MB, and the launcher needs some too.
_WORKER_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Share:
    """One worker's kind of device, its cores, and the variables that hide the others' devices."""

    platform: str
    cores: list[int]
    variables: dict[str, str]


class Allocation(NamedTuple):
    """A sweep's packs, and each worker's share of the machine.

    Both follow the whole sweep, not what is left of it, so that resuming changes no bit.
    """

    hardware: Hardware
    packs: list[list[str]]
    shares: list[Share]

    @classmethod
    def of(cls, sweep: Sweep, workers: int | None, pack: int | None, device: str) -> "Allocation":
        size = None if pack is None else count("--pack", pack, 1, MOST_SEEDS)
        workers = None if workers is None else count("--workers", workers, 1, 2**16)
        hardware.refuse_if_held()
        machine = Hardware.probed(device)
        if machine.platform == "cpu":  # A worker's share of it.
            cores = len(usable_cores())
            machine = machine._replace(num_devices=cores, memory=usable_memory() // cores)
        packs = plan(sweep.runs, machine, size)
        return cls(machine, packs, divide_machine(machine, len(packs), workers))


def divide_machine(hardware: Hardware, num_packs: int, workers: int | None = None) -> list[Share]:
    """Equal shares: one per GPU or, with none, per core.

    There are no more than `workers`, than the packs, or than fit in memory.
    """
    most = min(num_packs, usable_memory() // _WORKER_BYTES)
    if workers is not None:
        most = min(most, workers)
    most = max(1, most)
    cores = usable_cores()
    platform, num_devices = hardware.platform, hardware.num_devices
    if platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(i) for i in range(num_devices)]
        return [
            Share(platform, cores, {"CUDA_VISIBLE_DEVICES": ",".join(own)})
            for own in _split(gpus[:num_devices], most)
        ]
    if platform == "cpu":
        return [
            Share(platform, own, {"JAX_NUM_CPU_DEVICES": str(len(own))})
            for own in _split(cores, most)
        ]
    return [Share(platform, cores, {})]  # One process holds all of a host's TPU cores.


def _split(items: list, most: int) -> list[list]:
    number = min(len(items), most)
    size = len(items) // number
    return [items[i * size : (i + 1) * size] for i in range(number)]
