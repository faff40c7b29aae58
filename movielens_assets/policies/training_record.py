"""Records what a policy was trained on, so that it is never tested on the same steps.

A policy learns from every step of a log up to some moment. Comparing the names of snapshots would tell which
steps come later, if times never changed. But they do: mending a time zone moves the last hours of training
into the holdout. So the record keeps some *landmarks*, by which that moment is found again in a later log.

A landmark is a movie, a second, and the number of steps with both. It says nothing of any user, and needs
nothing else in the store.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, list_lengths, list_values, one_array, spans, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.steps import number_users

# Half of the landmarks are the latest steps, and half are spread over the whole log.
_LANDMARKS = 500
# Few come from any one user, so that removing a bot doesn't remove them.
_LANDMARKS_PER_USER = 10
# Changes to fewer landmarks than this are corrections, and no shift.
_SMALLEST_SHIFTED_SHARE = 0.05
_FEWEST_SHIFTED = 3
# If fewer of the landmarks' steps than this are found, nobody can tell where the others went.
_SMALLEST_FOUND_SHARE = 0.5
_MOST_COMPARISONS = 20_000_000
_TIME_BITS = 32


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Holds the landmarks of the steps that a policy was trained on.

    Attributes:
        movies: The key of each landmark's movie id.
        times: Each landmark's Unix second.
        counts: How many training steps had that movie and that second.
    """

    movies: Array
    times: Array
    counts: Array

    @classmethod
    def of(cls, snapshot: EpisodeReader) -> Self:
        """Choose the landmarks of a snapshot's episodes."""
        candidates = []
        for users, movies, times in _steps_of(snapshot):
            steps_to_users_end = np.cumsum(np.bincount(users))[users] - np.arange(len(users))
            is_candidate = steps_to_users_end <= _LANDMARKS_PER_USER
            candidates.append(np.column_stack([movies[is_candidate], times[is_candidate]]))
        pairs = np.concatenate(candidates)
        by_time = pairs[np.argsort(pairs[:, 1], kind="stable")]
        latest = by_time[-_LANDMARKS // 2 :]
        spread = by_time[np.linspace(0, len(by_time) - 1, _LANDMARKS // 2).astype(np.intp)]
        movies, times = np.unique(np.concatenate([latest, spread]), axis=0).T
        return cls(movies, times, _StepCounts([snapshot], movies).at(movies, times))

    def to_json(self) -> bytes:
        """Write the record for the store."""
        return json.dumps({name: values.tolist() for name, values in vars(self).items()}).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Read what `to_json` wrote."""
        return cls(**{name: np.array(values, np.int64) for name, values in json.loads(data).items()})

    def trained_until(self, snapshot: EpisodeReader) -> int | None:
        """Find the last second that the policy trained on, by the clock of a log as it is now.

        Every later step is new to the policy. The steps that are new to several policies are those after
        the largest of their results.

        Args:
            snapshot: Any snapshot of the log. Its holdout is searched too, if need be.

        Returns:
            A Unix second, or None if the log was rewritten so that most landmarks can't be found.
        """
        log = _StepCounts([snapshot], self.movies)
        if not self._missing_from(log).any():
            return int(self.times.max())

        log = _StepCounts([snapshot, snapshot.holdout()], self.movies)
        is_missing = self._missing_from(log)
        times = self.times.copy()
        # Each time zone of a log may have its own shift, so several are looked for.
        fewest = max(_FEWEST_SHIFTED, _SMALLEST_SHIFTED_SHARE * len(times))
        while is_missing.sum() >= fewest:
            shift, moved = self._likeliest_shift(log, np.flatnonzero(is_missing))
            if len(moved) < fewest:
                break
            times[moved] += shift
            is_missing[moved] = False

        is_expected = times >= log.first_time
        steps_found = np.minimum(log.at(self.movies, times), self.counts).sum()
        if steps_found < _SMALLEST_FOUND_SHARE * self.counts[is_expected].sum():
            return None
        return int(times.max())

    def _missing_from(self, log: "_StepCounts") -> Array:
        """Tell which landmarks have lost steps."""
        is_missing: Array = log.at(self.movies, self.times) < self.counts
        # A retention rule explains those from before the log's start. If all are, a long shift may too.
        is_expected = self.times >= log.first_time
        return is_missing & is_expected if is_expected.any() else is_missing

    def _likeliest_shift(self, log: "_StepCounts", missing: Array) -> tuple[int, Array]:
        """Find the shift in seconds that puts the most missing landmarks on equal steps of the log.

        Returns:
            The shift, and the landmarks that it explains. There are none if chance explains as many.
        """
        landmarks, times = log.find(self.movies[missing], self.counts[missing])
        shifts = times - self.times[missing[landmarks]]
        distinct, votes = np.unique(shifts, return_counts=True)
        if len(distinct) == 0:
            return 0, missing[:0]
        best = votes.argmax()
        # In a log of whole days, many shifts match some landmarks. A real one stands out from those.
        others = np.delete(votes, best)
        if len(others) and votes[best] < 2 * np.quantile(others, 0.9):
            return 0, missing[:0]
        return int(distinct[best]), missing[landmarks[shifts == distinct[best]]]


class _StepCounts:
    """Counts a log's steps by movie and second, for some of its movies.

    Attributes:
        first_time: The second of the log's first step, of any movie.
    """

    def __init__(self, parts: Iterable[EpisodeReader], movies: Array) -> None:
        self._movies = np.unique(movies)
        keys = []
        first_times = []
        for episodes in parts:
            for _, step_movies, times in _steps_of(episodes):
                is_counted = np.isin(step_movies, self._movies)
                keys.append(self._keys_of(step_movies[is_counted], times[is_counted]))
                first_times.append(times.min())
        self._keys, self._counts = np.unique(np.concatenate(keys), return_counts=True)
        self.first_time = int(min(first_times))

    def at(self, movies: Array, times: Array) -> Array:
        """Return the number of steps with each movie at its second."""
        positions, is_present = find_sorted(self._keys, self._keys_of(movies, times))
        counts = np.zeros(len(movies), np.int64)
        counts[is_present] = self._counts[positions[is_present]]
        return counts

    def find(self, movies: Array, counts: Array) -> tuple[Array, Array]:
        """Find every second at which a movie has exactly its count of steps.

        Returns:
            For each match, the position in `movies` and the second.
        """
        first_keys = self._keys_of(movies, 0)
        starts = np.searchsorted(self._keys, first_keys)
        lengths = np.searchsorted(self._keys, first_keys + (1 << _TIME_BITS)) - starts
        # A large log of few movies has too many seconds to compare with them all.
        lengths[np.cumsum(lengths) - lengths > _MOST_COMPARISONS] = 0
        positions = np.repeat(np.arange(len(movies)), lengths)
        cells = spans(starts, lengths)
        is_match = self._counts[cells] == counts[positions]
        return positions[is_match], self._keys[cells[is_match]] % (1 << _TIME_BITS)

    def _keys_of(self, movies: Array, times: Array | int) -> Array:
        """Pack each movie and second into one number, which sorts by movie and then by time."""
        keys: Array = (np.searchsorted(self._movies, movies) << _TIME_BITS) + times
        return keys


def _steps_of(episodes: EpisodeReader) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the user's number, the movie's key and the second of every step, a file at a time."""
    for table in episodes.tables(["user_id", "movie_ids", "timestamps"]):
        if len(table):
            users = np.repeat(number_users(to_numpy(table["user_id"])), list_lengths(table["timestamps"]))
            # Text ids are hashed, so each distinct one is turned into its key only once.
            coded = one_array(pc.list_flatten(table["movie_ids"])).dictionary_encode()
            movies = id_keys(coded.dictionary).astype(np.int64).take(to_numpy(coded.indices))
            yield users, movies, list_values(table["timestamps"]).astype(np.int64)
