"""Turns the events that come with a request into steps, by the same rules as a build."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array, strings
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import IdTexts, id_keys
from movielens_assets.common.text import quoted
from movielens_assets.episodes.join import order_ties
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.times import VISIT_GAP_SECONDS, first_of_time
from movielens_assets.evaluation.liked import LIKED_REWARD
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.catalogue import NOW
from movielens_assets.observations.history import History
from movielens_assets.ratings.bucket import NANO, Bucket, Coded, coded_ratings, minutes_as_nanoseconds
from movielens_assets.ratings.credit import CreditRule
from movielens_assets.sources.labels import label_key

# A bucket holds seconds as uint32.
_LAST_SECOND = 2**32 - 1


@dataclass(frozen=True)
class Events:
    """Holds one person's events, oldest first.

    Attributes:
        movie_ids: Each event's movie, as text.
        ratings: Each event's rating.
        is_feedback: Whether each event is to be credited to an offer, and is no step of its own.
        times: Each event's time in nanoseconds.
    """

    movie_ids: list[str]
    ratings: Array
    is_feedback: Array
    times: Array

    @classmethod
    def checked(
        cls,
        episodes: EpisodeReader,
        history: Iterable[object],
        ratings: Iterable[object] | None,
        times: Iterable[object] | None,
    ) -> Self:
        """Read the arguments of `recommend`, and name whatever is wrong with them."""
        if isinstance(history, Mapping):
            raise PolicyError("Give the history as a list of movie ids, and their ratings as `ratings`.")
        if isinstance(history, str | Integral):
            raise PolicyError(f"A history is a list of movie ids, such as [{history!r}].")
        movie_ids = [_id_as_text(movie) for movie in history]
        count = len(movie_ids)

        if ratings is None:
            values = np.full(count, _default_rating(episodes), np.float32)
            is_feedback = np.zeros(count, bool)
        else:
            values, is_feedback = _read_ratings(episodes, _one_for_each(ratings, count, "rating"))
        if times is None:
            # The events make one visit, long after the snapshot, in which all feedback comes in time.
            moments = _LAST_SECOND * int(NANO) + np.arange(count)
        else:
            moments = _read_times(_one_for_each(times, count, "time"))
        return cls(movie_ids, values, is_feedback, moments)

    def appended_to(self, state: Batch, last_time: int | None = None) -> Batch:
        """Return a person's state after these events.

        Args:
            state: The person's state at the end of the snapshot, as a batch of one row.
            last_time: The nanosecond of their last step in the snapshot, if they have any. The snapshot
                already holds the events up to then, so those are left out.
        """
        space = state.space
        recipe = space.episodes.recipe
        steps = self._as_steps(state, last_time)
        if steps is None:
            return state
        times = steps.times()
        movies = steps.movies.decode()
        pauses = np.diff(times, prepend=last_time or 0)
        if last_time is None:
            pauses[0] = NOW
        has_same_time = pauses == 0
        added = space.history(
            actions=space.encoders.movie_encoder.encode(movies),
            ratings=steps.ratings.decode(),
            new_visit=(pauses > VISIT_GAP_SECONDS * NANO)[first_of_time(has_same_time)],
            tied=has_same_time & (space.hides_same_time or space.episodes.manifest.has_requests),
        )
        # A movie that has no action yet may still be listed, with its genres and its price.
        added = replace(added, movies=space.catalogue.table.rows(movies, times))

        before = Batch.concatenate([state])
        episode_start = before.episode_start
        if recipe.session_gap_minutes is not None:
            session_starts = np.flatnonzero(pauses > minutes_as_nanoseconds(recipe.session_gap_minutes))
            if len(session_starts):
                episode_start = before.end + session_starts[-1]
        end = before.end + len(added)
        log = History.joined([before.log, added])
        return replace(before, log=log, episode_start=episode_start, stop=end, end=end)

    def _as_steps(self, state: Batch, last_time: int | None) -> Bucket | None:
        """Order the events and credit their feedback as the joins do. Return None if no step remains."""
        episodes = state.space.episodes
        recipe = episodes.recipe
        keys = id_keys(self.movie_ids)
        rows = np.argsort(self.times, kind="stable")
        if last_time is not None:
            rows = rows[self.times[rows] > last_time]
        if len(rows) == 0:
            return None
        if recipe.log_schema().drops_duplicates:
            cells = np.column_stack([self.times, keys, self.ratings.view(np.uint32), self.is_feedback])
            _, firsts = np.unique(cells[rows], axis=0, return_index=True)
            rows = rows[np.sort(firsts)]

        seconds, nanoseconds = np.divmod(self.times[rows], int(NANO))
        bucket = Bucket(
            user_ids=id_keys(state.user_ids),
            lengths=np.array([len(rows)]),
            movies=Coded.of(keys[rows]),
            ratings=coded_ratings(self.ratings[rows]),
            timestamps=seconds.astype(np.uint32),
            nanoseconds=nanoseconds.astype(np.uint32),
            movie_texts=IdTexts.of(strings(list(set(self.movie_ids)))) if recipe.ties == "movie_id" else None,
            is_offer=~self.is_feedback[rows],
        )
        bucket = order_ties(bucket, recipe)
        if episodes.manifest.credit is not None:
            # A request can't wait for an offer to be settled, so it takes the feedback that has come so far.
            bucket = CreditRule(minutes_as_nanoseconds(recipe.credit_minutes), NOW).apply(bucket).steps
        return bucket if len(bucket) else None


def _id_as_text(movie: object) -> str:
    """Write an id as the log would. A column of whole numbers often turns into floats on its way here."""
    if isinstance(movie, float | np.floating) and float(movie).is_integer():
        return str(int(movie))
    return str(movie)


def _one_for_each(values: Iterable[object], count: int, noun: str) -> list[object]:
    listed = [values] if isinstance(values, str | Real) else list(values)
    if len(listed) != count:
        raise PolicyError(f"Give one {noun} for each movie of the history: {count:,}, not {len(listed):,}.")
    return list(listed)


def _default_rating(episodes: EpisodeReader) -> float:
    """Return the rating of a liked movie or, in a log whose steps all have one rating, that rating."""
    rewards = episodes.manifest.rewards
    reward = rewards[0][0] if len(rewards) == 1 else LIKED_REWARD
    return float(episodes.encoders.rating_scaler.decode(reward))


def _read_ratings(episodes: EpisodeReader, given: list[object]) -> tuple[Array, Array]:
    """Return the rating of each number or event label, and whether it is feedback to an offer."""
    events = episodes.recipe.events or {}
    rating_of_label = {label_key(label): rating for label, rating in events.items()}
    offers = {label_key(label) for label in episodes.recipe.offer_labels()}
    has_credit = episodes.manifest.credit is not None

    ratings = []
    is_feedback = []
    for value in given:
        label = label_key(value) if isinstance(value, str) else None
        if label in rating_of_label:
            ratings.append(rating_of_label[label])
            is_feedback.append(has_credit and label not in offers)
        else:
            ratings.append(_read_number(value, list(events)))
            is_feedback.append(False)
    return np.array(ratings, np.float32), np.array(is_feedback, bool)


def _read_number(value: object, labels: list[str]) -> float:
    try:
        number = float(value if isinstance(value, Real | np.bool_) else str(value))
    except ValueError:
        number = math.nan
    if not abs(number) <= float(np.finfo(np.float32).max):
        or_label = f" or one of the events {', '.join(labels)}" if labels else ""
        raise PolicyError(f"A rating must be a number{or_label}, not {quoted(str(value))}.")
    return number


def _read_times(given: list[object]) -> Array:
    """Return the nanoseconds of Unix seconds, datetimes or ISO 8601 texts. A time without a zone is UTC."""
    import pandas as pd

    times = []
    for value in given:
        try:
            if isinstance(value, int | float | np.number):
                moment = pd.Timestamp(float(value), unit="s").round("us")
            else:
                moment = pd.Timestamp(str(value))
            time = moment.as_unit("ns").value
        except (ValueError, OverflowError, AttributeError):
            time = -1
        if not 0 <= time < _LAST_SECOND * int(NANO):
            raise PolicyError(
                f"A time must be Unix seconds, a datetime or an ISO 8601 text, not {quoted(str(value))}."
            )
        times.append(time)
    return np.array(times, np.int64)
