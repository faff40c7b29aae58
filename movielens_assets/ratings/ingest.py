"""From a source's ratings files to sorted buckets in the store, in flat memory."""

import tempfile
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from movielens_assets import progress
from movielens_assets.arrays import Array, table_of
from movielens_assets.ids import id_column
from movielens_assets.months import Period
from movielens_assets.ratings.cleaning import clean_bucket
from movielens_assets.ratings.raw import ASSET, Overlap, RawFile, RawManifest, RawRatings
from movielens_assets.ratings.spill import SortedRun, Spill
from movielens_assets.ratings.strays import MOST_VALUES, stray_ratings
from movielens_assets.ratings.summary import FirstSeen, MonthlyTotals, first_seen, monthly_totals
from movielens_assets.ratings.threads import map_in_threads
from movielens_assets.sources import LogSchema, RatingLog, Source, read_ratings
from movielens_assets.store import Store, version_of
from movielens_assets.store.artifacts import arrow_file

BUCKET_ROWS = 250_000


class _Written(NamedTuple):
    file: RawFile
    users: FirstSeen
    movies: FirstSeen
    totals: MonthlyTotals
    overlap: Counter[tuple[int, int]]
    profiles: Array | None
    ratings: dict[float, int]  # rows by value, of a few more values than a scale can have


def ingest_ratings(
    store: Store,
    source: Source,
    schema: LogSchema,
    period: Period = "month",
    *,
    before_commit: Callable[[], None] = lambda: None,
    bucket_rows: int = BUCKET_ROWS,
) -> RawRatings:
    """Reuses the stored version when the files hold the same bytes. `before_commit` may veto by raising."""
    read_with = schema.ratings_keys(), schema.profile_columns
    version = version_of(ASSET, [file.digest() for file in source.ratings], bucket_rows, read_with, period)
    if manifest := store.find(ASSET, version, RawManifest):
        return RawRatings(store, manifest)
    if store.folder:
        store.folder.mkdir(parents=True, exist_ok=True)
    # Beside the store, because /tmp is often memory. The file has no name, so it ends with the process.
    with tempfile.TemporaryFile(dir=store.folder) as scratch:
        spill = Spill(scratch, bucket_rows)
        log = read_ratings(source, schema, spill.add, map_in_threads)
        before_commit()
        return RawRatings(store, store.commit(_write_buckets(store, version, spill, log, schema, period)))


def refuse_stray_ratings(raw: RawRatings, source: Source, schema: LogSchema) -> None:
    """Reads the source again if it has any, to name the line."""
    if strays := raw.manifest.stray_ratings:
        cause = (
            "lies far from all other ratings, and would squeeze their rewards. Correct it, or keep it by "
            "naming the ratings that are worth 0 and 1, as in --set rating_range=1,5"
        )
        read_ratings(source, schema, lambda _: None, map_in_threads, (strays, cause))


def _write_buckets(
    store: Store, version: str, spill: Spill, log: RatingLog[SortedRun], schema: LogSchema, period: Period
) -> RawManifest:
    plan = spill.plan_buckets([run for _, run in log.blocks])
    file_of_run = np.array([file for file, _ in log.blocks])

    def write(number: int) -> _Written:
        pieces = plan[number]
        files = None
        if len(log.files) > 1:
            files = np.repeat(file_of_run[[p.number for p in pieces]], [p.stop - p.start for p in pieces])
        cleaned = clean_bucket(spill.read(pieces), files, log.texts, schema.has_users)
        bucket = cleaned.bucket
        stored = store.put_file(ASSET, version, f"bucket-{number:05}.arrow", bucket.to_file())
        values, counts = (
            each[: MOST_VALUES + 1] for each in (bucket.ratings.values, bucket.ratings.counts())
        )
        return _Written(
            RawFile(**vars(stored), first_time=int(bucket.timestamps.min())),
            *first_seen(bucket),
            monthly_totals(cleaned, period),
            cleaned.overlap,
            cleaned.profiles,
            dict(zip(values.tolist(), counts.tolist(), strict=True)),
        )

    results = map_in_threads(write, range(len(plan)))
    file, first_users, movies, totals, overlap, first_profiles, first_ratings = next(results)
    files, users, profiles, ratings = [file], [first_users], [first_profiles], Counter(first_ratings)
    for each in results:
        files.append(each.file)
        users.append(each.users)
        profiles.append(each.profiles)
        movies, totals = movies.merged(each.movies), totals.merged(each.totals)
        overlap.update(each.overlap)
        ratings.update(each.ratings)
        progress.report("Sorting ratings", len(files), len(plan))
    tables = {"users": FirstSeen.joined(users).to_table("user_id"), "movies": movies.to_table("movie_id")}
    if known := [each for each in profiles if each is not None]:
        texts = id_column(np.concatenate(known), log.texts["profile"])
        tables["profiles"] = table_of(user_id=tables["users"]["user_id"], profile=texts)
    for name, table in tables.items():
        stored = store.put_file(ASSET, version, f"{name}.arrow", arrow_file(table))
        files.append(RawFile(**vars(stored)))
    is_scale = len(ratings) <= MOST_VALUES and schema.events is None
    return RawManifest(
        version=version,
        files=tuple(files),
        months=totals.by_month(period),
        read_with=schema.ratings_keys(),
        text_ids=tuple(role for role in log.texts if role != "profile"),
        columns=tuple(log.files),
        overlaps=tuple(Overlap(earlier=a, later=b, ratings=n) for (a, b), n in overlap.most_common(20)),
        overlapping=overlap.total(),
        stray_ratings=tuple(stray_ratings(ratings) if is_scale else ()),
    )
