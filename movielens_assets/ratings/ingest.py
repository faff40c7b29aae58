"""Turns a source's ratings files into a version of `raw_ratings`, and repeats no work that is stored.

Pieces of the files become sorted runs. One pass over those then collects the log's statistics. Both steps are
tasks that work the same way on threads and on a cluster.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from movielens_assets.cluster.remote import nodes_see
from movielens_assets.cluster.tasks import in_tasks
from movielens_assets.common.arrays import to_numpy
from movielens_assets.common.errors import DamagedFileError, SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.threads import TaskRunner, in_this_thread, in_threads, map_in_threads
from movielens_assets.ratings.blocks import UserRange
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.cleaning import CleaningRules
from movielens_assets.ratings.collecting import StatisticsCollector
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.ratings.raw import ASSET, BucketRange, RawManifest, RawRatings, labels_file, raw_version
from movielens_assets.ratings.sorted_runs import ASSET as SORTED_RUNS_ASSET
from movielens_assets.ratings.sorted_runs import SortedRun, locate_ranges, user_ranges
from movielens_assets.ratings.statistics import LogStatistics
from movielens_assets.ratings.strays import stray_ratings
from movielens_assets.ratings.writing import (
    BUCKETS_PER_SORTED_RUN,
    SortedLog,
    SortedRunWriter,
    StoredPiece,
)
from movielens_assets.sources import LogSchema, Piece, PieceRead, RatingLog, Source, read_ratings
from movielens_assets.sources.context import refuse_too_many_labels
from movielens_assets.sources.pieces import Batcher
from movielens_assets.store import Store
from movielens_assets.store.artifacts import arrow_file

READING = "Reading ratings"
BUCKET_ROWS = 250_000
# A bucket is read from about this many sorted runs at most, because each costs a request on every read.
MOST_SORTED_RUNS = 32


def ingest_ratings(
    store: Store,
    source: Source,
    schema: LogSchema,
    period_unit: PeriodUnit = "month",
    *,
    on_cluster: bool = False,
    before_commit: Callable[[], None] = lambda: None,
    allow_strays: bool = False,
    bucket_rows: int = BUCKET_ROWS,
) -> RawRatings:
    """Store a source's ratings, and return their version. It doesn't become the store's current one.

    Args:
        store: The store to write to.
        source: The source's files.
        schema: How to read them.
        period_unit: Whether snapshots are by month or by day.
        on_cluster: Whether to use the Ray that is running, and not threads.
        before_commit: This is called once the files are read. It may raise, to refuse what was read.
        allow_strays: Whether to accept a few ratings that lie far from all others.
        bucket_rows: About how many ratings a bucket holds.
    """
    runner: TaskRunner = in_tasks if on_cluster else in_threads
    writer = SortedRunWriter(store, schema, bucket_rows)
    batcher = Batcher(_stored_batch_starts(store) & {file.name for file in source.ratings})
    parsed = _parse(source, writer, batcher, on_cluster)
    before_commit()
    log = _merge_if_many(writer, parsed, runner)
    version = raw_version(log.pieces, log.to_read, period_unit, source.table_numbers)
    manifest = store.find(ASSET, version, RawManifest)
    if manifest is None:
        collector = StatisticsCollector(store, CleaningRules.of(schema, source.table_numbers), period_unit)
        ranges = user_ranges(log.to_read, bucket_rows)
        statistics = collector.collect(log, ranges, runner)
        user_texts = FirstSeen.from_table(statistics.users).texts
        parsed.refuse_stray_ids({"user_id": user_texts, "movie_id": statistics.movies.texts})
        described = RawManifest(
            version=version,
            shares={SORTED_RUNS_ASSET: log.versions},
            periods={},
            pieces=log.pieces,
            batch_starts=tuple(sorted(batcher.starts)),
            read_with=parsed.schema.ratings_keys(),
            text_ids=parsed.schema.text_ids,
            columns=tuple(parsed.files),
            table_numbers=source.table_numbers,
        )
        manifest = commit_raw_ratings(collector, described, log, ranges, statistics)
    if not allow_strays and not schema.events and not schema.offer_events:
        _refuse_strays(parsed, dict(manifest.rating_counts))
    return RawRatings(store, manifest)


def _stored_batch_starts(store: Store) -> set[str]:
    """Name the files that began full batches when the source was last read."""
    with suppress(DamagedFileError):
        if pointer := store.current(ASSET):
            return set(store.manifest(ASSET, pointer.version, RawManifest).batch_starts)
    return set()


def _parse(
    source: Source, writer: SortedRunWriter, batcher: Batcher, on_cluster: bool
) -> RatingLog[StoredPiece]:
    """Write each piece of the source as sorted runs. A cluster does that only if its nodes see the files."""
    on_disk = [file.path for file in source.ratings if isinstance(file.path, Path)]
    on_workers = (
        on_cluster
        and "ratings" not in source.spooled
        and (not on_disk or nodes_see(list(dict.fromkeys(on_disk))))
    )

    def runner_for(batch: Sequence[Piece]) -> TaskRunner:
        if on_workers:
            return in_tasks
        return in_this_thread if batch[0].is_large else in_threads

    def read(schema: LogSchema, pieces: Sequence[Piece]) -> Iterator[PieceRead[StoredPiece]]:
        its_writer = replace(writer, schema=schema)
        for runner, batches in groupby(batcher.batches_of(pieces), runner_for):
            for results in runner(READING, SortedRunWriter.parse, its_writer, list(batches)):
                yield from results

    return read_ratings(source, writer.schema, read)


def _merge_if_many(writer: SortedRunWriter, parsed: RatingLog[StoredPiece], runner: TaskRunner) -> SortedLog:
    """Merge the earlier sorted runs if a bucket would be read from too many.

    Only a multiple of `MOST_SORTED_RUNS` is merged, so most new files find the merge stored already.
    """
    versions: list[list[str]] = [[] for _ in parsed.files]
    sorted_runs = []
    for piece, stored in parsed.pieces:
        versions[piece.position].append(stored.version)
        sorted_runs += stored.sorted_runs
    pieces = tuple(map(tuple, versions))
    unmerged_log = SortedLog(pieces, sorted_runs, merged=[], unmerged=sorted_runs)

    count = len(sorted_runs) // MOST_SORTED_RUNS * MOST_SORTED_RUNS
    if count == 0:
        return unmerged_log
    ranges = user_ranges(sorted_runs[:count], BUCKETS_PER_SORTED_RUN // 2 * writer.bucket_rows)
    located = locate_ranges(sorted_runs[:count], ranges)
    if max(map(len, located)) <= MOST_SORTED_RUNS // 2:  # as in a log that is in order of user
        return unmerged_log
    merged = runner("Merging ratings", SortedRunWriter.merge, writer, list(zip(ranges, located, strict=True)))
    return SortedLog(pieces, sorted_runs, list(merged), sorted_runs[count:])


def commit_raw_ratings(
    collector: StatisticsCollector,
    described: RawManifest,
    log: SortedLog,
    ranges: list[UserRange],
    statistics: LogStatistics,
) -> RawManifest:
    """Store the log's statistics, and commit the manifest that completes a version of the raw ratings.

    `described` is that manifest so far. It has the version and says how the log was read, but has no counts.
    """
    store, version = collector.store, described.version
    users = FirstSeen.from_table(statistics.users)
    tables = {"users.arrow": statistics.users, "movies.arrow": statistics.movies.to_table("movie_id")}
    for number, (name, labels) in enumerate(statistics.labels.items()):
        refuse_too_many_labels(name, len(labels.ids))
        tables[labels_file(number)] = labels.to_table("label")
    files = [store.put_file(ASSET, version, name, arrow_file(table)) for name, table in tables.items()]

    # In a log without users, the sorted runs have each row's second where its user would be.
    keys = users.ids if collector.rules.has_users else users.ids // NANO
    starts = np.searchsorted(keys, [first for first, _ in ranges])
    first_times = np.minimum.reduceat(users.times, starts) // NANO
    has_duplicates = np.logical_or.reduceat(to_numpy(statistics.users["has_duplicates"]), starts)
    counted = {
        "files": tuple(files),
        "periods": statistics.totals.to_records(collector.period_unit),
        "sorted_runs": tuple(SortedRun(**vars(each)) for each in log.to_read),
        "ranges": tuple(map(BucketRange, ranges, first_times.tolist(), has_duplicates.tolist())),
        "overlaps": statistics.largest_overlaps(),
        "overlapping": statistics.overlap.total(),
        "rating_counts": tuple(sorted((statistics.rating_counts or {}).items())),
    }
    return store.commit(described.model_copy(update=counted))


def _refuse_strays(parsed: RatingLog[StoredPiece], rating_counts: dict[float, int]) -> None:
    """Refuse the first rating that can't belong to the log's scale, with its file and line."""
    strays = stray_ratings(rating_counts)
    if not strays:
        return
    scale = rating_counts.keys() - strays
    cause = "lies far from all other ratings, and would squeeze their rewards"
    try:
        parsed.refuse_ratings((strays, cause), map_in_threads)
    except SourceError as error:
        advice = "Correct it, or keep it by naming the ratings that are worth 0 and 1"
        hint = set_keys(advice, f"rating_range={min(scale):g},{max(scale):g}")
        raise SourceError(error.problem, *error.hints, hint) from None
