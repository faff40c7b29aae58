"""Finds the steps whose feedback a state doesn't fully know yet.

Where clicks and purchases are credited to offers, a step's stored rating is the sum of all its feedback. Some
of that may arrive after later steps. A state must hold only the part from strictly before its own time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, list_lengths, list_values, spans


class Unsettled(NamedTuple):
    """Lists the steps of some states' histories whose feedback was still to come, in order of state.

    Attributes:
        rows: The state of each entry.
        steps: The step's index in the log.
        values: The step's rating, or its reward, as that state knows it.
    """

    rows: Array
    steps: Array
    values: Array

    @classmethod
    def none(cls) -> Self:
        """Make the list of states that know all their feedback."""
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))

    def of_rows(self, rows: Array) -> Self:
        """Keep the entries of these states, which are then numbered from 0."""
        firsts = np.searchsorted(self.rows, rows)
        counts = np.searchsorted(self.rows, rows, side="right") - firsts
        entries = spans(firsts, counts)
        return type(self)(np.repeat(np.arange(len(rows)), counts), self.steps[entries], self.values[entries])

    def correct_recent(self, recent: Array, first: Array, stop: Array) -> None:
        """Overwrite a matrix in which row i lists the last of the steps from `first[i]` up to `stop[i]`."""
        columns = self.steps - stop[self.rows] + recent.shape[1]
        is_listed = (columns >= 0) & (self.steps >= first[self.rows])
        recent[self.rows[is_listed], columns[is_listed]] = self.values[is_listed]

    def sums(self, settled: Array, start: Array, stop: Array) -> Array:
        """Sum the values that each state knows, given every step's settled value and each state's steps."""
        running = np.append(0, np.cumsum(settled, dtype=np.float64))
        to_come = settled[self.steps].astype(np.float64) - self.values
        sums: Array = running[stop] - running[start] - np.bincount(self.rows, to_come, len(stop))
        return sums


@dataclass(frozen=True, eq=False)
class Feedback:
    """Holds the feedback events of a log of steps, in order of step and then time.

    Attributes:
        steps: The step that each event is credited to.
        users: The number of each event's user.
        times: Each event's time in nanoseconds.
        ratings: Each event's rating.
        offer_ratings: The rating that each event's step has without any feedback.
        sorted_times: All the times in rising order. A time's position among them is its rank.
        latest: For each event, a key of its user and of the rank of the latest of that user's events up to
            it. The keys never fall, so one search finds a user's first event that is still to come.
    """

    steps: Array
    users: Array
    times: Array
    ratings: Array
    offer_ratings: Array
    sorted_times: Array
    latest: Array

    @classmethod
    def of(cls, episodes: pa.Table, user_of_step: Array, usual_ratings: Sequence[float]) -> Self | None:
        """Read the feedback of some episodes, or return None if they have none.

        Args:
            episodes: Rows of episodes.
            user_of_step: The number of each step's user.
            usual_ratings: The ratings that the recipe gives to offers.
        """
        if "feedback_times" not in episodes.column_names:
            return None
        times = list_values(episodes["feedback_times"])
        if len(times) == 0:
            return None
        ratings = list_values(episodes["feedback_ratings"])
        counts = list_lengths(pc.list_flatten(episodes["feedback_times"]))
        steps = np.repeat(np.arange(len(counts)), counts)
        totals = list_values(episodes["ratings"])[steps]
        offer_ratings = _offer_ratings(totals, np.bincount(steps, ratings)[steps], usual_ratings)

        users = user_of_step[steps].astype(np.int64)
        sorted_times = np.sort(times)
        latest = np.maximum.accumulate(_keys(users, times, sorted_times))
        return cls(steps, users, times, ratings, offer_ratings, sorted_times, latest)

    def unsettled(self, start: Array, stop: Array, times: Array) -> Unsettled:
        """Find each state's steps, from `start` up to `stop`, that have feedback at or after its time."""
        event_stops = np.searchsorted(self.steps, stop)
        users = self.users[event_stops - 1]
        first_to_come = np.searchsorted(self.latest, _keys(users, times, self.sorted_times))
        # A step's rating needs all its events, so each state's candidates begin with a step's first event.
        first_steps = np.maximum(start, self.steps.take(first_to_come, mode="clip"))
        event_starts = np.searchsorted(self.steps, first_steps)
        counts = np.maximum(event_stops - event_starts, 0)
        events = spans(event_starts, counts)
        rows = np.repeat(np.arange(len(stop)), counts)

        steps = self.steps[events]
        begins_entry = (np.diff(rows, prepend=-1) != 0) | (np.diff(steps, prepend=-1) != 0)
        entries = np.cumsum(begins_entry) - 1
        has_arrived = self.times[events] < times[rows]
        # Adding up what has arrived leaves no trace of the rest. Subtracting the rest would, by rounding.
        arrived = np.bincount(entries, self.ratings[events] * has_arrived)
        is_unsettled = np.bincount(entries, ~has_arrived) > 0
        firsts = np.flatnonzero(begins_entry)[is_unsettled]
        ratings = self.offer_ratings[events[firsts]] + arrived[is_unsettled]
        return Unsettled(rows[firsts], steps[firsts], ratings.astype(np.float32))


def _keys(users: Array, times: Array, sorted_times: Array) -> Array:
    """Make numbers that are ordered by user and then by time."""
    keys: Array = users * (len(sorted_times) + 1) + np.searchsorted(sorted_times, times)
    return keys


def _offer_ratings(totals: Array, feedback_sums: Array, usual_ratings: Sequence[float]) -> Array:
    """Recover offers' own ratings from their rounded totals. Zero and the usual ratings come back exactly."""
    ratings = (totals - feedback_sums).astype(np.float32)
    for usual in np.array([0, *usual_ratings], np.float32):
        ratings[(usual + feedback_sums).astype(np.float32) == totals] = usual
    return ratings
