"""Worker processes, each on its own share of this machine's cores or GPUs."""

import contextlib
import subprocess
from multiprocessing.connection import Connection, wait

from tempdiv.devices.machine import start_python
from tempdiv.runs import signals
from tempdiv.sweeps.allocation import Share
from tempdiv.sweeps.messages import Answer, Died, Order, SetUp


class Pool:
    """Sends orders to workers by their numbers, starting each when it is first needed."""

    def __init__(self, shares: list[Share], plugins: list[str]):
        self._shares = shares
        self._plugins = plugins
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._connections: dict[int, Connection] = {}

    def send(self, worker: int, order: Order) -> None:
        orders: list[SetUp | Order] = [order]
        if worker not in self._processes:
            share = self._shares[worker]
            self._processes[worker], self._connections[worker] = start_python(
                "tempdiv.sweeps.worker", *map(str, share.cores), variables=share.variables
            )
            orders.insert(0, SetUp(share.platform, self._plugins))
        with contextlib.suppress(ConnectionError):  # `receive` reports the death.
            for message in orders:
                self._connections[worker].send(message)

    def receive(self) -> tuple[int, Answer]:
        """The next answer from any worker, with that worker's number."""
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
                    return worker, Died(self._processes.pop(worker).wait())
                self._connections[worker] = connection  # Now last, so that each gets its turn.
                return worker, answer

    def close(self) -> None:
        """Let every worker save, and wait until it has."""
        for connection in self._connections.values():
            connection.close()
        for process in self._processes.values():
            process.wait()
