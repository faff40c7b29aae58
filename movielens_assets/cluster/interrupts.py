"""Holds Ctrl-C and SIGTERM back during work that must not be cut short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Delay the first signal until the `with` block ends. A second one takes effect at once."""
    if threading.current_thread() is not threading.main_thread():  # only that thread is interrupted
        yield
        return
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    received: list[int] = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def remember(number: int, frame: object) -> None:
        received.append(number)
        restore()

    for number in usual:
        signal.signal(number, remember)
    try:
        yield
    finally:
        restore()
        if received:
            signal.raise_signal(received[0])
