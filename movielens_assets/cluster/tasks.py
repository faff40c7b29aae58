"""Runs one Ray task for each item of work."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from movielens_assets.cluster.remote import check_libraries
from movielens_assets.common import progress
from movielens_assets.common.errors import ClusterError, MovieLensError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_CPU = 2  # one running and one queued: no worker idles, and little is left to run after a failure
_SECONDS_TO_DRAIN = 10


def run_tasks(
    label: str,
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    needs: Sequence[str] = (),
) -> list[Result]:
    """Call `function(shared, item)` on a running Ray, and return the results in order.

    Args:
        label: The name under which progress is reported.
        function: One task. It is tried again if its worker dies, so it must be safe to repeat.
        shared: What all tasks need. It is sent to each node once.
        items: One item for each task.
        needs: The libraries that the workers must have, beyond those of a build.
    """
    if needs:
        check_libraries(needs)
    return list(in_tasks(label, function, shared, items))


def in_tasks(
    label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """Act as a `TaskRunner` on a running Ray. If several items fail, the earliest one's error is raised.

    Only a few tasks for each CPU are submitted at a time. Results are fetched in the order of the items.
    """
    import ray

    task: Any = ray.remote(max_retries=5)(function)
    broadcast = ray.put(shared)
    waiting = iter(items)
    fetched = 0
    unfetched: deque[Any] = deque()
    running: list[Any] = []
    most_running = 0
    counted_at = -math.inf
    try:
        while fetched < len(items):
            progress.report(label, fetched + len(unfetched) - len(running), len(items))
            # A cluster grows and shrinks, so its CPUs are counted each second. The tasks that are queued
            # tell an autoscaler to add nodes.
            if time.monotonic() > counted_at + 1:
                most_running = _TASKS_PER_CPU * max(1, _cpus())
                counted_at = time.monotonic()
            for item in islice(waiting, max(0, most_running - len(running))):
                running.append(task.remote(broadcast, item))
                unfetched.append(running[-1])
            finished, _ = ray.wait(running, timeout=1)
            if finished:  # others may be done too, and taking them all at once saves calls
                _, running = ray.wait(running, num_returns=len(running), timeout=0)
            while unfetched and unfetched[0] not in running:
                fetched += 1
                yield ray.get(unfetched.popleft())
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, MovieLensError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise ClusterError(f"Ray could not finish the work: {error}") from error
    finally:
        _drain(list(unfetched))
    progress.report(label, len(items), len(items))


def _cpus() -> int:
    import ray

    return int(ray.cluster_resources().get("CPU", 0))


def _drain(pending: list[Any]) -> None:
    """Wait for tasks to end. `ray.cancel` would abort the driver if a task were just finishing."""
    import ray

    for finished in ray.wait(pending, num_returns=len(pending), timeout=_SECONDS_TO_DRAIN)[0]:
        with suppress(ray.exceptions.RayError):
            ray.get(finished)  # Ray prints the traceback of any failure that nobody has fetched


def warm_up(module: str) -> None:
    """Have idle workers import a module now, while the driver is busy with other things."""
    import ray

    def load() -> None:
        __import__(module)

    task: Any = ray.remote(max_retries=0)(load)  # Ray would log a retry if it is stopped meanwhile
    for _ in range(_cpus()):
        task.remote()
