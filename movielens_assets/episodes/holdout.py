"""The ratings after a snapshot, as episodes whose states carry the earlier history.

They are encoded by the snapshot's own fits. Minimum counts don't apply: they would choose test ratings by
what happens later.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.arrays import Array, lists_of, rows_as_lists, spans, table_of, to_numpy
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.join import EpisodeBatch, Tables, join_bucket
from movielens_assets.episodes.staleness import later_ratings
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.months import month_end
from movielens_assets.progress import report
from movielens_assets.ratings.bucket import Coded
from movielens_assets.ratings.ordering import find_sorted, run_starts
from movielens_assets.ratings.raw import RawRatings, read_bucket
from movielens_assets.ratings.threads import map_in_threads
from movielens_assets.store import Committed, Manifest, StoredFile, version_of

ASSET = "holdout_episodes"
_TRAINING_SHARE = 0.9


class HoldoutManifest(Manifest):
    asset: str = ASSET
    episodes_version: str
    advice: str  # what to do, where nothing comes after the snapshot
    episodes: int = 0
    steps: int = 0
    users: int = 0
    new_users: int = 0
    unseen_steps: int = 0


class Holdout(Committed[HoldoutManifest]):
    """The ratings that came after a snapshot, on which policies are tested. It may have no steps."""

    kind = HoldoutManifest

    @property
    def steps(self) -> int:
        return self.manifest.steps

    @property
    def advice(self) -> str:
        return self.manifest.advice

    def tables(self) -> Iterator[pa.Table]:
        for file in self.manifest.files:
            yield pq.ParquetFile(pa.BufferReader(self.store.read_file(file))).read()


def build_holdout(episodes: StoredEpisodes) -> Holdout:
    reading = later_ratings(episodes)
    raw, users, movies = reading.ratings, reading.users, reading.movies
    store, end = episodes.store, month_end(episodes.as_of)
    version = version_of(ASSET, episodes.version, episodes.as_of, raw.version, users.version, movies.version)
    if manifest := store.find(ASSET, version, HoldoutManifest):
        return Holdout(store, manifest)
    tables, recipe = _tables(episodes.encoders, raw, users.table, movies.table), episodes.recipe

    def write(number: int) -> tuple[StoredFile, Counter[str]] | None:
        bucket = read_bucket(store, raw.buckets[number])
        goes_on = bucket.timestamps[bucket.starts + bucket.lengths - 1] >= end
        if not goes_on.any():
            return None
        bucket = bucket.where(bucket.per_rating(goes_on))
        table = _after(join_bucket(bucket, tables, recipe), end)
        unseen = episodes.encoders.movie_encoder.encode(bucket.movies.values) == 0
        is_later = bucket.timestamps >= end
        counts = Counter(
            episodes=len(table),
            steps=int(is_later.sum()),
            users=len(bucket.user_ids),
            new_users=int(is_later[bucket.starts].sum()),
            unseen_steps=int(unseen[bucket.movies.index[is_later]].sum()),
        )
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        return store.put_file(ASSET, version, f"part-{number:05}.parquet", sink.getvalue()), counts

    files, totals = [], Counter[str]()
    numbers = range(len(raw.buckets) if raw.last_month > episodes.as_of else 0)
    for done, part in enumerate(map_in_threads(write, numbers), 1):
        if part:
            files.append(part[0])
            totals += part[1]
        report("Cutting the holdout", done, len(numbers))
    manifest = HoldoutManifest(
        version=version,
        files=tuple(files),
        uses=episodes.encoders.versions,
        episodes_version=episodes.version,
        advice="" if files else split_advice(raw, episodes.as_of),
    )
    return Holdout(store, store.commit(manifest.model_copy(update=totals)))


def split_advice(raw: RawRatings, as_of: str) -> str:
    months = list(raw.months)
    if len(months) == 1:
        return f"All ratings are from {months[0]}, so no month splits them into earlier and later ones."
    totals = np.cumsum([month.ratings for month in raw.months.values()])
    shares = totals[:-1] / totals[-1]
    best = int(np.abs(shares - _TRAINING_SHARE).argmin())
    return (
        f"No rating comes after {as_of}, so nothing is held out. The nearest to a 90/10 split is "
        f"{months[best]} ({shares[best]:.0%} before its end): use --as-of {months[best]} with build, train "
        "and evaluate."
    )


def _tables(encoders: Encoders, raw: RawRatings, users: pa.Table, movies: pa.Table) -> Tables:
    """A movie that the snapshot hasn't seen has action 0, and still its genres."""
    coded = encoders.user_encoder.transform(users)
    codes = np.zeros((len(coded), coded.num_columns - 1), np.int32)
    for position, column in enumerate(coded.columns[1:]):
        codes[:, position] = to_numpy(column)
    encoder, ids = encoders.movie_encoder, raw.movies.ids
    rows, is_listed = find_sorted(to_numpy(movies["movie_id"]), ids)
    genres = np.zeros((len(ids), len(encoder.genres)), np.uint8)
    genres[is_listed] = encoder.encode_genres(movies["genres"].combine_chunks())[rows[is_listed]]
    return Tables(to_numpy(coded["user_id"]), codes, ids, encoder.encode(ids), genres, encoders.rating_scaler)


def _after(batch: EpisodeBatch, end: int) -> pa.Table:
    """Cut whole histories at `end`. What came before goes with the user's first episode after it."""
    starts = np.cumsum(batch.lengths) - batch.lengths
    is_later = batch.timestamps >= end
    later = np.add.reduceat(is_later, starts, dtype=np.int64)
    kept = np.flatnonzero(later)
    lengths, carried = later[kept], (batch.lengths - later)[kept]
    earlier = np.zeros_like(lengths)
    earlier[run_starts(batch.user_id[kept])] = np.add.reduceat(
        batch.lengths - later, run_starts(batch.user_id)
    )
    states = _decoded(batch.obs, spans(starts[kept] + kept + carried, lengths + 1))
    per_step = ("movie_ids", "actions", "ratings", "rewards", "timestamps")
    return table_of(
        episode_id=batch.episode_id[kept],
        user_id=batch.user_id[kept],
        obs=lists_of(rows_as_lists(states), lengths + 1),
        **{name: lists_of(_decoded(getattr(batch, name), is_later), lengths) for name in per_step},
        terminated=batch.terminated[kept],
        **{
            f"earlier_{name}": lists_of(_decoded(getattr(batch, name), ~is_later), earlier)
            for name in ("actions", "ratings", "rewards")
        },
        carried_steps=carried,
    )


def _decoded(column: Coded | Array, rows: Array) -> Array:
    return column.take(rows).decode() if isinstance(column, Coded) else column[rows]
