"""Fits the encoders on a snapshot, as a recipe asks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import RecipeError, SourceError, StoreError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.config.feature_columns import number_names
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders.bundle import Encoders
from movielens_assets.encoders.context import ContextEncoder
from movielens_assets.encoders.dated import rows_before
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import BuildLog, Manifest, Store

_MOST_SHOWN_IDS = 5


def fit_users(users: pa.Table, snapshot: Snapshot, recipe: Recipe) -> UserEncoder:
    """Fit the user encoder. By default, refuse a snapshot with users that the users file lacks."""
    if recipe.unknown_ids == "error":
        _refuse_unknown("user", users, snapshot.users, snapshot, _ratings_by_user)
    extended = _extended_encoders(snapshot.raw.store, recipe)
    earlier = extended.user_encoder if extended else None
    users = rows_before(users, snapshot.end)
    return UserEncoder.fit(users, snapshot.users, earlier, is_from_log=snapshot.raw.has_profiles)


def fit_movies(movies: pa.Table, snapshot: Snapshot, recipe: Recipe) -> MovieEncoder:
    """Fit the movie encoder. By default, refuse a snapshot with movies that the movies file lacks."""
    if recipe.unknown_ids == "error":
        _refuse_unknown("movie", movies, snapshot.movies, snapshot, _ratings_by_movie)
    extended = _extended_encoders(snapshot.raw.store, recipe)
    earlier = extended.movie_encoder if extended else None
    return MovieEncoder.fit(rows_before(movies, snapshot.end), snapshot.movies, earlier)


def fit_context(snapshot: Snapshot, recipe: Recipe) -> ContextEncoder:
    """Fit the context encoder. It is empty if the recipe has no `context_columns`."""
    if snapshot.raw.manifest.read_with.get("context_columns", []) != recipe.context_columns:
        raise StoreError("raw_ratings was read with other context_columns. Materialize it again.")
    extended = _extended_encoders(snapshot.raw.store, recipe)
    earlier = extended.context_encoder if extended else None
    return ContextEncoder.fit(snapshot.labels, number_names(recipe.context_columns), earlier)


def fit_scaler(snapshot: Snapshot, recipe: Recipe) -> RatingScaler:
    """Fit the scaler on the recipe's `rating_range`, or else on its `events`, or else on the ratings."""
    if recipe.rating_range == "raw":
        return RatingScaler(0.0, 1.0, raw=True)
    is_summed = bool(recipe.log_schema().offer_events)
    if recipe.rating_range:
        lowest, highest = _as_float32(*recipe.rating_range)
        return RatingScaler(lowest, highest, summed=is_summed)
    lowest, highest = snapshot.rating_range
    if recipe.events:
        # The whole table counts, so that an event is worth the same in every snapshot.
        lowest, highest = _as_float32(min(recipe.events.values()), max(recipe.events.values()))
        if lowest >= 0 and highest <= 1:
            return RatingScaler(0.0, 1.0, summed=is_summed)
    if is_summed:
        # Only a scale that keeps 0 at 0 makes a step's reward the sum of its events' rewards.
        return replace(RatingScaler.fit(min(lowest, 0.0), highest), summed=True)
    return RatingScaler.fit(lowest, highest)


def _as_float32(*ratings: float) -> list[float]:
    """Round as stored ratings are rounded. Otherwise a rating of 0.1 would miss a range that ends at 0.1."""
    rounded: list[float] = np.array(ratings, np.float32).tolist()
    return rounded


def _extended_encoders(store: Store, recipe: Recipe) -> Encoders | None:
    """Load the encoders whose codes the recipe asks to keep, if any."""
    if recipe.extend_encoders is None:
        return None
    if all(entry.episodes != recipe.extend_encoders for entry in BuildLog(store).versions()):
        raise RecipeError(
            f"extend_encoders names the version {recipe.extend_encoders}, which {store.url} doesn't have. "
            "`movielens-assets list` shows its versions."
        )
    return Encoders.open(store, store.manifest("episodes", recipe.extend_encoders, Manifest).uses)


def _ratings_by_user(bucket: Bucket) -> tuple[Array, Array]:
    return bucket.user_ids, bucket.lengths


def _ratings_by_movie(bucket: Bucket) -> tuple[Array, Array]:
    return bucket.movies.values, bucket.movies.counts()


def _refuse_unknown(
    kind: str,
    listed: pa.Table,
    rated: FirstSeen,
    snapshot: Snapshot,
    count_ratings: Callable[[Bucket], tuple[Array, Array]],
) -> None:
    """Refuse ratings of users, or of movies, that are not in their table."""
    if len(listed) == 0:  # the source has no such file
        return
    _, is_listed = find_sorted(id_keys(listed[f"{kind}_id"]), rated.ids)
    unknown = rated.ids[~is_listed]
    if len(unknown) == 0:
        return
    ratings = 0
    for ids, counts in snapshot.map_buckets(count_ratings):
        ratings += int(counts[np.isin(ids, unknown)].sum())
    shown = ", ".join(map(str, id_column(unknown[:_MOST_SHOWN_IDS], rated.texts).to_pylist()))
    if len(unknown) > _MOST_SHOWN_IDS:
        shown += ", ..."
    raise SourceError(
        f"{ratings:,} rating(s) name {len(unknown):,} {kind} id(s) that the {kind}s file lacks: {shown}.",
        set_keys("Add them to the file, or keep these ratings", "unknown_ids=keep"),
    )
