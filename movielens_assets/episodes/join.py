"""Joins one bucket of ratings with the encoded users and movies, which gives its episodes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, to_numpy
from movielens_assets.common.errors import StoreError
from movielens_assets.common.ids import IdTexts, id_column, mix
from movielens_assets.common.sorting import find_sorted, stable_order
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import ContextEncoder, Feature, FeatureTable, RatingScaler
from movielens_assets.episodes.observations import candidate_rows, history_rows
from movielens_assets.episodes.schema import CONTEXT_PREFIX, episode_schema
from movielens_assets.episodes.slates import slate_starts
from movielens_assets.episodes.states import States
from movielens_assets.episodes.step_features import StepFeatures
from movielens_assets.ratings.bucket import Bucket, Coded, minutes_as_nanoseconds
from movielens_assets.ratings.credit import CreditRule, Feedback


@dataclass(frozen=True)
class JoinTables:
    """Holds all that every bucket is joined with.

    Attributes:
        users: The encoded users.
        movies: The encoded movies.
        movie_ids: The keys of the movies that the ratings name, sorted.
        actions: The action of each of those movies.
        context_encoder: The encoder of the context.
        scaler: The scaler that turns ratings into rewards.
        has_requests: Whether any bucket has requests, so that all files have the same columns.
        credit: The rule that credits feedback to offers, if the log has both.
    """

    users: FeatureTable
    movies: FeatureTable
    movie_ids: Array
    actions: Array
    context_encoder: ContextEncoder
    scaler: RatingScaler
    has_requests: bool
    credit: CreditRule | None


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
    state_times: Array | None
    features: StepFeatures
    feedback: Feedback | None
    # `user_id` and `movie_ids` hold int64 keys. Where the ids are text, these map each key back to its text.
    user_texts: IdTexts | None
    movie_texts: IdTexts | None

    @property
    def schema(self) -> pa.Schema:
        """Return the Arrow schema that these episodes are stored with."""
        return episode_schema(
            bool(self.user_texts),
            bool(self.movie_texts),
            self.propensities is not None,
            context=list(self.features.context),
            has_requests=self.state_times is not None,
            has_feedback=self.feedback is not None,
        )

    def column(self, name: str) -> Coded | Array:
        """Return the values of a stored column. The feedback's are flat, and `feedback` counts them."""
        columns = {CONTEXT_PREFIX + feature.name: values for feature, values in self.features.context.items()}
        if self.feedback is not None:
            columns |= {"feedback_times": self.feedback.times, "feedback_ratings": self.feedback.ratings}
        return columns[name] if name in columns else getattr(self, name)


def join_bucket(bucket: Bucket, tables: JoinTables, recipe: Recipe) -> EpisodeBatch | None:
    """Turn a bucket's histories into episodes. Return None if none of its rows is a step.

    Each step gets an observation, an action and a reward.
    """
    if len(bucket) == 0:
        return None
    bucket = order_ties(bucket, recipe)
    feedback = None
    if tables.credit:
        bucket, feedback, _ = tables.credit.apply(bucket)
        if len(bucket) == 0:
            return None
    user_of_episode, session_numbers, lengths = _sessions(bucket, recipe.session_gap_minutes)
    user_ids = bucket.user_ids[user_of_episode]

    places, has_action = find_sorted(tables.movie_ids, bucket.movies.values)
    if not has_action.all():
        raise StoreError(
            "encoded_movies is older than the ratings. Materialize movie_encoder and what follows."
        )
    slates = slate_starts(bucket.requests, lengths) if tables.has_requests else None
    features = _step_features(bucket, tables, slates)
    if recipe.observation == "history":
        tied = np.zeros(len(bucket), bool)
        if recipe.same_time == "hidden":
            tied[1:] = bucket.tied_with_next()
        obs = history_rows(features, States.of(lengths, recipe.history_length, tied, slates))
        actions = Coded(tables.actions[places], bucket.movies.index)
    else:
        obs = candidate_rows(features, lengths)
        # In the candidate layout the movie is part of the observation, so the action doesn't name it.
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
        state_times=None if slates is None else bucket.times(slates),
        features=features,
        feedback=feedback,
        user_texts=bucket.user_texts,
        movie_texts=bucket.movie_texts,
    )


def _step_features(bucket: Bucket, tables: JoinTables, slates: Array | None) -> StepFeatures:
    """Look up each step's features. The steps of a slate get the user and the context of its first."""
    times = bucket.times() if tables.users.is_dated or tables.movies.is_dated else None
    state_times = times if times is None or slates is None else times.take(slates)
    user_numbers = np.arange(len(bucket.user_ids), dtype=np.min_scalar_type(len(bucket.user_ids)))
    users = Coded(bucket.user_ids, bucket.per_rating(user_numbers))
    context = {feature: _context_of(bucket, feature, tables) for feature in tables.context_encoder.features}
    if slates is not None:
        context = {feature: values.take(slates) for feature, values in context.items()}
    return StepFeatures(
        users=tables.users,
        user_rows=tables.users.coded_rows(users, state_times),
        movies=tables.movies,
        movie_rows=tables.movies.coded_rows(bucket.movies, times),
        context=context,
    )


def _context_of(bucket: Bucket, feature: Feature, tables: JoinTables) -> Coded | Array:
    if feature.kind == "number":
        return bucket.numbers[feature.name]
    keys = bucket.categories[feature.name]
    labels = to_numpy(id_column(keys.values, bucket.category_texts[feature.name])).tolist()
    return Coded(tables.context_encoder.encode(feature.name, labels).astype(np.float32), keys.index)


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
    return ordered.take(np.lexsort([*ordered.tie_breakers(), groups]))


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
    """Cut the histories into episodes, at each pause that is longer than the gap, if there is a gap.

    Returns:
        For each episode, its user's position in the bucket, its number among that user's, and its length.
    """
    if gap_minutes is None:
        return np.arange(len(bucket.lengths)), np.zeros_like(bucket.lengths), bucket.lengths
    pauses: Array = np.diff(bucket.times(), prepend=0)
    is_start = pauses > minutes_as_nanoseconds(gap_minutes)
    is_start[bucket.starts] = True
    starts = np.flatnonzero(is_start)
    users = np.searchsorted(bucket.starts, starts, side="right") - 1
    numbers = np.arange(len(starts)) - np.searchsorted(starts, bucket.starts)[users]
    return users, numbers, np.diff(starts, append=len(bucket))
