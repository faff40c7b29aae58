"""Lets long work report its progress without knowing who shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, float, float | None], None]

# The list is process-wide, because reports come from pool threads and from beneath Dagster's executor.
_listeners: list[Listener] = []


def report(label: str, done: float, total: float | None) -> None:
    """Say that `done` of `total` units of the work named `label` are finished."""
    for listener in tuple(_listeners):
        listener(label, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send every report to this listener for the length of a `with` block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
