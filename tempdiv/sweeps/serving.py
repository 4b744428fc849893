"""A process that takes packs from a local launcher, one after another, compiling each shape once.

When its connection closes, because the launcher has finished or died, it saves and exits.
"""

import contextlib
import os
import queue
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tempdiv.config import Config, load_plugins
from tempdiv.devices.hardware import Hardware
from tempdiv.devices.machine import keep_to, to_parent
from tempdiv.errors import explain
from tempdiv.runs.signals import Interrupted
from tempdiv.store.seeds import place_seeds
from tempdiv.sweeps.job import carry_out


def main(launcher: Connection, cores: list[int]) -> None:
    def send(**message: Any) -> None:
        with contextlib.suppress(ConnectionError):
            launcher.send(message)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    keep_to(cores)
    orders: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=_listen, args=(launcher, orders), daemon=True).start()

    # JAX sizes its threads by the cores that it finds on starting.
    from tempdiv.devices.startup import use_all_cores
    from tempdiv.runs.driver import check
    from tempdiv.runs.packs import time_pack

    use_all_cores()
    while True:
        order = orders.get()
        try:
            Hardware.here(order["platform"])  # JAX would quietly fall back on the CPU.
            load_plugins(*order["plugins"])
            runs = {Path(path): Config.stored(fields) for path, fields in order["runs"].items()}
            if order.get("check"):
                for path, config in runs.items():
                    check(place_seeds(config, path), must_fit=order["must_fit"])
                send(checked=True)
            elif order.get("trial"):
                send(timing=tuple(time_pack(next(iter(runs.values())), len(runs))))
            else:
                failures = carry_out(
                    runs,
                    lambda steps: send(steps=steps),
                    lambda path, row: send(path=path, row=row),
                )
                send(failures=failures)
        except (Exception, SystemExit) as error:
            send(failure=explain(error))
        except Interrupted as stop:
            os._exit(128 + stop.signal)


def _listen(launcher: Connection, orders: "queue.Queue[dict[str, Any]]") -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            orders.put(launcher.recv())
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(to_parent(), [int(core) for core in sys.argv[2:]])
