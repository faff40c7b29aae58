"""Executing a plan on Ray, and making its episodes the current ones."""

from collections.abc import Callable

from movielens_assets.cluster import run_tasks
from movielens_assets.common.errors import StoreError
from movielens_assets.episodes.accepted import Reading, accept_recipe
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.records import ASSET, EpisodesPointer
from movielens_assets.ratings.reading import last_read
from movielens_assets.store import Store


def commit_episodes(store: Store, plan: EpisodePlan, start_ray: Callable[[], None]) -> bool:
    """Returns whether anything had to be computed. If not, `start_ray` is never called."""
    if store.has(ASSET, plan.version):
        return False
    job, buckets = plan.tasks()
    start_ray()
    store.commit(plan.manifest(run_tasks("Joining episodes", write_part, job, buckets)))
    return True


def publish_episodes(store: Store, plan: EpisodePlan, month: str) -> EpisodesPointer:
    if plan.source not in (None, held := store.info().source):
        raise StoreError(f"Another build has since given {store.url} to the source {held}.")
    raw, read = plan.ratings.snapshot.raw, last_read(store, "raw_ratings")
    pointer = plan.pointer(month, read.loss.lost if read and read.loss and read.version == raw.version else 0)
    store.publish(Reading(store, pointer.uses | {"raw_ratings": raw.version}).pointer())
    accept_recipe(store, plan.recipe, plan.run_started)
    store.publish(pointer, keep_history=True)
    return pointer
