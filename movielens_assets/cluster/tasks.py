"""One Ray task for each item of work."""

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

    `shared` is sent to each node once. A task whose worker dies is run again, so it must be safe to repeat.
    `needs` names the libraries that the workers must have, beyond those of a build.
    """
    if needs:
        check_libraries(needs)
    return list(in_tasks(label, function, shared, items))


def in_tasks(
    label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """The same, one result at a time. Of several failures, the earliest item's is raised."""
    import ray

    task: Any = ray.remote(max_retries=5)(function)
    broadcast = ray.put(shared)
    waiting, fetched = iter(items), 0
    unfetched: deque[Any] = deque()
    running: list[Any] = []
    window, asked = 0, -math.inf
    try:
        while fetched < len(items):
            progress.report(label, fetched + len(unfetched) - len(running), len(items))
            # Asked each second, as a cluster grows and shrinks. The surplus tells an autoscaler to add nodes.
            if time.monotonic() > asked + 1:
                window, asked = _TASKS_PER_CPU * max(1, _cpus()), time.monotonic()
            for item in islice(waiting, max(0, window - len(running))):
                running.append(task.remote(broadcast, item))
                unfetched.append(running[-1])
            if ray.wait(running, timeout=1)[0]:  # then take all that are done, to ask less often
                running = ray.wait(running, num_returns=len(running), timeout=0)[1]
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
    """Let tasks run out. `ray.cancel` aborts the driver if it meets a task that is just finishing."""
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
