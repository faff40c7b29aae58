"""From a source's ratings files to sorted buckets in the store, in flat memory."""

import tempfile
from collections.abc import Callable

import numpy as np

from movielens_assets import progress
from movielens_assets.arrays import Array, table_of
from movielens_assets.errors import SourceError
from movielens_assets.ratings.bucket import Bucket, Coded
from movielens_assets.ratings.ordering import run_starts, stable_order
from movielens_assets.ratings.raw import ASSET, RawFile, RawManifest, RawRatings
from movielens_assets.ratings.spill import SortedRun, Spill
from movielens_assets.ratings.summary import FirstSeen, MonthlyTotals, first_seen, monthly_totals
from movielens_assets.ratings.threads import map_in_threads
from movielens_assets.sources import RatingBlock, Source, rating_blocks
from movielens_assets.store import Store, version_of
from movielens_assets.store.artifacts import arrow_file

BUCKET_ROWS = 250_000
READING = "Reading ratings"


def ingest_ratings(
    store: Store,
    source: Source,
    *,
    before_commit: Callable[[], None] = lambda: None,
    bucket_rows: int = BUCKET_ROWS,
) -> RawRatings:
    """Reuses the stored version when the files hold the same bytes. `before_commit` may veto by raising."""
    version = version_of(ASSET, [file.digest() for file in source.ratings], bucket_rows)
    if manifest := store.find(ASSET, version, RawManifest):
        return RawRatings(store, manifest)
    if store.folder:
        store.folder.mkdir(parents=True, exist_ok=True)
    # Beside the store, because /tmp is often memory. The file has no name, so it ends with the process.
    with tempfile.TemporaryFile(dir=store.folder) as scratch:
        spill = Spill(scratch, bucket_rows)
        runs = _spill_blocks(source, spill)
        before_commit()
        return RawRatings(store, store.commit(_write_buckets(store, version, spill, runs)))


def _spill_blocks(source: Source, spill: Spill) -> list[SortedRun]:
    def parse(block: RatingBlock) -> tuple[SortedRun, float]:
        return spill.add(block.parse()), block.fraction

    runs = []
    for run, fraction in map_in_threads(parse, rating_blocks(source)):
        runs.append(run)
        progress.report(READING, fraction, 1)
    progress.report(READING, 1, 1)
    if not any(run.rows for run in runs):
        raise SourceError(f"Expected ratings in {source.location}, and found none.")
    return runs


def _write_buckets(store: Store, version: str, spill: Spill, runs: list[SortedRun]) -> RawManifest:
    plan = spill.plan_buckets(runs)

    def write(number: int) -> tuple[RawFile, FirstSeen, FirstSeen, MonthlyTotals]:
        bucket, duplicate_times = _clean_bucket(*spill.read(plan[number]))
        name, first_time = f"bucket-{number:05}.arrow", int(bucket.timestamps.min())
        file = RawFile(**vars(store.put_file(ASSET, version, name, bucket.to_file())), first_time=first_time)
        return file, *first_seen(bucket), monthly_totals(bucket, duplicate_times)

    results = map_in_threads(write, range(len(plan)))
    file, bucket_users, movies, totals = next(results)
    files, users = [file], [bucket_users]
    for file, bucket_users, bucket_movies, bucket_totals in results:
        files.append(file)
        users.append(bucket_users)
        movies, totals = movies.merged(bucket_movies), totals.merged(bucket_totals)
        progress.report("Sorting ratings", len(files), len(plan))
    indexes = {
        "users.arrow": table_of(
            user_id=np.concatenate([part.ids for part in users]),
            first_time=np.concatenate([part.times for part in users]),
        ),
        "movies.arrow": table_of(movie_id=movies.ids, first_time=movies.times),
    }
    index_files = [store.put_file(ASSET, version, name, arrow_file(table)) for name, table in indexes.items()]
    files += [RawFile(**vars(file)) for file in index_files]
    return RawManifest(version=version, files=tuple(files), months=totals.by_month())


def _clean_bucket(users: Array, movies: Array, ratings: Array, timestamps: Array) -> tuple[Bucket, Array]:
    """The sorted bucket, and the times of the duplicates that it leaves out."""
    # The large editions come sorted by user and movie, which proves at a glance that nothing repeats.
    cannot_repeat = ((users[1:] > users[:-1]) | (users[1:] == users[:-1]) & (movies[1:] > movies[:-1])).all()
    order = stable_order(users, timestamps)
    users = users.take(order)
    starts = run_starts(users)
    bucket = Bucket(
        users[starts].astype(np.int64),
        np.diff(starts, append=len(users)),
        Coded.of(movies.take(order)),
        _coded_ratings(ratings.take(order)),
        timestamps.take(order),
    )
    return (bucket, timestamps[:0]) if cannot_repeat else _without_duplicates(bucket)


def _coded_ratings(ratings: Array) -> Coded:
    bits = (ratings + np.float32(0)).view(np.uint32)  # adding 0 turns -0.0 into 0.0
    unused = 0 if (bits & 0xFFFF).any() else 16  # stars need only a float's upper half
    coded = Coded.of(bits >> unused)
    return Coded((coded.values.astype(np.uint32) << unused).view(np.float32), coded.index)


def _without_duplicates(bucket: Bucket) -> tuple[Bucket, Array]:
    """Keep the first of identical ratings, and return the dropped ones' times. Refuse contradictions."""
    keys = np.zeros(len(bucket), np.int64)
    np.cumsum(~bucket.tied_with_next(), out=keys[1:])
    keys *= len(bucket.movies.values)
    keys += bucket.movies.index
    in_order = np.sort(keys)
    repeats = np.flatnonzero(in_order[1:] == in_order[:-1])
    if len(repeats) == 0:
        return bucket, bucket.timestamps[:0]
    order = stable_order(keys)
    earlier, later = order[repeats], order[repeats + 1]
    ratings = bucket.ratings.decode()
    for conflict in np.flatnonzero(ratings[earlier] != ratings[later])[:1]:
        first, second = earlier[conflict], later[conflict]
        raise SourceError(
            f"User {bucket.per_rating(bucket.user_ids)[first]} gave movie {bucket.movies.decode()[first]} "
            f"two different ratings, {ratings[first]:g} and {ratings[second]:g}, in the same second "
            f"({bucket.timestamps[first]}). Remove the wrong one from the ratings files."
        )
    keep = np.ones(len(bucket), bool)
    keep[later] = False
    return bucket.where(keep), bucket.timestamps[later]
