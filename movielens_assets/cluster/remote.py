"""Joins a Ray cluster, and refuses one that can't do the work."""

import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from movielens_assets.cluster.embedded import quiet_init
from movielens_assets.common import progress
from movielens_assets.common.errors import ClusterError, MovieLensError
from movielens_assets.store import Store

_PACKAGE = Path(__file__).parents[1]
_WAITING = "Waiting for a Ray node with CPUs"
_WORKER_LIBRARIES = ("numpy", "pyarrow", "pydantic", "xxhash")


@contextmanager
def remote_ray(address: str) -> Iterator[None]:
    """Join a cluster for the length of a `with` block, and send this package to its workers."""
    import ray

    try:
        with quiet_init():
            ray.init(
                address=address,
                # This has no `excludes`, because Ray can't merge them with those of a Ray job.
                runtime_env={"py_modules": [str(_PACKAGE)]},
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        # Ray's own text names both sides of a Ray or Python version mismatch.
        raise ClusterError(f"Can't join the Ray cluster that RAY_ADDRESS names: {error}") from error
    try:
        check_libraries(_WORKER_LIBRARIES)
        yield
    finally:
        ray.shutdown()


def check_store_is_shared(store: Store) -> None:
    """Refuse a cluster unless each node can read a file that the driver has just written to the store."""
    key = f"probes/{uuid.uuid4().hex}.tmp"

    def problem() -> str | None:
        try:
            return None if store.files.read(key) is not None else "it sees other files there, or none"
        except (MovieLensError, OSError) as error:
            return str(error)

    store.files.write(key, b"probe")
    try:
        problems = _on_every_node(problem)
    finally:
        store.files.delete(key)
    for node, found in problems:
        if found:
            raise ClusterError(
                f"The Ray node {node} can't see the store {store.url}: {found}. "
                "Use an s3:// store, or a folder that every node mounts at the same path."
            )


def nodes_see(paths: Sequence[Path]) -> bool:
    """Tell whether every node has these files at the same paths, with the same sizes and times."""

    def states() -> list[tuple[int, int]] | None:
        try:
            found = [path.stat() for path in paths if os.access(path, os.R_OK)]
            return [(status.st_size, status.st_mtime_ns) for status in found]
        except OSError:
            return None

    here = states()
    return all(there == here for _, there in _on_every_node(states))


def check_libraries(names: Sequence[str]) -> None:
    """Refuse a cluster whose nodes lack this machine's major version of one of these libraries."""

    # A nested function is pickled whole, so it runs even where this package can't be imported.
    def versions() -> dict[str, str]:
        found = {}
        for name in names:
            try:
                found[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                found[name] = "none"
        return found

    here = versions()
    for node, there in _on_every_node(versions):
        for name in names:
            if here[name].split(".")[0] != there[name].split(".")[0]:
                raise ClusterError(
                    f"Version mismatch: the Ray node {node} has {name} {there[name]}, and this machine has "
                    f"{here[name]}. Install the same major version on both."
                )


def _on_every_node(function: Any) -> list[tuple[str, Any]]:
    """Call a function once on each node that has CPUs, and return each node's name and result."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
    task = ray.remote(num_cpus=0)(function)
    # The affinity is soft, so that a node that has just died doesn't fail the work.
    answers = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote()
        for node in nodes
    ]
    names = [node["NodeManagerAddress"] for node in nodes]
    if not nodes:  # the cluster is scaled to zero, and asking for a CPU brings its first node up
        progress.report(_WAITING, 0, None)
        names = ["that came up first"]
        answers = [task.options(num_cpus=1).remote()]
    try:
        return list(zip(names, ray.get(answers), strict=True))
    except ray.exceptions.RayError as error:
        raise ClusterError(f"A Ray node can't run this package: {error}") from error
    finally:
        if not nodes:
            progress.report(_WAITING, 1, 1)
