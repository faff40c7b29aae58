"""Counts the settled offers of every snapshot in one pass, so that a backfill needn't read the log for each.

That is possible because no later row changes whether, or to which offer, a row of feedback is credited.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.periods import period_end
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.credit import CreditCounts, CreditRule, is_offer_in
from movielens_assets.ratings.raw import ASSET, RawRatings
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store

_NEVER = np.iinfo(np.int64).max


class SettledOffers(NamedTuple):
    """Counts a snapshot's settled offers, their users and movies, and its other rows."""

    offers: int
    users: int
    movies: int
    others: CreditCounts


def count_settled(snapshot: Snapshot, rule: CreditRule) -> SettledOffers:
    """Count one snapshot's settled offers. The counts of the log's other snapshots are kept at hand."""
    raw = snapshot.raw
    return _of_each_period(raw.store.url, raw.version, rule.window)[max(snapshot.periods)]


@lru_cache(maxsize=1)
def _of_each_period(store_url: str, raw_version: str, window: int) -> dict[str, SettledOffers]:
    raw = RawRatings.open(Store(store_url), ASSET, raw_version)
    whole = Snapshot(raw, raw.last_period)
    ends = np.array([period_end(period) for period in raw.periods]) * NANO
    rules = [CreditRule.up_to(each.last_time, window) for each in raw.periods.values()]
    settled_ends = np.array([rule.end_time for rule in rules])

    totals = np.zeros((5, len(ends)), np.int64)
    first_offers = np.full(len(whole.movies.ids), _NEVER)
    for counts, movies, firsts in whole.map_buckets(partial(_count_bucket, rules[-1], ends, settled_ends)):
        totals += counts
        places = np.searchsorted(whole.movies.ids, movies)
        first_offers[places] = np.minimum(first_offers[places], firsts)
    movie_counts = _count_before(first_offers, settled_ends).tolist()
    row_counts = np.cumsum([each.ratings for each in raw.periods.values()]).tolist()

    found = {}
    for place, period in enumerate(raw.periods):
        offers, settled, matched, credited, users = totals[:, place].tolist()
        others = CreditCounts(
            credited_feedback=credited,
            unmatched_feedback=row_counts[place] - offers - matched,
            waiting_offers=offers - settled,
            waiting_feedback=matched - credited,
        )
        found[period] = SettledOffers(settled, users, movie_counts[place], others)
    return found


def _count_bucket(
    rule: CreditRule, ends: Array, settled_ends: Array, bucket: Bucket
) -> tuple[Array, Array, Array]:
    """Return five counts for each period, the bucket's movies, and when each of those was first offered.

    The counts are of the offers, the settled offers, the feedback that has an offer, the feedback whose offer
    is settled, and the users who have a settled offer.
    """
    times = bucket.times()
    offer_times = np.where(is_offer_in(bucket), times, _NEVER)
    feedback, its_offers = rule.match(bucket, times)
    counts = [
        _count_before(offer_times, ends),
        _count_before(offer_times, settled_ends),
        _count_before(times[feedback], ends),
        _count_before(times[its_offers], settled_ends),
        _count_before(np.minimum.reduceat(offer_times, bucket.starts), settled_ends),
    ]
    first_offers = np.full(len(bucket.movies.values), _NEVER)
    np.minimum.at(first_offers, bucket.movies.index, offer_times)
    return np.array(counts), bucket.movies.values, first_offers


def _count_before(times: Array, ends: Array) -> Array:
    """Count the times that lie before each end."""
    return np.searchsorted(np.sort(times), ends)
