"""Spreads work over the driver's cores. Arrow and NumPy release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from movielens_assets.common import progress

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 8)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Call a function on each item, and yield the results in order. Few are held at once, to bound memory."""
    # Once glibc has seen a block this large freed, it keeps smaller ones, and needn't fault them in again.
    np.empty(31 << 20, np.uint8)
    with ThreadPoolExecutor(THREADS) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Cut items into consecutive groups of this size, such as one for each task. The last may be smaller."""
    return [items[start : start + size] for start in range(0, len(items), size)]


class TaskRunner(Protocol):
    """Calls `function(shared, item)` for each item, and reports progress, as `in_tasks` does on Ray."""

    def __call__(
        self, label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield the results in order. Progress is reported under `label`."""


def in_threads(
    label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """Act as a `TaskRunner` that uses a pool of threads."""
    return _reported(label, map_in_threads(partial(function, shared), items), len(items))


def in_this_thread(
    label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """Act as a `TaskRunner` that does one item after another.

    This suits long items that have threads of their own, and that an interrupt must reach.
    """
    return _reported(label, map(partial(function, shared), items), len(items))


def _reported(label: str, results: Iterator[Result], total: int) -> Iterator[Result]:
    progress.report(label, 0, total)
    for done, result in enumerate(results, 1):
        progress.report(label, done, total)
        yield result
