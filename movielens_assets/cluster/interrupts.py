"""Holding Ctrl-C back for a moment."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """One Ctrl-C takes effect when the block ends. A second takes effect at once."""
    if threading.current_thread() is not threading.main_thread():  # only that thread is interrupted
        yield
        return
    was_pressed = False

    def remember(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        signal.signal(signal.SIGINT, usual)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, remember)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if was_pressed:
            signal.raise_signal(signal.SIGINT)
