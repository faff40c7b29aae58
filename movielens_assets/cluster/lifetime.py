"""Decides which Ray to use, and for how long. No other package may call `ray.init`."""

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
    """Return the address of the cluster that RAY_ADDRESS names, if it names one."""
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def has_cluster(address: str | None = None) -> bool:
    """Tell whether `ray_session` would give other machines to work on."""
    if address or cluster_address():
        return True
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and sum(node["Alive"] for node in ray.nodes()) > 1)


@contextmanager
def ray_session(
    store: Store | None = None, *, lean: bool = False, address: str | None = None
) -> Iterator[None]:
    """Provide Ray for the length of a `with` block, without calling any outside address.

    A Ray that is already running is used as it is. Otherwise this joins a cluster if one is named, or starts
    a private Ray on this machine and stops it afterwards.

    Args:
        store: A store that a cluster's workers must be able to see.
        lean: Whether a private Ray may leave out all that `run_tasks` doesn't need. It then starts sooner.
        address: The cluster to join. By default it is the one that RAY_ADDRESS names.

    Example:
        ```python
        with ray_session():
            print(episodes.to_ray().count())
        ```
    """
    address = address or cluster_address()
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    elif address:
        with remote_ray(address):
            if store is not None:
                check_store_is_shared(store)
            yield
    else:
        with embedded_ray(lean=lean):
            yield


def ensure_ray(store: Store | None = None) -> None:
    """Provide Ray as `ray_session` does, but until the program ends."""
    stack = ExitStack()
    stack.enter_context(ray_session(store))
    atexit.register(stack.close)


def ensure_ray_data(store: Store) -> None:
    """Provide a Ray that Ray Data can use. A lazy Dataset would otherwise start a stock one by itself."""
    if not (cluster_address() or "").startswith("ray://"):
        ensure_ray(store)
        from ray.util.client import ray as client

        if not client.is_connected():  # type: ignore[no-untyped-call]
            return
    raise ClusterError(
        "Ray Data doesn't run through a ray:// address. Run this on a node of the cluster with "
        "RAY_ADDRESS=HOST:PORT, or read the episodes here with load_episodes."
    )
