"""Worker processes, each on its own share of this machine's cores or GPUs."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import start_python, usable_cores, usable_memory
from tempdiv.runs import signals

# With the smallest model a worker takes 380 MB, and the launcher needs some too.
_WORKER_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Share:
    """One worker's kind of device, its cores, and the variables that hide the others' devices."""

    platform: str
    cores: list[int]
    variables: dict[str, str]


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


class Pool:
    """Sends orders to workers by their numbers, starting each when it is first needed."""

    def __init__(self, shares: list[Share], plugins: list[str]):
        self._shares = shares
        self._plugins = plugins
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._connections: dict[int, Connection] = {}

    def send(self, worker: int, **order: Any) -> None:
        if worker not in self._processes:
            share = self._shares[worker]
            self._processes[worker], self._connections[worker] = start_python(
                "tempdiv.sweeps.serving", *map(str, share.cores), variables=share.variables
            )
        shared = {"plugins": self._plugins, "platform": self._shares[worker].platform}
        with contextlib.suppress(ConnectionError):  # `receive` reports the death.
            self._connections[worker].send(order | shared)

    def receive(self) -> tuple[int, dict[str, Any]]:
        """The next answer from any worker. A worker that died answers with its `exit` status."""
        while True:
            ready = wait(list(self._connections.values()), timeout=0.1)
            signals.check()
            answering = [worker for worker, own in self._connections.items() if own in ready]
            for worker in answering:
                connection = self._connections.pop(worker)
                try:
                    answer = connection.recv()
                except (EOFError, OSError):
                    connection.close()
                    return worker, {"exit": self._processes.pop(worker).wait()}
                self._connections[worker] = connection  # Now last, so that each gets its turn.
                return worker, answer

    def close(self) -> None:
        """Let every worker save, and wait until it has."""
        for connection in self._connections.values():
            connection.close()
        for process in self._processes.values():
            process.wait()
