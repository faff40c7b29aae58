"""Building snapshots, for the command and for Python."""

import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from movielens_assets.cluster import ray_session
from movielens_assets.cluster.lifetime import has_cluster
from movielens_assets.cluster.tasks import warm_up
from movielens_assets.common import progress
from movielens_assets.common.errors import MovieLensError, SourceError
from movielens_assets.common.periods import PeriodUnit, current_period, parse_begun_period, parse_period
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.ratings.ingest import BUCKET_ROWS
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.reading import SourceReading, last_read
from movielens_assets.sources import open_source, source_location, source_name
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT
from movielens_assets.store.leases import lease

if TYPE_CHECKING:
    import dagster as dg

    from movielens_assets.dataset import EpisodeDataset
    from movielens_assets.defs.launch import Built, Launcher


@dataclass(frozen=True)
class BuildRequest:
    """What to build from, and where to."""

    source: str
    store: Store
    recipe: Recipe
    period: PeriodUnit | None = None  # by default, the store's
    moved: bool = False
    shrank: bool = False
    bucket_rows: int = BUCKET_ROWS
    instance: "dg.DagsterInstance | None" = None  # by default, runs are recorded in the store

    @classmethod
    def of(cls, source: Any, store: Any, recipe: Recipe, **options: Any) -> "BuildRequest":
        """Raises for a missing source before the store is touched."""
        location = source_location(os.fspath(source))
        open_source(location)
        return cls(location, Store(store or DEFAULT_PARENT / source_name(location)), recipe, **options)


def build(
    source: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    as_of: str | None = None,
    period: PeriodUnit | None = None,
    source_shrank: bool = False,
    **recipe: Any,
) -> "EpisodeDataset":
    """Build a snapshot as the command does, and open its episodes. Further keywords are recipe keys."""
    request = BuildRequest.of(source, store, Recipe().updated(recipe), period=period, shrank=source_shrank)
    built = build_snapshot(request, as_of)
    changed = (
        [f"The store's recipe changed: {built.reading['changed']}."] if "changed" in built.reading else []
    )
    for warning in [*changed, *built.warnings]:
        logging.getLogger("movielens_assets").warning(warning)
    return built.episodes


def build_snapshot(request: BuildRequest, as_of: str | None) -> "Built":
    """By default, of the last rating's month."""
    as_of = as_of and parse_begun_period(as_of)
    with prepared(request, with_ray=_has_work(request)) as (launcher, raw):
        month = (
            parse_period(as_of, raw.period_unit)
            if as_of
            else min(raw.last_period, current_period(raw.period_unit))
        )
        if month < raw.first_period:
            raise MovieLensError(
                f"No rating is as early as {month}. "
                f"The first {raw.period_unit} with any is {raw.first_period}."
            )
        built = launcher.build(month, request.recipe, shrank=request.shrank)
        # A later snapshot holds the same ratings, and other commands take the newest: keep it in step.
        if not as_of and (newest := request.store.partitions("episodes")[-1]) > month:
            launcher.build(newest)
    return built


@contextmanager
def prepared(request: BuildRequest, *, with_ray: bool) -> Iterator[tuple["Launcher", RawRatings]]:
    """Parses the ratings while Ray starts and Dagster loads, since they tell which snapshots there are.

    That publishes nothing: the run's own reading finds the stored version, and reuses it.
    """
    store, stopped = request.store, threading.Event()

    def stop_if_abandoned(*report: object) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.enter_context(lease(store))
        if on_cluster := has_cluster():  # a cluster that can't do the work is refused before any is done
            stack.enter_context(ray_session(store))
        reading = SourceReading(
            store,
            request.source,
            request.recipe,
            period=request.period,
            has_moved=request.moved,
            bucket_rows=request.bucket_rows,
            join_cluster=lambda: on_cluster,
        )
        read = last_read(store, "raw_ratings")
        # Changed files nearly always mean new episodes.
        with_ray = with_ray or bool(read and read.signature != reading.signature)
        with progress.listening(stop_if_abandoned), _importing(), ThreadPoolExecutor(2) as pool:
            try:
                parsing: Future[RawRatings] = pool.submit(lambda: reading.ratings)
                if with_ray:
                    # First: two threads that import the same modules can trip each other.
                    import_module("ray")
                pool.submit(import_module, "movielens_assets.defs.launch")
                if with_ray and not (parsing.done() and parsing.exception()):
                    stack.enter_context(ray_session(store, lean=True))
                    warm_up("movielens_assets.episodes.part")
                raw = None if isinstance(parsing.exception(), SourceError) else parsing.result()
            finally:
                stopped.set()
        from movielens_assets.defs.launch import open_launcher

        source = {"location": request.source, "moved": request.moved, "bucket_rows": request.bucket_rows}
        launcher = stack.enter_context(
            open_launcher(store, source, raw.first_period if raw else None, request.instance)
        )
        if raw is None:
            launcher.read_source(request.recipe)  # so that the refusal is a failed run in the UI
        yield launcher, parsing.result()


def _has_work(request: BuildRequest) -> bool:
    """True only where it is certain. In other cases the IO manager starts Ray if it has to."""
    built = (pointer.built_with() for pointer in request.store.history("episodes", EpisodesPointer))
    return all(recipe.episode_keys() != request.recipe.episode_keys() for recipe in built)


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make many objects and no garbage, and collections would look through them again and again."""
    if "dagster" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
