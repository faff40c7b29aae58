"""Fitting the encoders on a snapshot, as a recipe asks."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import RecipeError, SourceError
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders.bundle import Encoders
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import Manifest, Pointer, Store


def fit_users(users: pa.Table, snapshot: Snapshot, recipe: Recipe) -> UserEncoder:
    if recipe.unknown_ids == "error":
        _refuse_unknown("user", users, snapshot.users, snapshot, lambda b: (b.user_ids, b.lengths))
    earlier = _extended_encoders(snapshot.raw.store, recipe)
    return UserEncoder.fit(users, snapshot.users, earlier.user_encoder if earlier else None)


def fit_movies(movies: pa.Table, snapshot: Snapshot, recipe: Recipe) -> MovieEncoder:
    if recipe.unknown_ids == "error":
        rated = snapshot.movies
        _refuse_unknown("movie", movies, rated, snapshot, lambda b: (b.movies.values, b.movies.counts()))
    earlier = _extended_encoders(snapshot.raw.store, recipe)
    return MovieEncoder.fit(movies, snapshot.movies, earlier.movie_encoder if earlier else None)


def fit_scaler(snapshot: Snapshot, recipe: Recipe) -> RatingScaler:
    lowest, highest = recipe.rating_range or _fitted_range(snapshot, recipe)
    # Ratings are float32, so the ends must be too, or a rating of 0.1 would miss an end of 0.1.
    return RatingScaler(*np.array([lowest, highest], np.float32).tolist())


def _fitted_range(snapshot: Snapshot, recipe: Recipe) -> tuple[float, float]:
    lowest, highest = snapshot.rating_range
    if recipe.events:  # so that an event is worth the same in every snapshot
        lowest, highest = min(recipe.events.values()), max(recipe.events.values())
        if 0 <= lowest <= highest <= 1:
            return 0, 1
    if lowest == highest:  # as in a log of clicks: each is worth 1, unless it says 0 or less
        return (0, highest) if highest > 0 else (lowest, 1)
    return lowest, highest


def _extended_encoders(store: Store, recipe: Recipe) -> Encoders | None:
    if recipe.extend_encoders is None:
        return None
    if all(pointer.version != recipe.extend_encoders for pointer in store.history("episodes", Pointer)):
        raise RecipeError(
            f"extend_encoders names the version {recipe.extend_encoders}, which {store.url} doesn't have. "
            "`movielens-assets list` shows its versions."
        )
    return Encoders.open(store, store.manifest("episodes", recipe.extend_encoders, Manifest).uses)


def _refuse_unknown(
    kind: str,
    listed: pa.Table,
    rated: FirstSeen,
    snapshot: Snapshot,
    tally: Callable[[Bucket], tuple[Array, Array]],
) -> None:
    if len(listed) == 0:  # the source has no such file
        return
    unknown = np.setdiff1d(rated.ids, id_keys(listed[f"{kind}_id"]), assume_unique=True)
    if len(unknown):
        ratings = sum(int(counts[np.isin(ids, unknown)].sum()) for ids, counts in snapshot.map_buckets(tally))
        shown = ", ".join(map(str, id_column(unknown[:5], rated.texts).to_pylist())) + (
            ", ..." if len(unknown) > 5 else ""
        )
        raise SourceError(
            f"{ratings:,} rating(s) name {len(unknown):,} {kind} id(s) that the {kind}s file lacks: {shown}. "
            "Add them to the file, or keep these ratings with --set unknown_ids=keep."
        )
