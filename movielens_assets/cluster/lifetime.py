"""When Ray starts and stops. Nothing else in the product may call `ray.init`."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from movielens_assets.cluster.embedded import embedded_ray
from movielens_assets.cluster.remote import check_store_is_shared, remote_ray
from movielens_assets.common.errors import ClusterError
from movielens_assets.store import Store


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def has_cluster(address: str | None = None) -> bool:
    """Whether `ray_session` would give other machines to work on."""
    if address or cluster_address():
        return True
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and sum(node["Alive"] for node in ray.nodes()) > 1)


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
    """Ray until the program ends."""
    stack = ExitStack()
    stack.enter_context(ray_session(store))
    atexit.register(stack.close)


def ensure_ray_data(store: Store) -> None:
    """For a lazy Dataset, which would otherwise start a stock Ray."""
    if not (cluster_address() or "").startswith("ray://"):
        ensure_ray(store)
        from ray.util.client import ray as client

        if not client.is_connected():  # type: ignore[no-untyped-call]
            return
    raise ClusterError(
        "Ray Data doesn't run through a ray:// address. Run this on a node of the cluster with "
        "RAY_ADDRESS=HOST:PORT, or read the episodes here with load_episodes."
    )
