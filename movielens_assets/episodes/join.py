"""Joins one bucket of ratings with the encoded users and movies, which gives its episodes."""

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
    """Holds the encoded users and movies that every bucket is joined with.

    Attributes:
        user_ids: The keys of the listed users, sorted.
        user_codes: A row of codes for each of those users.
        movie_ids: The keys of the movies, sorted.
        actions: The action of each of those movies.
        genres: A multi-hot uint8 row for each of those movies.
        scaler: The scaler that turns ratings into rewards.
    """

    user_ids: Array
    user_codes: Array
    movie_ids: Array
    actions: Array
    genres: Array
    scaler: RatingScaler


@dataclass(frozen=True)
class EpisodeBatch:
    """Holds the episodes of one bucket, one after another, in the columns that are stored.

    The first four fields have a value for each episode. `obs` has a row for each state, which is one more
    than an episode has steps. The other columns have a value for each step.
    """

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
        """Return the Arrow schema that these episodes are stored with."""
        return episode_schema(bool(self.user_texts), bool(self.movie_texts), self.propensities is not None)


def join_bucket(bucket: Bucket, tables: JoinTables, recipe: Recipe) -> EpisodeBatch:
    """Turn a bucket's histories into episodes. Each rating gets an observation, an action and a reward."""
    bucket = order_ties(bucket, recipe)
    user_of_episode, session_numbers, lengths = _sessions(bucket, recipe.session_gap_minutes)
    user_ids = bucket.user_ids[user_of_episode]

    movie_rows, has_code = find_sorted(tables.movie_ids, bucket.movies.values)
    if not has_code.all():
        raise StoreError(
            "encoded_movies is older than the ratings. Materialize movie_encoder and what follows."
        )
    genres = Coded(tables.genres[movie_rows], bucket.movies.index)
    codes = _user_codes(user_ids, tables)

    if recipe.observation == "history":
        shares_state = np.zeros(len(bucket), bool)
        if recipe.same_time == "hidden":
            shares_state[1:] = bucket.tied_with_next()
        obs = history_rows(codes, genres, lengths, recipe.history_length, shares_state)
        actions = Coded(tables.actions[movie_rows], bucket.movies.index)
    else:
        obs = candidate_rows(codes, genres, lengths)
        actions = _constant(1, len(bucket))
    nanoseconds = bucket.nanoseconds
    # `mix` leaves 0 at 0, so a user's first episode has the user's own key as its id.
    session_hashes = (mix(session_numbers.astype(np.uint64)) >> np.uint64(1)).view(np.int64)
    return EpisodeBatch(
        episode_id=user_ids ^ session_hashes,
        user_id=user_ids,
        terminated=np.full(len(lengths), recipe.ending == "terminated"),
        lengths=lengths,
        obs=obs,
        movie_ids=bucket.movies,
        actions=actions,
        ratings=bucket.ratings,
        rewards=Coded(tables.scaler.encode(bucket.ratings.values), bucket.ratings.index),
        timestamps=bucket.timestamps.astype(np.int64),
        nanoseconds=_constant(0, len(bucket)) if nanoseconds is None else nanoseconds.view(np.int32),
        propensities=bucket.propensities,
        user_texts=bucket.user_texts,
        movie_texts=bucket.movie_texts,
    )


def _user_codes(user_ids: Array, tables: JoinTables) -> Array:
    """Return a row of codes for each of these users. One who isn't listed gets zeros."""
    if tables.user_codes.shape[1] + tables.genres.shape[1] == 0:
        # An observation can't be empty, so a log without features gets the feature `constant`.
        return np.ones((len(user_ids), 1), np.int32)
    rows, is_listed = find_sorted(tables.user_ids, user_ids)
    codes = np.zeros((len(user_ids), tables.user_codes.shape[1]), np.int32)
    codes[is_listed] = tables.user_codes[rows[is_listed]]
    return codes


def _constant(value: int, count: int) -> Coded:
    return Coded(np.full(1, value, np.int32), np.zeros(count, np.uint8))


def order_ties(bucket: Bucket, recipe: Recipe) -> Bucket:
    """Order the ratings that one user gave at one time, as the recipe's `ties` asks."""
    tied = bucket.tied_with_next()
    if recipe.ties == "file" or not tied.any():
        return bucket
    # Consecutive rows that are tied get the same group number.
    groups = np.zeros(len(bucket), np.int64)
    np.cumsum(~tied, out=groups[1:])
    ordered = bucket.take(stable_order(groups, _tie_keys(bucket, recipe)))

    # Events on one movie at one time go by their rating, so a view comes before its purchase.
    tied &= ordered.movies.index[1:] == ordered.movies.index[:-1]
    if not tied.any():
        return ordered
    np.cumsum(~tied, out=groups[1:])
    keys = [ordered.propensities, ordered.ratings.decode(), groups]
    return ordered.take(np.lexsort([key for key in keys if key is not None]))


def _tie_keys(bucket: Bucket, recipe: Recipe) -> Array:
    """Give each rating a sort key: its movie's id, or a hash of the seed, its user and its movie."""
    movies = bucket.movies.values
    if recipe.ties == "movie_id" and bucket.movie_texts:
        movies = bucket.movie_texts.ranks(movies)
    keys = movies.astype(np.uint64).take(bucket.movies.index)
    if recipe.ties == "movie_id":
        return keys
    salts = mix(bucket.user_ids.astype(np.uint64) + mix(np.array([recipe.seed + 1], np.uint64)))
    return mix(keys ^ bucket.per_rating(salts))


def _sessions(bucket: Bucket, gap_minutes: float | None) -> tuple[Array, Array, Array]:
    """Cut the histories into episodes, at each pause that is longer than the gap.

    Returns:
        For each episode, its user's position in the bucket, its number among that user's, and its length.
    """
    if gap_minutes is None:
        return np.arange(len(bucket.lengths)), np.zeros_like(bucket.lengths), bucket.lengths
    # The gap is rounded to microseconds, because 4.1 minutes times 60 falls just short of 246 seconds.
    gap_nanoseconds = round(gap_minutes * 60e6) * 1000
    pauses: Array = np.diff(bucket.times(), prepend=0)
    is_start = pauses > gap_nanoseconds
    is_start[bucket.starts] = True
    starts = np.flatnonzero(is_start)
    users = np.searchsorted(bucket.starts, starts, side="right") - 1
    numbers = np.arange(len(starts)) - np.searchsorted(starts, bucket.starts)[users]
    return users, numbers, np.diff(starts, append=len(bucket))
