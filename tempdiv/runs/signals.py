"""Stopping on a signal at once, but never half-way through a write.

JAX cannot be interrupted, and one compilation or measurement can take minutes. So computing happens
in another thread, which can be abandoned, while this one does all the writing. A script's exit
waits for that thread, because Python aborts if JAX returns to it during shutdown. The commands exit
at once, by `os._exit`.
"""

import contextlib
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from tempdiv.errors import NO_WINDOWS

if sys.platform == "win32":  # It has no SIGUSR2.
    raise ImportError(NO_WINDOWS)

T = TypeVar("T")

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)

_received: list[int] = []


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work. All that was finished has been saved.

    Args:
        number: The signal, which is kept as the attribute `signal`.
    """

    def __init__(self, number: int):
        self.signal = signal.Signals(number)
        super().__init__(self.signal.name)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self.signal,)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Note the stopping signals, for `check` to raise. Only the main thread receives any.

    At the end, when all is saved, each is passed on to the caller's own handler, which may requeue
    a job. One that came after the last `check` is raised then.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_deferred_already = signal.getsignal(STOPS[0]) is _note
    if not is_main_thread or is_deferred_already:
        yield
        return
    before = {number: signal.signal(number, _note) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        received = list(dict.fromkeys(map(signal.Signals, _received)))
        _received.clear()
        for number in received:
            if callable(handler := before[number]) and handler is not signal.default_int_handler:
                handler(number, inspect.currentframe())
    if received:
        raise Interrupted(received[0])


def check() -> None:
    if _received:
        raise Interrupted(_received[0])


def wait_for(work: Callable[[], T]) -> T:
    """The result of `work()`, unless a signal comes first. `work` must write nothing."""
    future: Future[T] = Future()

    def compute() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    check()
    threading.Thread(target=compute).start()
    while not wait([future], timeout=0.1).done:
        check()
    return future.result()


def _note(number: int, frame: object) -> None:
    _received.append(number)
