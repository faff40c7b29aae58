"""Credits feedback, such as a click or a purchase, to the offer that led to it.

Feedback goes to the user's latest offer of that movie at or before its time, if that offer lies within the
credit window. An offer is *settled* once the log goes on to the end of its window. Only settled offers are
steps, so no later row can change a step's reward.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import StoreError
from movielens_assets.common.sorting import stable_order
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.bucket import Bucket, coded_ratings, minutes_as_nanoseconds
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Record


class CreditCounts(Record):
    """Counts the rows of a snapshot that credit makes no step of."""

    credited_feedback: int = 0  # which is part of a step's reward
    unmatched_feedback: int = 0  # which follows no offer of its movie within the window
    waiting_offers: int = 0  # which aren't settled yet
    waiting_feedback: int = 0  # which is credited to those


class Feedback(NamedTuple):
    """Holds the feedback of some steps, in order of step and then time."""

    counts: Array  # for each step
    times: Array  # in nanoseconds since 1970
    ratings: Array


class CreditedOffers(NamedTuple):
    """Holds the settled offers of a bucket. Each one's rating is its own plus those of its feedback."""

    steps: Bucket
    feedback: Feedback
    counts: Counter[str]  # the fields of `CreditCounts`


@dataclass(frozen=True)
class CreditRule:
    """Says which feedback counts for an offer, and which offers are settled.

    Attributes:
        window: For how many nanoseconds after an offer feedback is credited to it.
        end_time: The offers from strictly before this nanosecond are settled.
    """

    window: int
    end_time: int

    @classmethod
    def of(cls, snapshot: Snapshot, recipe: Recipe) -> Self | None:
        """Return a snapshot's rule, or None if the log has no separate events for offers and feedback."""
        offer_events = recipe.log_schema().offer_events
        if not offer_events:
            return None
        if snapshot.raw.manifest.read_with.get("offer_events") != offer_events:
            raise StoreError("raw_ratings was read with other offer_events. Materialize it again.")
        return cls.up_to(snapshot.last_time, minutes_as_nanoseconds(recipe.credit_minutes))

    @classmethod
    def up_to(cls, last_time: int, window: int) -> Self:
        """Return the rule for a log whose last row has this time."""
        return cls(window, max(0, last_time - window + 1))

    def is_step(self, bucket: Bucket) -> Array:
        """Tell for each row whether it is a settled offer."""
        return np.asarray(is_offer_in(bucket) & (bucket.times() < self.end_time))

    def apply(self, bucket: Bucket) -> CreditedOffers:
        """Credit a bucket's feedback. Of several offers at one time, the last in the bucket gets it."""
        times = bucket.times()
        is_step = self.is_step(bucket)
        feedback, offers = self.match(bucket, times)
        is_settled = is_step[offers]
        offer_count = int(np.count_nonzero(is_offer_in(bucket)))
        steps = bucket.where(is_step)
        counts = Counter(
            credited_feedback=int(is_settled.sum()),
            unmatched_feedback=len(bucket) - offer_count - len(feedback),
            waiting_offers=offer_count - len(steps),
            waiting_feedback=int((~is_settled).sum()),
        )

        step_of_feedback = (np.cumsum(is_step) - 1)[offers[is_settled]]
        by_step = stable_order(step_of_feedback)
        step_of_feedback = step_of_feedback[by_step]
        feedback = feedback[is_settled][by_step]
        ratings = bucket.ratings.take(feedback).decode()
        if len(feedback):
            totals = steps.ratings.decode() + np.bincount(step_of_feedback, ratings, minlength=len(steps))
            steps = replace(steps, ratings=coded_ratings(totals.astype(np.float32)))
        per_step = np.bincount(step_of_feedback, minlength=len(steps))
        return CreditedOffers(steps, Feedback(per_step, times[feedback], ratings), counts)

    def match(self, bucket: Bucket, times: Array) -> tuple[Array, Array]:
        """Return the rows of the feedback that has an offer, and the row of that offer."""
        pairs = bucket.pair_numbers()
        order = stable_order(pairs)
        pairs = pairs.take(order)
        times = times.take(order)
        is_offer = is_offer_in(bucket).take(order)
        feedback = np.flatnonzero(~is_offer)

        # An offer of the feedback's own time may come after it in the bucket, so the search starts from the
        # last row with that user, movie and time.
        lasts_of_moments = np.flatnonzero(
            np.append((pairs[1:] != pairs[:-1]) | (times[1:] != times[:-1]), True)
        )
        latest_offers = np.maximum.accumulate(np.where(is_offer, np.arange(len(order)), -1))
        offers = latest_offers[lasts_of_moments[np.searchsorted(lasts_of_moments, feedback)]]
        is_match = (offers >= 0) & (pairs[offers] == pairs[feedback])
        is_match &= times[feedback] - times[offers] <= self.window
        return order[feedback[is_match]], order[offers[is_match]]


def end_time_of(snapshot: Snapshot, rule: CreditRule | None) -> int:
    """Return the nanosecond before which a snapshot's steps lie, and at which its holdout starts."""
    return rule.end_time if rule else snapshot.end_of_ratings


def steps_since(bucket: Bucket, start: int, rule: CreditRule | None) -> Array:
    """Tell for each row of a bucket whether it is a step at or after a nanosecond."""
    is_later: Array = bucket.times() >= start
    return is_later & rule.is_step(bucket) if rule else is_later


def is_offer_in(bucket: Bucket) -> Array:
    """Tell for each row of a bucket whether it is an offer, and not feedback."""
    return np.ones(len(bucket), bool) if bucket.is_offer is None else bucket.is_offer
