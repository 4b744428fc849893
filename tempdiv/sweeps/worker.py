"""A process that takes packs from a local launcher, one after another, compiling each shape once.

When its connection closes, because the launcher has finished or died, it saves and exits.
"""

import contextlib
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from tempdiv.config import Config, load_plugins
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import keep_to, to_parent
from tempdiv.errors import explain
from tempdiv.runs.signals import Interrupted
from tempdiv.store.seeds import place_seeds
from tempdiv.sweeps import messages
from tempdiv.sweeps.job import carry_out


def main(launcher: Connection, cores: list[int]) -> None:
    def send(answer: messages.Answer) -> None:
        with contextlib.suppress(ConnectionError):
            launcher.send(answer)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    keep_to(cores)
    orders: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(launcher, orders), daemon=True).start()

    # JAX sizes its threads by the cores that it finds on starting.
    from tempdiv.devices.startup import use_all_cores

    use_all_cores()
    set_up: messages.SetUp = orders.get()
    while True:
        order = orders.get()
        try:
            Hardware.here(set_up.platform)  # JAX would quietly fall back on the CPU.
            load_plugins(*set_up.plugins)
            send(_obey(order, send))
        except (Exception, SystemExit) as error:
            send(messages.Failed(explain(error)))
        except Interrupted as stop:
            os._exit(128 + stop.signal)


def _obey(order: messages.Order, send: Callable[[messages.Answer], None]) -> messages.Answer:
    """The last answer to an order. Any earlier ones go to `send`."""
    from tempdiv.runs.opening import open_runs
    from tempdiv.runs.timing import time_pack

    runs = {path: Config.stored(fields) for path, fields in order.runs.items()}
    match order:
        case messages.Check():
            for path, config in runs.items():
                with open_runs(place_seeds(config, path), dry_run=True, must_fit=order.must_fit):
                    pass
            return messages.Finished({})
        case messages.Time():
            return messages.Timing(*time_pack(next(iter(runs.values())), len(runs)))
    return messages.Finished(
        carry_out(
            runs,
            on_progress=lambda steps: send(messages.Progress(steps)),
            on_metrics=lambda path, row: send(messages.Measured(path, row)),
        )
    )


def _listen(launcher: Connection, orders: "queue.Queue[Any]") -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            orders.put(launcher.recv())
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(to_parent(), [int(core) for core in sys.argv[2:]])
