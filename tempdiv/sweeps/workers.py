"""Worker processes, each on its own share of this machine's cores or GPUs."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

from tempdiv.machine import accelerators, usable_cores
from tempdiv.runs import signals


@dataclass(frozen=True)
class Share:
    """One worker's cores, and the variables that show it only its own devices."""

    cores: list[int]
    variables: dict[str, str]


def divide_machine(num_runs: int, workers: int | None = None) -> list[Share]:
    """Equal shares: one per GPU or, with none, per core, but no more than `workers` or runs."""
    most = num_runs if workers is None else min(num_runs, max(workers, 1))
    cores, (platform, num_devices) = usable_cores(), accelerators()
    if platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(i) for i in range(num_devices)]
        return [
            Share(cores, {"CUDA_VISIBLE_DEVICES": ",".join(own)})
            for own in _split(gpus[:num_devices], most)
        ]
    if platform == "cpu":
        return [Share(own, {"JAX_NUM_CPU_DEVICES": str(len(own))}) for own in _split(cores, most)]
    return [Share(cores, {})]  # One process holds all of a host's TPU cores.


def _split(items: list, most: int) -> list[list]:
    number = min(len(items), most)
    size = len(items) // number
    return [items[i * size : (i + 1) * size] for i in range(number)]


class Pool:
    """Sends orders to workers by their numbers, starting each when it is first needed."""

    def __init__(self, shares: list[Share], plugins: list[str]):
        self._shares, self._plugins = shares, plugins
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._answers: queue.Queue[tuple[int, dict[str, Any]]] = queue.Queue()

    def send(self, worker: int, **order: Any) -> None:
        if worker not in self._processes:
            share = self._shares[worker]
            self._processes[worker] = subprocess.Popen(
                [sys.executable, "-P", "-m", "tempdiv.sweeps.serving", *map(str, share.cores)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | share.variables,
            )
            threading.Thread(target=self._listen, args=(worker,), daemon=True).start()
        stdin = self._processes[worker].stdin
        assert stdin is not None
        with contextlib.suppress(BrokenPipeError):  # Its listener reports the death.
            stdin.write(json.dumps(order | {"plugins": self._plugins}).encode() + b"\n")
            stdin.flush()

    def receive(self) -> tuple[int, dict[str, Any]]:
        """The next answer from any worker. A worker that died answers with its `exit` status."""
        while True:
            with contextlib.suppress(queue.Empty):
                worker, answer = self._answers.get(timeout=0.1)
                signals.check()
                if "exit" in answer:
                    self._dismiss(self._processes.pop(worker))
                return worker, answer
            signals.check()

    def close(self) -> None:
        """Let every worker save, and wait until it has."""
        for process in self._processes.values():
            self._dismiss(process)
        for process in self._processes.values():
            process.wait()

    def _listen(self, worker: int) -> None:
        process = self._processes[worker]
        assert process.stdout is not None
        with process.stdout as lines:
            for line in lines:
                self._answers.put((worker, json.loads(line)))
        self._answers.put((worker, {"exit": process.wait()}))

    @staticmethod
    def _dismiss(process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
