"""When Ray starts and stops. Nothing else in the product may call `ray.init`."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from movielens_assets.cluster.embedded import embedded_ray
from movielens_assets.cluster.remote import check_store_is_shared, remote_ray
from movielens_assets.store import Store


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


@contextmanager
def ray_session(
    store: Store | None = None, *, lean: bool = False, address: str | None = None
) -> Iterator[None]:
    """Ray for the length of the block: the one that is running, a cluster, or an embedded one.

    The cluster is `address`, or else RAY_ADDRESS's. Its workers must be able to see `store`.
    Ask for `lean` only for nothing but `run_tasks`.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    elif address := address or cluster_address():
        with remote_ray(address):
            if store is not None:
                check_store_is_shared(store)
            yield
    else:
        with embedded_ray(lean=lean):
            yield


def ensure_ray(store: Store | None = None) -> None:
    """Ray until the program ends, for lazy Datasets that would otherwise start a stock Ray."""
    stack = ExitStack()
    stack.enter_context(ray_session(store))
    atexit.register(stack.close)
