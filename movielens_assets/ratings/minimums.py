"""Applies the recipe's minimum counts for users and movies until both hold, which gives a k-core."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from movielens_assets.common import progress
from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import NothingLeftError
from movielens_assets.common.hints import set_keys
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.credit import CreditCounts, CreditRule
from movielens_assets.ratings.settled import count_settled
from movielens_assets.ratings.snapshot import Snapshot

_LABEL = "Selecting steps"


@dataclass(frozen=True)
class Selection:
    """Says which of a snapshot's ratings become steps.

    Attributes:
        dropped_users: The sorted keys of the users with too few ratings.
        dropped_movies: The sorted keys of the movies with too few ratings.
        users: How many users are left.
        movies: How many movies are left.
        ratings: How many ratings are left.
        dropped: How many ratings each recipe key removed.
        credit: The rows that are no settled offers, if feedback is credited to offers.
    """

    dropped_users: Array
    dropped_movies: Array
    users: int
    movies: int
    ratings: int
    dropped: dict[str, int]
    credit: CreditCounts | None = None


def without(bucket: Bucket, users: Array, movies: Array) -> Bucket:
    """Drop the ratings of these users and of these movies from a bucket."""
    if len(users) == len(movies) == 0:
        return bucket
    keeps_user = bucket.per_rating(~np.isin(bucket.user_ids, users))
    keeps_movie = ~np.isin(bucket.movies.values, movies).take(bucket.movies.index)
    return bucket.where(keeps_user & keeps_movie)


def apply_minimums(snapshot: Snapshot, min_user: int, min_movie: int, credit: CreditRule | None) -> Selection:
    """Drop users and movies with too few ratings, again and again, until all that are left have enough.

    A bucket holds whole histories. So one pass over the buckets finds the users to drop, and counts the
    ratings that the other users leave to each movie. Only dropping a movie calls for another pass.

    With `credit`, only the settled offers are ratings in this sense.
    """
    dropped = {"min_user_ratings": 0, "min_movie_ratings": 0}
    movie_ids = snapshot.movies.ids
    dropped_users = snapshot.users.ids[:0]
    dropped_movies = movie_ids[:0]
    if min_user == min_movie == 1 and credit is None:
        users = len(snapshot.users.ids)
        return Selection(dropped_users, dropped_movies, users, len(movie_ids), snapshot.count, dropped)
    if min_user == min_movie == 1 and credit:
        offers, users, movies, others = count_settled(snapshot, credit)
        if offers:  # otherwise the pass below ends in the refusal
            return Selection(dropped_users, dropped_movies, users, movies, offers, dropped, others)

    while True:
        progress.report(_LABEL, 0, None)
        movie_counts = np.zeros(len(movie_ids), np.int64)
        short_users = []
        users = 0
        credit_counts = Counter[str]()
        count = partial(_count_bucket, credit, dropped_users, dropped_movies, min_user, movie_ids)
        for counts in snapshot.map_buckets(count):
            short_users.append(counts.short_users)
            dropped["min_user_ratings"] += counts.short_users_ratings
            users += counts.users_left
            credit_counts += counts.credit
            movie_counts[counts.movie_positions] += counts.movie_counts
        dropped_users = np.sort(np.concatenate([dropped_users, *short_users]))
        is_too_rare = (movie_counts > 0) & (movie_counts < min_movie)
        if not is_too_rare.any():
            break
        dropped["min_movie_ratings"] += int(movie_counts[is_too_rare].sum())
        dropped_movies = np.union1d(dropped_movies, movie_ids[is_too_rare])
    progress.report(_LABEL, 1, 1)

    if users == 0 and not any(dropped.values()):
        waiting = credit_counts["waiting_offers"]
        raise NothingLeftError(
            f"No offer up to {snapshot.period} is settled: {waiting:,} are still waiting for feedback, and "
            f"the other {snapshot.count - waiting:,} rows are no offers.",
            set_keys("Name the events that are offers", "offer_events=NAME"),
            set_keys("Or wait for less time", "credit_minutes=MINUTES"),
        )
    if users == 0:
        raise NothingLeftError(
            f"min_user_ratings={min_user} and min_movie_ratings={min_movie} leave none of the "
            f"{snapshot.count:,} ratings up to {snapshot.period}."
        )
    movies = int(np.count_nonzero(movie_counts))
    ratings = int(movie_counts.sum())
    credited = CreditCounts(**credit_counts) if credit else None
    return Selection(dropped_users, dropped_movies, users, movies, ratings, dropped, credited)


class _BucketCounts(NamedTuple):
    short_users: Array  # those who now have too few ratings
    short_users_ratings: int
    users_left: int
    movie_positions: Array  # among all movies of the snapshot
    movie_counts: Array  # the ratings by the users who are left
    credit: Counter[str]


def _count_bucket(
    credit: CreditRule | None,
    dropped_users: Array,
    dropped_movies: Array,
    min_user: int,
    movie_ids: Array,
    whole: Bucket,
) -> _BucketCounts:
    credit_counts = Counter[str]()
    if credit:
        whole, _, credit_counts = credit.apply(whole)
    bucket = without(whole, dropped_users, dropped_movies)
    is_short = bucket.lengths < min_user
    movies_left = bucket.movies.index[bucket.per_rating(~is_short)]
    return _BucketCounts(
        short_users=bucket.user_ids[is_short],
        short_users_ratings=int(bucket.lengths[is_short].sum()),
        users_left=int((~is_short).sum()),
        movie_positions=np.searchsorted(movie_ids, bucket.movies.values),
        movie_counts=np.bincount(movies_left, minlength=len(bucket.movies.values)),
        credit=credit_counts,
    )
