"""Makes tables of a policy's best movies: for known users, for a live request, and for someone new."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.progress import report
from movielens_assets.common.text import quoted, some
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.ranking import Policy, Shortlist, top_actions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.fits import is_empty
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies.events import Events

if TYPE_CHECKING:
    import pandas as pd

    from movielens_assets.policies.scorer import Scorer

_MOST_NAMED = 5


class Recommending(ABC):
    """Gives a policy the method `recommend`."""

    @property
    @abstractmethod
    def _lists(self) -> "ListMaker":
        """Return the object that asks the policy, which is made once and then kept."""

    @property
    def gives_chances(self) -> bool:
        """Tell whether the scores of its lists are probabilities."""
        return False

    def recommend(
        self,
        user_ids: Sequence[int | str] | int | str | None = None,
        history: Iterable[int | str] | None = None,
        k: int = 10,
        *,
        ratings: Iterable[float | str] | None = None,
        times: Iterable[object] | None = None,
        profile: Mapping[str, object] | None = None,
        context: Mapping[str, object] | None = None,
        new_visit: bool = True,
    ) -> "pd.DataFrame":
        """List the best allowed movies for some users, for all users, or for someone new.

        One user together with a history is a *live request*. The history then holds that user's events since
        the snapshot, and a user, a movie or a profile value that the policy doesn't know is no error.
        Several threads may call this at once.

        Args:
            user_ids: Users of the snapshot. With neither these nor a history, every user gets a list.
            history: The movie id of each event, oldest first. Without a user, they are someone new's.
            k: How many movies a list has.
            ratings: Each event's rating, or its label among the recipe's `events`. By default every movie
                was liked.
            times: Each event's time, as Unix seconds, a datetime or ISO 8601 text. By default the events
                make one visit, after the snapshot.
            profile: Fields of the one person, such as `{"gender": "F"}`. A field that is left out is as the
                snapshot has it, or else unknown.
            context: What is known of this request, such as `{"device": "phone"}`. A feature that is left out,
                and a value that the policy doesn't know, count as unknown.
            new_visit: Whether a visit is starting. Pass False while the visit of the last event goes on.

        Returns:
            A table with the columns `user_id`, `rank`, `movie_id`, `title` and `score`. The score is the
            movie's probability among those that are allowed, or for `q` its expected reward. For a model of
            your own it is that model's score.

        Example:
            ```python
            policy.recommend(7, history=[124, 232], ratings=[5, 3], k=5, new_visit=False)
            ```
        """
        if not isinstance(k, Integral) or k < 1:
            raise PolicyError(f"k must be a whole number from 1, not {k!r}.")
        request = _Request(k, context or {}, new_visit)
        users = None if user_ids is None else np.atleast_1d(np.asarray(user_ids, object)).tolist()
        if history is None:
            if ratings is not None or times is not None or profile:
                raise PolicyError("Ratings, times and a profile describe one person, so they need a history.")
            if users is None:
                return self._lists.for_everyone(request)
            return self._lists.for_users(users, request)

        events = Events.checked(self._lists.episodes, history, ratings, times)
        if users is None:
            return self._lists.for_newcomer(events, profile or {}, request)
        if len(users) != 1:
            raise PolicyError(f"A history belongs to one user, and not to {len(users):,}.")
        return self._lists.for_live_user(str(users[0]), events, profile or {}, request)


@dataclass(frozen=True)
class _Request:
    """Holds the arguments of `recommend` that apply to each of its lists."""

    k: int
    context: Mapping[str, object]
    new_visit: bool


class ListMaker:
    """Asks a policy about people's states at a snapshot's end, or after further events.

    Args:
        policy: Any policy.
        episodes: The snapshot whose users and movies are served.
        repeats: Whether the policy may recommend movies that the user has seen.
    """

    def __init__(self, policy: Policy, episodes: EpisodeReader, repeats: bool) -> None:
        self.episodes = episodes
        self._policy = policy
        self._space = StateSpace(episodes)
        # A fitted rule can flip as the log grows, so the policy's own applies. An explicit ban still holds.
        self._space.repeats = repeats and episodes.recipe.repeats != "exclude"
        # These two are in the order of the actions, from action 1.
        movies = episodes.movies.query("action > 0").sort_values("action")
        self._movie_ids = movies["movie_id"].array
        self._titles = movies["title"].array

    def for_users(self, user_ids: Sequence[object], request: _Request) -> "pd.DataFrame":
        """List movies for each of these users."""
        return self._table(self._space.final_states(list(dict.fromkeys(user_ids))), request)

    def for_everyone(self, request: _Request) -> "pd.DataFrame":
        """List movies for every user, working through a file of episodes at a time."""
        import pandas as pd

        tables = []
        steps_done = 0
        for steps in self._space.histories():
            tables.append(self._table(self._space.returning(steps), request))
            steps_done += len(steps)
            report("Recommending", steps_done, self.episodes.steps)
        return pd.concat(tables, ignore_index=True)

    def for_live_user(
        self, user_id: str, events: Events, profile: Mapping[str, object], request: _Request
    ) -> "pd.DataFrame":
        """List movies for one user after further events. The user's first step may be among those."""
        space = self._space
        key = id_keys([user_id])
        stored = next(self.episodes.histories_of(key), None)
        if stored is None:
            state = space.of_histories([[]], [[]], space.profiles_at(self.episodes.user_features.rows(key)))
            is_number = not isinstance(self.episodes.first_user, str) and user_id == str(key[0])
            state = events.appended_to(replace(state, user_ids=key if is_number else np.array([user_id])))
        else:
            steps = space.steps(stored)
            state = events.appended_to(space.returning(steps), int(steps.times[-1]))
        is_given = np.array([name in profile for name in space.profile_names], bool)
        profiles = np.where(is_given, space.encode_values("users", profile), state.profiles)
        return self._table(replace(state, profiles=profiles), request)

    def for_newcomer(
        self, events: Events, profile: Mapping[str, object], request: _Request
    ) -> "pd.DataFrame":
        """List movies for someone who has no id. A person typed this request, so mistakes are named."""
        self._refuse_unknown_movies(events.movie_ids)
        self._refuse_stray_ratings(events.ratings)
        state = self._space.of_histories([[]], [[]], self._encode_known_profile(profile))
        return self._table(events.appended_to(state), request).assign(user_id=None)

    def _refuse_unknown_movies(self, movie_ids: list[str]) -> None:
        actions = self._space.encoders.movie_encoder.encode(movie_ids)
        unknown = [quoted(movie_ids[position]) for position in np.flatnonzero(actions == 0)]
        if unknown:
            raise PolicyError(
                f"The snapshot {self.episodes.as_of} has no rating of the movie "
                f"{some(unknown, _MOST_NAMED)}. Correct the id, or leave it out of the history."
            )

    def _refuse_stray_ratings(self, ratings: Array) -> None:
        scaler = self._space.encoders.rating_scaler
        if scaler.raw or scaler.summed or self.episodes.recipe.events:  # these have no fixed scale
            return
        lowest, highest = scaler.rating_range
        is_on_scale = (lowest <= ratings) & (ratings <= highest)
        if not is_on_scale.all():
            stray = ratings[~is_on_scale][0]
            raise PolicyError(f"The snapshot's ratings go from {lowest:g} to {highest:g}, not {stray:g}.")

    def _encode_known_profile(self, profile: Mapping[str, object]) -> Array:
        """Return a code or a number for each user field. A field that is left out or empty is unknown."""
        encoded = self._space.encode_values("users", profile)
        for name, labels in self._space.encoders.user_encoder.vocabularies.items():
            value = profile.get(name)
            if not is_empty(value) and encoded[self._space.profile_names.index(name)] == 0:
                known = ", ".join(map(quoted, labels[:_MOST_NAMED]))
                raise PolicyError(f"No user has the {name} {quoted(str(value))}. Some values are {known}.")
        return encoded

    def _table(self, states: Batch, request: _Request) -> "pd.DataFrame":
        import pandas as pd

        # A person without any step can only be starting a visit.
        new_visit = (states.start == states.stop) | request.new_visit
        states = replace(states.with_context(request.context), new_visit=new_visit)
        actions, scores = top_actions(self._policy, states, min(request.k, states.action_count))
        rows, places = np.nonzero(actions)  # action 0 pads a list for which too few movies are left
        movie_rows = actions[rows, places] - 1
        return pd.DataFrame(
            {
                "user_id": states.user_ids[rows],
                "rank": places + 1,
                "movie_id": self._movie_ids.take(movie_rows),
                "title": self._titles.take(movie_rows),
                "score": scores[rows, places].astype(np.float64),
            }
        )


@dataclass(frozen=True)
class WithChances:
    """Acts as a scorer does, but its shortlists hold probabilities in place of logits."""

    scorer: "Scorer"

    def __call__(self, batch: Batch) -> Array:
        """Return the scorer's own scores."""
        return self.scorer(batch)

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Return each state's best allowed actions and their probabilities, in no order."""
        return self.scorer.shortlist(batch, count, as_chances=True)
