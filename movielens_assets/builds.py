"""Builds snapshots, for the command and for Python. Both run the same Dagster job as the UI does."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from movielens_assets.cluster import ray_session
from movielens_assets.cluster.lifetime import has_cluster
from movielens_assets.cluster.tasks import warm_up
from movielens_assets.common import progress
from movielens_assets.common.errors import DamagedFileError, MovieLensError, SourceError
from movielens_assets.common.periods import PeriodUnit, current_period, parse_begun_period, parse_period
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.ingest import BUCKET_ROWS
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.raw_tables import last_reading, store_recipe
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.sources import Source
from movielens_assets.sources.given import GivenSource, open_given
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.choice import DEFAULT_PARENT
from movielens_assets.store.leases import lease

if TYPE_CHECKING:
    import dagster as dg

    from movielens_assets.dataset import EpisodeDataset
    from movielens_assets.defs.launch import BuildResult, Launcher

_Path = str | os.PathLike[str]


def build(
    source: GivenSource,
    store: _Path | None = None,
    as_of: str | None = None,
    period: PeriodUnit | None = None,
    source_shrank: bool = False,
    *,
    recipe: Mapping[str, Any] | None = None,
    source_moved: bool = False,
    **keys: Any,
) -> "EpisodeDataset":
    """Build a snapshot as the command does, and open its episodes.

    With neither `recipe` nor `keys`, the store's recipe is kept. Otherwise every key that you leave out has
    its default.

    Args:
        source: A folder, a zip or a ratings file, on disk or on S3; an edition such as `ml-1m`; or `demo`.
            It may also be a table with an Arrow stream, such as a DataFrame or a DuckDB relation, or a dict
            of the tables or paths of the `ratings`, the `movies` and the `users`.
        store: A folder or an s3:// prefix. By default it is named after the source, in `movielens-store`.
        as_of: The snapshot, such as "2000-12". By default it is the period of the last rating.
        period: Whether a new store has a snapshot for each "month" or each "day".
        source_shrank: Whether to accept a log that has lost over 5% of its ratings since the last build.
        recipe: Recipe keys as a dict. An empty one resets the store's recipe to the defaults.
        source_moved: Whether this is the store's own source, in a new place or form.
        **keys: Further recipe keys.

    Example:
        >>> episodes = build("demo", as_of="2023-11", history_length=20)  # doctest: +SKIP
    """
    chosen = None if recipe is None and not keys else Recipe().updated({**(recipe or {}), **keys})
    request = BuildRequest.of(
        source, store, chosen, period_unit=period, source_moved=source_moved, source_shrank=source_shrank
    )
    built = build_snapshot(request, as_of)

    logger = logging.getLogger("movielens_assets")
    if changes := built.episodes.record.recipe_changes:
        logger.warning("The store's recipe changed: %s.", changes)
    for finding in built.warnings:
        logger.warning(" ".join([str(finding.problem), *map(str, finding.hints)]))
    return built.episodes


@dataclass(frozen=True)
class BuildRequest:
    """A request says which source to build from, and which store to build into.

    Attributes:
        source: The source's location.
        recipe: The recipe, or None for the store's.
        period_unit: Whether a new store is monthly or daily.
        instance: The Dagster instance that records the runs. By default it is the store's own.
        opened: The source itself, if it has tables in memory, and so can't be opened from its location.
    """

    source: str
    store: Store
    recipe: Recipe | None
    period_unit: PeriodUnit | None = None
    source_moved: bool = False
    source_shrank: bool = False
    bucket_rows: int = BUCKET_ROWS
    instance: "dg.DagsterInstance | None" = None
    opened: Source | None = None

    @classmethod
    def of(cls, source: GivenSource, store: _Path | None, recipe: Recipe | None, **options: Any) -> Self:
        """Make a request from what a user gave. A missing source is refused before the store is touched."""
        opened = open_given(source)
        chosen_store = Store(store or DEFAULT_PARENT / opened.name)
        return cls(
            opened.location, chosen_store, recipe, opened=opened if opened.spooled else None, **options
        )


def last_begun_period(ratings: RawRatings) -> str:
    """Return the period of the last rating, or the current one if some ratings are dated in the future."""
    return min(ratings.last_period, current_period(ratings.period_unit))


def build_snapshot(request: BuildRequest, as_of: str | None) -> "BuildResult":
    """Build the snapshot `as_of`, or by default that of the last rating."""
    if as_of:
        parse_begun_period(as_of)
    with prepared(request) as (launcher, ratings):
        period = parse_period(as_of, ratings.period_unit) if as_of else last_begun_period(ratings)
        if period < ratings.first_period:
            raise MovieLensError(
                f"No rating is as early as {period}. "
                f"The first {ratings.period_unit} with any is {ratings.first_period}."
            )
        built = launcher.build(period, request.recipe, source_shrank=request.source_shrank)

        # The store may have a snapshot after the last rating's period. Other commands open the newest one
        # by default, so it is built again too.
        newest = BuildLog(request.store).periods[-1]
        if not as_of and newest > period:
            launcher.build(newest)
    return built


@contextmanager
def prepared(request: BuildRequest, *, needs_ray: bool = False) -> Iterator[tuple["Launcher", RawRatings]]:
    """Parse the ratings while Ray starts and Dagster loads, and yield a launcher with those ratings.

    The ratings tell which snapshots there are, so they are needed before the run. Parsing them publishes
    nothing: the run does that, with the same reader.

    Args:
        request: What to build.
        needs_ray: Whether to start Ray even if the episodes may be stored already.
    """
    store = request.store
    with ExitStack() as stack:
        stack.enter_context(lease(store))
        on_cluster = has_cluster()
        if on_cluster:  # a cluster that can't do the work is refused before any is done
            stack.enter_context(ray_session(store))
        reader = SourceReader(
            store,
            request.opened or request.source,
            request.recipe or _recipe_to_keep(store),
            period_unit=request.period_unit,
            has_moved=request.source_moved,
            bucket_rows=request.bucket_rows,
            join_cluster=lambda: on_cluster,
        )
        parsing = _parse_while_loading(reader, request, stack, needs_ray or _will_join(store, reader))
        from movielens_assets.defs.launch import open_launcher

        is_refused = isinstance(parsing.exception(), SourceError)
        first_period = None if is_refused else parsing.result().first_period
        source = {
            "location": request.source,
            "moved": request.source_moved,
            "bucket_rows": request.bucket_rows,
        }
        launcher = stack.enter_context(open_launcher(store, source, first_period, request.instance, reader))
        if is_refused:
            launcher.read_source(request.recipe)  # This raises the refusal again, as a run that the UI shows.
        yield launcher, parsing.result()


def _parse_while_loading(
    reader: SourceReader, request: BuildRequest, stack: ExitStack, start_ray: bool
) -> Future[RawRatings]:
    """Parse on one thread and load Dagster on another, while this one starts Ray for the `stack`."""
    abandoned = threading.Event()

    def stop_if_abandoned(*report: object) -> None:
        # Ctrl-C reaches only the main thread, so the parser learns of it at its next report of progress.
        if abandoned.is_set():
            raise KeyboardInterrupt

    with progress.listening(stop_if_abandoned), ThreadPoolExecutor(2) as pool:
        try:
            parsing = pool.submit(reader.read_ahead)
            if start_ray:
                import_module("ray")  # first, since two threads that import the same modules can deadlock
            pool.submit(_load_dagster, request)
            if start_ray and not (parsing.done() and parsing.exception()):
                stack.enter_context(ray_session(request.store, lean=True))
                warm_up("movielens_assets.episodes.part")
            parsing.exception()  # This waits for the parser, and leaves any error for the caller to raise.
        finally:
            abandoned.set()
    return parsing


def _load_dagster(request: BuildRequest) -> None:
    """Import Dagster, and create the store's run history. If either fails, opening the launcher says why."""
    import_module("movielens_assets.defs.launch")
    if request.instance is None:
        from movielens_assets.defs.instance import dagster_home

        with dagster_home(request.store):
            pass


def _recipe_to_keep(store: Store) -> Recipe:
    """Return the store's recipe. If its record is damaged, the run itself will say so."""
    with suppress(DamagedFileError):
        return store_recipe(store) or Recipe()
    return Recipe()


def _will_join(store: Store, reader: SourceReader) -> bool:
    """Guess whether the build will have to join episodes, so that Ray can be started early.

    A wrong guess costs only time, because the IO manager starts Ray when it needs it.
    """
    reading = last_reading(store)
    if reading and reading.signature != reader.signature:
        return True
    built_with = (Recipe(**record.recipe) for record in BuildLog(store).newest_first() if record.episodes)
    return all(recipe.episode_keys() != reader.recipe.episode_keys() for recipe in built_with)
