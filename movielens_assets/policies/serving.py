"""Makes tables of a trained policy's best movies, for known users and for someone new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.common.text import quoted, some
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.liked import LIKED_REWARD
from movielens_assets.evaluation.ranking import Shortlist, top_actions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.fits import is_empty
from movielens_assets.observations.state import StateSpace

if TYPE_CHECKING:
    import pandas as pd

    from movielens_assets.policies.scorer import Scorer

_MOST_NAMED = 5


class ListMaker:
    """Asks a network about the states at a snapshot's end, where a visit is starting.

    Args:
        scorer: The network.
        episodes: The snapshot whose users and movies are served.
        repeats: Whether the network was trained to recommend movies that the user has seen.
    """

    def __init__(self, scorer: "Scorer", episodes: EpisodeReader, repeats: bool) -> None:
        self._policy = _WithChances(scorer)
        self._space = StateSpace(episodes)
        # A fitted rule can flip as the log grows, so the policy's own applies. An explicit ban still holds.
        self._space.repeats = repeats and episodes.recipe.repeats != "exclude"

    def for_users(
        self, user_ids: Sequence[int | str] | int | str, k: int, context: Mapping[str, object]
    ) -> "pd.DataFrame":
        """List `k` movies for each of these users."""
        wanted = np.atleast_1d(np.asarray(user_ids, object)).tolist()
        return self._table(self._space.final_states(list(dict.fromkeys(wanted))), k, context)

    def for_everyone(self, k: int, context: Mapping[str, object]) -> "pd.DataFrame":
        """List `k` movies for every user, working through a file of episodes at a time."""
        import pandas as pd

        tables = []
        steps_done = 0
        for steps in self._space.histories():
            tables.append(self._table(self._space.returning(steps), k, context))
            steps_done += len(steps)
            report("Recommending", steps_done, self._space.episodes.steps)
        return pd.concat(tables, ignore_index=True)

    def for_newcomer(
        self,
        history: Sequence[int | str],
        ratings: Sequence[float] | None,
        profile: Mapping[str, object],
        k: int,
        context: Mapping[str, object],
    ) -> "pd.DataFrame":
        """List `k` movies for someone whom the snapshot doesn't know."""
        actions = self._encode_history(history)
        states = self._space.of_histories(
            [actions], [self._checked_ratings(ratings, len(actions))], self._encode_profile(profile)
        )
        return self._table(states, k, context).assign(user_id=None)

    def _encode_history(self, history: Sequence[int | str]) -> Array:
        if isinstance(history, Mapping):
            raise PolicyError("Give the history as a list of movie ids, and their ratings as `ratings`.")
        if isinstance(history, str | Integral):
            raise PolicyError(f"A history is a list of movie ids, such as [{history!r}].")
        ids = [str(movie) for movie in history]
        actions = self._movies["action"].reindex(ids, fill_value=0).to_numpy()
        unknown = [quoted(ids[position]) for position in np.flatnonzero(actions == 0)]
        if unknown:
            raise PolicyError(
                f"The snapshot {self._space.episodes.as_of} has no rating of the movie "
                f"{some(unknown, _MOST_NAMED)}. Correct the id, or leave it out of the history."
            )
        return actions

    def _checked_ratings(self, given: Sequence[float] | None, count: int) -> Array:
        """Return the given ratings if they are on the snapshot's scale. Without any, every movie is liked."""
        scaler = self._space.encoders.rating_scaler
        if given is None:
            return scaler.decode(np.full(count, LIKED_REWARD))
        if len(given) != count:
            raise PolicyError(
                f"Give one rating for each movie of the history: {count:,}, not {len(given):,}."
            )
        ratings = np.asarray(given, np.float32)
        lowest, highest = scaler.rating_range
        is_on_scale = (lowest <= ratings) & (ratings <= highest)
        if not is_on_scale.all():
            stray = ratings[~is_on_scale][0]
            raise PolicyError(f"The snapshot's ratings go from {lowest:g} to {highest:g}, not {stray:g}.")
        return ratings

    def _encode_profile(self, profile: Mapping[str, object]) -> Array:
        """Return a code or a number for each user field. A field that is left out or empty is unknown."""
        encoded = self._space.encode_values("users", profile)
        for name, labels in self._space.encoders.user_encoder.vocabularies.items():
            value = profile.get(name)
            if not is_empty(value) and encoded[self._space.profile_names.index(name)] == 0:
                known = ", ".join(map(quoted, labels[:_MOST_NAMED]))
                raise PolicyError(f"No user has the {name} {quoted(str(value))}. Some values are {known}.")
        return encoded

    @cached_property
    def _movies(self) -> "pd.DataFrame":
        """Return the movies in the order of their actions from 1, indexed by their ids as text."""
        movies = self._space.episodes.movies.query("action > 0").sort_values("action")
        return movies.set_index(movies["movie_id"].astype(str))

    def _table(self, states: Batch, k: int, context: Mapping[str, object]) -> "pd.DataFrame":
        import pandas as pd

        if not isinstance(k, Integral) or k < 1:
            raise PolicyError(f"k must be a whole number from 1, not {k!r}.")
        actions, chances = top_actions(
            self._policy, states.with_context(context), min(k, states.action_count)
        )
        rows, places = np.nonzero(actions)  # action 0 pads a list for which too few movies are left
        movie_rows = actions[rows, places] - 1
        return pd.DataFrame(
            {
                "user_id": states.user_ids[rows],
                "rank": places + 1,
                "movie_id": self._movies["movie_id"].array.take(movie_rows),
                "title": self._movies["title"].array.take(movie_rows),
                "score": chances[rows, places].astype(np.float64),
            }
        )


@dataclass(frozen=True)
class _WithChances:
    """Acts as the scorer does, but its shortlists hold probabilities in place of logits."""

    scorer: "Scorer"

    def __call__(self, batch: Batch) -> Array:
        return self.scorer(batch)

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        return self.scorer.shortlist(batch, count, as_chances=True)
