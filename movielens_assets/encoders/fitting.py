"""Fitting the encoders on a snapshot, as a recipe asks."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from movielens_assets.arrays import Array, to_numpy
from movielens_assets.encoders.bundle import Encoders
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.errors import RecipeError, SourceError
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.recipe import Recipe
from movielens_assets.store import Manifest, Pointer, Store


def fit_users(users: pa.Table, snapshot: Snapshot, recipe: Recipe) -> UserEncoder:
    if recipe.unknown_ids == "error":
        _refuse_unknown("user", users, snapshot.users.ids, snapshot, lambda b: (b.user_ids, b.lengths))
    earlier = _extended_encoders(snapshot.raw.store, recipe)
    return UserEncoder.fit(users, snapshot.users, earlier.user_encoder if earlier else None)


def fit_movies(movies: pa.Table, snapshot: Snapshot, recipe: Recipe) -> MovieEncoder:
    if recipe.unknown_ids == "error":
        rated = snapshot.movies.ids
        _refuse_unknown("movie", movies, rated, snapshot, lambda b: (b.movies.values, b.movies.counts()))
    earlier = _extended_encoders(snapshot.raw.store, recipe)
    return MovieEncoder.fit(movies, snapshot.movies, earlier.movie_encoder if earlier else None)


def fit_scaler(snapshot: Snapshot, recipe: Recipe) -> RatingScaler:
    # Ratings are float32, so the ends must be too, or a rating of 0.1 would miss an end of 0.1.
    lowest, highest = np.array(recipe.rating_range or snapshot.rating_range, np.float32).tolist()
    return RatingScaler(lowest, highest)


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
    rated: Array,
    snapshot: Snapshot,
    tally: Callable[[Bucket], tuple[Array, Array]],
) -> None:
    if len(listed) == 0:  # the source has no such file
        return
    unknown = np.setdiff1d(rated, to_numpy(listed[f"{kind}_id"]), assume_unique=True)
    if len(unknown):
        ratings = sum(int(counts[np.isin(ids, unknown)].sum()) for ids, counts in snapshot.map_buckets(tally))
        shown = ", ".join(map(str, unknown[:5])) + (", ..." if len(unknown) > 5 else "")
        raise SourceError(
            f"{ratings:,} rating(s) name {len(unknown):,} {kind} id(s) that the {kind}s file lacks: {shown}. "
            "Add them to the file, or keep these ratings with --set unknown_ids=keep."
        )
