"""The joins: one bucket of ratings and the broadcast tables in, its episodes out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import StoreError
from movielens_assets.common.ids import IdTexts, mix
from movielens_assets.common.sorting import find_sorted, stable_order
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import RatingScaler
from movielens_assets.episodes.observations import candidate_rows, history_rows
from movielens_assets.episodes.schema import episode_schema
from movielens_assets.ratings.bucket import Bucket, Coded


@dataclass(frozen=True)
class JoinTables:
    """The encoded users and movies, sorted by id."""

    user_ids: Array
    user_codes: Array  # a row for each user
    movie_ids: Array
    actions: Array
    genres: Array  # a uint8 row for each movie
    scaler: RatingScaler


@dataclass(frozen=True)
class EpisodeBatch:
    """Episodes end to end: the first four have a value for each episode, the next for each step or state."""

    episode_id: Array
    user_id: Array
    terminated: Array
    lengths: Array
    obs: Coded | Array
    movie_ids: Coded
    actions: Coded
    ratings: Coded
    rewards: Coded
    timestamps: Array
    nanoseconds: Coded | Array
    propensities: Array | None
    # `user_id` and `movie_ids` are keys. Where the ids are text, these give it.
    user_texts: IdTexts | None
    movie_texts: IdTexts | None

    @property
    def schema(self) -> pa.Schema:
        return episode_schema(bool(self.user_texts), bool(self.movie_texts), self.propensities is not None)


def join_bucket(bucket: Bucket, tables: JoinTables, recipe: Recipe) -> EpisodeBatch:
    bucket = order_ties(bucket, recipe)
    user_of_episode, sessions, lengths = _sessions(bucket, recipe.session_gap_minutes)
    user_ids = bucket.user_ids[user_of_episode]

    movie_rows, has_code = find_sorted(tables.movie_ids, bucket.movies.values)
    if not has_code.all():
        raise StoreError(
            "encoded_movies is older than the ratings. Materialize movie_encoder and what follows."
        )
    genres = Coded(tables.genres[movie_rows], bucket.movies.index)
    user_rows, is_listed = find_sorted(tables.user_ids, user_ids)
    codes = np.zeros((len(user_ids), tables.user_codes.shape[1]), np.int32)
    codes[is_listed] = tables.user_codes[user_rows[is_listed]]
    if codes.shape[1] + genres.values.shape[1] == 0:
        codes = np.ones((len(user_ids), 1), np.int32)  # the feature `constant`

    if recipe.observation == "history":
        tied = np.append(False, bucket.tied_with_next()) & (recipe.same_time == "hidden")
        obs = history_rows(codes, genres, lengths, recipe.history_length, tied)
        actions = Coded(tables.actions[movie_rows], bucket.movies.index)
    else:
        obs = candidate_rows(codes, genres, lengths)
        actions = _same(1, len(bucket))
    return EpisodeBatch(
        episode_id=user_ids ^ (mix(sessions.astype(np.uint64)) >> np.uint64(1)).view(np.int64),
        user_id=user_ids,
        terminated=np.full(len(lengths), recipe.ending == "terminated"),
        lengths=lengths,
        obs=obs,
        movie_ids=bucket.movies,
        actions=actions,
        ratings=bucket.ratings,
        rewards=Coded(tables.scaler.encode(bucket.ratings.values), bucket.ratings.index),
        timestamps=bucket.timestamps.astype(np.int64),
        nanoseconds=_same(0, len(bucket))
        if bucket.nanoseconds is None
        else bucket.nanoseconds.view(np.int32),
        propensities=bucket.propensities,
        user_texts=bucket.user_texts,
        movie_texts=bucket.movie_texts,
    )


def _same(value: int, count: int) -> Coded:
    return Coded(np.full(1, value, np.int32), np.zeros(count, np.uint8))


def order_ties(bucket: Bucket, recipe: Recipe) -> Bucket:
    """Order the ratings that one user gave at one time."""
    tied, movies = bucket.tied_with_next(), bucket.movies.values
    if recipe.ties == "file" or not tied.any():
        return bucket
    if recipe.ties == "movie_id" and bucket.movie_texts:
        movies = bucket.movie_texts.ranks(movies)
    keys = movies.astype(np.uint64).take(bucket.movies.index)
    if recipe.ties == "hash":
        salts = mix(bucket.user_ids.astype(np.uint64) + mix(np.array([recipe.seed + 1], np.uint64)))
        keys = mix(keys ^ bucket.per_rating(salts))
    moments = np.zeros(len(bucket), np.int64)
    np.cumsum(~tied, out=moments[1:])
    ordered = bucket.take(stable_order(moments, keys))
    # Events on one movie at one time go by their rating, so a view comes before its purchase.
    tied &= ordered.movies.index[1:] == ordered.movies.index[:-1]
    if not tied.any():
        return ordered
    np.cumsum(~tied, out=moments[1:])
    ranks = [ordered.propensities, ordered.ratings.decode(), moments]
    return ordered.take(np.lexsort([each for each in ranks if each is not None]))


def _sessions(bucket: Bucket, gap_minutes: float | None) -> tuple[Array, Array, Array]:
    """For each episode: its user's position, its number among that user's, and its length."""
    if gap_minutes is None:
        return np.arange(len(bucket.lengths)), np.zeros_like(bucket.lengths), bucket.lengths
    # Rounded, because 4.1 minutes times 60 falls just short of 246 seconds.
    pauses: Array = np.diff(bucket.times(), prepend=0)
    is_start = pauses > round(gap_minutes * 60e6) * 1000
    is_start[bucket.starts] = True
    starts = np.flatnonzero(is_start)
    users = np.searchsorted(bucket.starts, starts, side="right") - 1
    numbers = np.arange(len(starts)) - np.searchsorted(starts, bucket.starts)[users]
    return users, numbers, np.diff(starts, append=len(bucket))
