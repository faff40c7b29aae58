"""Gets a build going: the source is read while Ray starts and Dagster loads."""

import gc
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from movielens_assets import progress
from movielens_assets.cluster.embedded import import_ray
from movielens_assets.cluster.lifetime import cluster_address
from movielens_assets.cluster.tasks import warm_up
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.ratings.ingest import READING
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.recipe import Recipe
from movielens_assets.resources.scope import Scope, default_store
from movielens_assets.sources import open_source, source_location
from movielens_assets.store import Store


def build_scope(
    source: str, store: str | None, recipe_file: Path | None, assignments: Sequence[str], source_moved: bool
) -> Scope:
    """Raises for a bad recipe or a missing source before the store is touched."""
    recipe = (Recipe.from_file(recipe_file) if recipe_file else Recipe()).with_assignments(assignments)
    location = source_location(source)
    open_source(location)
    return Scope(
        Store(store) if store else default_store(location),
        location,
        recipe=recipe,
        source_moved=source_moved,
        lean_ray=True,
    )


def read_while_loading(scope: Scope) -> RawRatings:
    """The ratings come before the run, since they tell which snapshots there are. Its assets reuse them."""
    if cluster_address():
        scope.start_ray()  # a cluster that can't do the work is refused before any is done
    reading = scope.reading
    _ = reading.users, reading.movies
    result: Future[RawRatings] = Future()
    looks_readable, abandoned = threading.Event(), threading.Event()

    def read() -> None:
        try:
            result.set_result(reading.ratings)
        except BaseException as error:
            result.set_exception(error)
        looks_readable.set()

    def on_progress(label: str, done: float, total: float | None) -> None:
        if label == READING:
            looks_readable.set()
        if abandoned.is_set():
            raise KeyboardInterrupt

    reader = threading.Thread(target=read)
    with progress.listening(on_progress), _importing():
        reader.start()
        try:
            looks_readable.wait()
            if result.done():
                result.result()  # a file that is refused at once needs neither Ray nor Dagster
            if starts_ray := _has_work(scope) and not cluster_address():
                import_ray()  # first: two threads that import the same modules can trip each other
            with ThreadPoolExecutor(1) as loader:
                loader.submit(
                    _load_dagster, scope.store
                )  # a failure comes up again, and is reported, in the run
                if starts_ray:
                    scope.start_ray()
                    warm_up("movielens_assets.episodes.part")
            return result.result()
        finally:
            abandoned.set()
            reader.join()


def _load_dagster(store: Store) -> None:
    import_module("movielens_assets.cli.runs").dagster_home(store)


def _has_work(scope: Scope) -> bool:
    """True only where it is certain. In other cases the IO manager starts Ray if it has to."""
    keys = scope.recipe().episode_keys()
    built = (pointer.built_with() for pointer in scope.store.history("episodes", EpisodesPointer))
    return all(recipe.episode_keys() != keys for recipe in built)


@contextmanager
def _importing() -> Iterator[None]:
    """Imports hold the GIL that the reader needs in short bursts, and make no garbage worth collecting."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(interval / 10)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)
