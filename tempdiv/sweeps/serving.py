"""A process that takes runs from a local launcher, one after another, so compiling each shape once.

It reads orders from standard input and answers on standard output, in lines of JSON. When its input
closes, because the launcher has finished or died, it saves and exits.
"""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from tempdiv.config import Config, load_plugins
from tempdiv.errors import InputError
from tempdiv.runs.signals import Interrupted
from tempdiv.sweeps.job import carry_out


def main(cores: list[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        os.sched_setaffinity(0, cores)
    orders: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()

    # JAX sizes its threads by the cores that it finds on starting.
    from tempdiv.devices import use_all_cores
    from tempdiv.runs.driver import seconds_per_step

    use_all_cores()
    while True:
        order = json.loads(orders.get())
        try:
            load_plugins(*order["plugins"])
            config = Config.stored(order["config"])
            if "path" in order:
                failure = carry_out(
                    Path(order["path"]),
                    config,
                    on_progress=lambda done, total: _send(step=done),
                    on_metrics=lambda row: _send(row=row),
                )
                _send(failure=failure)
            else:
                _send(seconds=seconds_per_step(config))
        except InputError as error:
            _send(failure=str(error))
        except Interrupted as stop:
            os._exit(128 + stop.signal)


def _listen(orders: "queue.Queue[str]") -> None:
    for line in sys.stdin:
        orders.put(line)
    os.kill(os.getpid(), signal.SIGTERM)


def _send(**message: Any) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main([int(core) for core in sys.argv[1:]])
