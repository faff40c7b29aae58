"""One Ray task for each item of work."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from movielens_assets import progress
from movielens_assets.errors import ClusterError, MovieLensError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


def run_tasks(
    label: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> list[Result]:
    """Call `function(shared, item)` on a running Ray, and return the results in order.

    `shared` is sent to each node once. A task whose worker dies is run again, so it must be safe to repeat.
    """
    import ray

    task: Any = ray.remote(max_retries=5)(function)
    broadcast = ray.put(shared)
    pending = {task.remote(broadcast, item): position for position, item in enumerate(items)}
    results: dict[int, Result] = {}
    try:
        while pending:
            progress.report(label, len(results), len(items))
            for finished in ray.wait(list(pending), timeout=1)[0]:
                results[pending.pop(finished)] = ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, MovieLensError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise ClusterError(f"Ray could not finish the work: {error}") from error
    finally:
        for unfinished in pending:
            ray.cancel(unfinished)
    progress.report(label, len(items), len(items))
    return [results[position] for position in range(len(items))]


def warm_up(module: str) -> None:
    """Have idle workers import a module now, while the driver is busy with other things."""
    import ray

    def load() -> None:
        __import__(module)

    task = ray.remote(load)
    for _ in range(int(ray.cluster_resources().get("CPU", 0))):
        task.remote()
