"""Executing a plan on Ray."""

from collections.abc import Callable

from movielens_assets.cluster import run_tasks
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.records import ASSET
from movielens_assets.store import Store


def commit_episodes(store: Store, plan: EpisodePlan, start_ray: Callable[[], None]) -> bool:
    """Returns whether anything had to be computed. If not, `start_ray` is never called."""
    if store.has(ASSET, plan.version):
        return False
    job, buckets = plan.tasks()
    start_ray()
    store.commit(plan.manifest(run_tasks("Joining episodes", write_part, job, buckets)))
    return True
