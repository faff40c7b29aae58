"""Minimum counts, applied until both hold (a k-core)."""

from dataclasses import dataclass

import numpy as np

from movielens_assets.common import progress
from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import NothingLeftError
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.snapshot import Snapshot


@dataclass(frozen=True)
class Selection:
    """The users and movies whose ratings become steps. Ids are sorted."""

    dropped_users: Array
    dropped_movies: Array
    users: int
    movies: int
    ratings: int
    dropped: dict[str, int]  # ratings, by the recipe key that removed them


def without(bucket: Bucket, users: Array, movies: Array) -> Bucket:
    if len(users) == len(movies) == 0:
        return bucket
    keep = bucket.per_rating(~np.isin(bucket.user_ids, users))
    return bucket.where(keep & ~np.isin(bucket.movies.values, movies).take(bucket.movies.index))


def apply_minimums(snapshot: Snapshot, min_user: int, min_movie: int) -> Selection:
    dropped = {"min_user_ratings": 0, "min_movie_ratings": 0}
    user_ids, movie_ids = snapshot.users.ids, snapshot.movies.ids
    gone_users, gone_movies = user_ids[:0], movie_ids[:0]
    if min_user == min_movie == 1:
        return Selection(gone_users, gone_movies, len(user_ids), len(movie_ids), snapshot.count, dropped)

    def count(whole: Bucket) -> tuple[Array, Array, Array, Array]:
        bucket = without(whole, gone_users, gone_movies)
        counts = np.bincount(
            bucket.movies.index[bucket.per_rating(bucket.lengths >= min_user)],
            minlength=len(bucket.movies.values),
        )
        return bucket.user_ids, bucket.lengths, np.searchsorted(movie_ids, bucket.movies.values), counts

    # A bucket holds whole users, so one pass settles the users and counts the movies that they leave.
    while True:
        progress.report("Applying minimum counts", 0, None)
        movie_counts = np.zeros(len(movie_ids), np.int64)
        too_short, users = [gone_users], 0
        for ids, lengths, positions, counts in snapshot.map_buckets(count):
            too_short.append(ids[lengths < min_user])
            dropped["min_user_ratings"] += int(lengths[lengths < min_user].sum())
            users += int((lengths >= min_user).sum())
            movie_counts[positions] += counts
        gone_users = np.sort(np.concatenate(too_short))
        too_rare = (movie_counts > 0) & (movie_counts < min_movie)
        if not too_rare.any():
            break
        dropped["min_movie_ratings"] += int(movie_counts[too_rare].sum())
        gone_movies = np.union1d(gone_movies, movie_ids[too_rare])
    progress.report("Applying minimum counts", 1, 1)
    if users == 0:
        raise NothingLeftError(
            f"min_user_ratings={min_user} and min_movie_ratings={min_movie} leave none of the "
            f"{snapshot.count:,} ratings up to {snapshot.period}."
        )
    movies, ratings = int(np.count_nonzero(movie_counts)), int(movie_counts.sum())
    return Selection(gone_users, gone_movies, users, movies, ratings, dropped)
