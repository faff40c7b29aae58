"""Executing a plan on Ray, and publishing the result."""

from collections.abc import Callable

from movielens_assets.cluster import run_tasks
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import ASSET, EpisodePlan
from movielens_assets.store import Store


def publish_episodes(store: Store, plan: EpisodePlan, month: str, start_ray: Callable[[], None]) -> bool:
    """Returns whether anything had to be computed. If not, `start_ray` is never called."""
    is_new = store.find(ASSET, plan.version) is None
    if is_new:
        job, buckets = plan.tasks()
        start_ray()
        store.commit(plan.manifest(run_tasks("Joining episodes", write_part, job, buckets)))
    store.record(recipe=plan.recipe.to_dict())
    store.publish(plan.pointer(month), keep_history=True)
    return is_new
