"""From a source's ratings files to a version of `raw_ratings`, doing only what no earlier version has done.

Pieces of the files become sorted runs. A survey of the merged runs then sums them up. Both are tasks that
run the same way on threads and on a cluster.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from movielens_assets.cluster.remote import nodes_see
from movielens_assets.cluster.tasks import in_tasks
from movielens_assets.common.arrays import to_numpy
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.threads import TaskRunner, in_this_thread, in_threads, map_in_threads
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.parsing import RUN_BUCKETS, Runs, RunsManifest, Sorter
from movielens_assets.ratings.raw import ASSET, BucketRange, RawFile, RawManifest, RawRatings, raw_version
from movielens_assets.ratings.runs import ASSET as RUNS
from movielens_assets.ratings.runs import Run, UserRange, slices_of, user_ranges
from movielens_assets.ratings.strays import stray_ratings
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.ratings.survey import Survey
from movielens_assets.ratings.surveying import Surveyor
from movielens_assets.sources import LogSchema, Piece, PieceRead, RatingLog, Source, read_ratings
from movielens_assets.store import Store
from movielens_assets.store.artifacts import arrow_file

READING = "Reading ratings"
BUCKET_ROWS = 250_000
MOST_RUNS = 32  # that a bucket is read from, roughly. Each costs a request, whenever it is read.


def ingest_ratings(
    store: Store,
    source: Source,
    schema: LogSchema,
    period: PeriodUnit = "month",
    *,
    on_cluster: bool = False,
    before_commit: Callable[[], None] = lambda: None,
    allow_strays: bool = False,
    bucket_rows: int = BUCKET_ROWS,
) -> RawRatings:
    """`on_cluster` uses the running Ray. `before_commit` may veto by raising."""
    spread: TaskRunner = in_tasks if on_cluster else in_threads
    log = _parsed(store, source, schema, on_cluster, bucket_rows)
    before_commit()
    runs = _merged(Sorter(store, schema, bucket_rows), log, spread)
    version = raw_version(runs.pieces, runs.to_read, period)
    if (manifest := store.find(ASSET, version, RawManifest)) is None:
        ranges = user_ranges(runs.to_read, bucket_rows)
        survey = Surveyor(store, schema.has_users, period, len(log.files)).survey(runs, ranges, spread)
        manifest = store.commit(_manifest(store, version, log, runs, ranges, survey, period))
    if not (allow_strays or schema.events) and (strays := stray_ratings(dict(manifest.scale))):
        cause = (
            "lies far from all other ratings, and would squeeze their rewards. Correct it, or keep it by "
            "naming the ratings that are worth 0 and 1, as in --set rating_range=1,5"
        )
        log.refuse_ratings((strays, cause), map_in_threads)
    return RawRatings(store, manifest)


def _parsed(
    store: Store, source: Source, schema: LogSchema, on_cluster: bool, bucket_rows: int
) -> RatingLog[RunsManifest]:
    on_disk = [file.path for file in source.ratings if isinstance(file.path, Path)]
    on_workers = on_cluster and (not on_disk or nodes_see(list(dict.fromkeys(on_disk))))

    def read(schema: LogSchema, pieces: Sequence[Piece]) -> Iterator[PieceRead[RunsManifest]]:
        sorter = Sorter(store, schema, bucket_rows)
        for is_large, some in groupby(pieces, lambda piece: not on_workers and piece.is_large):
            spread: TaskRunner = in_tasks if on_workers else in_this_thread if is_large else in_threads
            yield from spread(READING, Sorter.parse, sorter, list(some))

    return read_ratings(source, schema, read)


def _merged(sorter: Sorter, log: RatingLog[RunsManifest], spread: TaskRunner) -> Runs:
    """As files arrive, the merge of the earlier runs is redone once in `MOST_RUNS` times."""
    versions: list[list[str]] = [[] for _ in log.files]
    runs = []
    for piece, made in log.pieces:
        versions[piece.position].append(made.version)
        runs += [run.model_copy(update={"file": piece.position}) for run in made.files]
    pieces = tuple(map(tuple, versions))
    if count := len(runs) // MOST_RUNS * MOST_RUNS:
        ranges = user_ranges(runs[:count], RUN_BUCKETS // 2 * sorter.bucket_rows)
        slices = slices_of(runs[:count], ranges)
        if max(map(len, slices)) > MOST_RUNS // 2:  # a log in order of user needs none
            merged = spread("Merging ratings", Sorter.merge, sorter, list(zip(ranges, slices, strict=True)))
            return Runs(pieces, runs, list(merged), runs[count:])
    return Runs(pieces, runs, [], runs)


def _manifest(
    store: Store,
    version: str,
    log: RatingLog[RunsManifest],
    runs: Runs,
    ranges: list[UserRange],
    survey: Survey,
    period: PeriodUnit,
) -> RawManifest:
    users, has_users = FirstSeen.from_table(survey.users), log.schema.has_users
    log.refuse_stray_ids({"user_id": users.texts, "movie_id": survey.movies.texts})
    tables = {"users.arrow": survey.users, "movies.arrow": survey.movies.to_table("movie_id")}
    stored = (store.put_file(ASSET, version, name, arrow_file(table)) for name, table in tables.items())
    starts = np.searchsorted(users.ids if has_users else users.ids // NANO, [first for first, _ in ranges])
    first_times = np.minimum.reduceat(users.times, starts) // NANO
    has_duplicates = np.logical_or.reduceat(to_numpy(survey.users["has_duplicates"]), starts)
    return RawManifest(
        version=version,
        files=tuple(RawFile(**vars(file)) for file in stored),
        shares={RUNS: runs.versions},
        months=survey.totals.by_month(period),
        pieces=runs.pieces,
        runs=tuple(Run(**vars(run)) for run in runs.to_read),
        ranges=tuple(map(BucketRange, ranges, first_times.tolist(), has_duplicates.tolist())),
        read_with=log.schema.ratings_keys(),
        text_ids=log.schema.text_ids,
        columns=tuple(log.files),
        overlaps=survey.largest_overlaps(),
        overlapping=survey.overlap.total(),
        scale=tuple(sorted((survey.scale or {}).items())),
    )
