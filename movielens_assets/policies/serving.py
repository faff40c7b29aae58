"""A trained policy's top movies, as tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.common.text import quoted
from movielens_assets.evaluation.liked import LIKED_REWARD
from movielens_assets.evaluation.ranking import Shortlist, top_actions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import last_of_each

if TYPE_CHECKING:
    import pandas as pd

    from movielens_assets.policies.scorer import Scorer

_NAMED = 5


@dataclass(frozen=True)
class Server:
    """Asks a network about the states at a snapshot's end, where a visit is starting."""

    scorer: "Scorer"
    space: StateSpace

    def for_users(self, user_ids: Sequence[int | str] | int | str, k: int) -> "pd.DataFrame":
        wanted = np.atleast_1d(np.asarray(user_ids, object)).tolist()
        return self._table(self.space.final_states(list(dict.fromkeys(wanted))), k)

    def for_everyone(self, k: int) -> "pd.DataFrame":
        import pandas as pd

        tables, done = [], 0
        for steps in self.space.histories():
            tables.append(self._table(self.space.after(steps, last_of_each(steps.user_start)), k))
            done += len(steps)
            report("Recommending", done, self.space.episodes.steps)
        return pd.concat(tables, ignore_index=True)

    def for_newcomer(
        self,
        history: Sequence[int | str],
        ratings: Sequence[float] | None,
        profile: Mapping[str, object],
        k: int,
    ) -> "pd.DataFrame":
        if isinstance(history, str | Integral):
            raise PolicyError(f"A history is a list of movie ids, such as [{history!r}].")
        ids = [str(movie) for movie in history]
        actions = self._movies["action"].reindex(ids, fill_value=0).to_numpy()
        if unknown := [quoted(movie) for movie, action in zip(ids, actions, strict=True) if action == 0]:
            more = f" and {len(unknown) - _NAMED:,} more" * (len(unknown) > _NAMED)
            raise PolicyError(
                f"The snapshot {self.space.episodes.as_of} has no rating of the movie "
                f"{', '.join(unknown[:_NAMED])}{more}. Correct the id, or leave it out of the history."
            )
        states = self.space.of_histories([actions], [self._ratings(ratings, len(ids))], self._codes(profile))
        return self._table(states, k).assign(user_id=None)

    def _ratings(self, given: Sequence[float] | None, count: int) -> Array:
        scale = self.space.encoders.rating_scaler
        if given is None:
            return scale.decode(np.full(count, LIKED_REWARD))
        if len(given) != count:
            raise PolicyError(
                f"Give one rating for each movie of the history: {count:,}, not {len(given):,}."
            )
        ratings = np.asarray(given, np.float32)
        for stray in ratings[~((scale.lowest <= ratings) & (ratings <= scale.highest))][:1]:
            raise PolicyError(
                f"The snapshot's ratings go from {scale.lowest:g} to {scale.highest:g}, not {stray:g}."
            )
        return ratings

    def _codes(self, profile: Mapping[str, object]) -> Array:
        """What is left out counts as unknown."""
        encoder, names = self.space.encoders.user_encoder, self.space.profile_names
        codes = np.zeros(len(names), np.int32)
        for name, value in profile.items():
            if name not in names:
                raise PolicyError(
                    f"A profile has {', '.join(names) or 'no fields'} here, and no {quoted(name)}."
                )
            if value is None or (isinstance(value, float) and math.isnan(value)):
                continue
            (codes[names.index(name)],) = (code,) = encoder.encode(name, [str(value)])
            if code == 0:
                known = ", ".join(map(quoted, encoder.vocabularies[name][:_NAMED]))
                raise PolicyError(f"No user has the {name} {quoted(str(value))}. Some values are {known}.")
        return codes

    @cached_property
    def _movies(self) -> "pd.DataFrame":
        """In the order of the actions from 1, and indexed by each id as text."""
        movies = self.space.episodes.movies.query("action > 0").sort_values("action")
        return movies.set_index(movies["movie_id"].astype(str))

    def _table(self, states: Batch, k: int) -> "pd.DataFrame":
        import pandas as pd

        if not isinstance(k, Integral) or k < 1:
            raise PolicyError(f"k must be a whole number from 1, not {k!r}.")
        actions, chances = top_actions(_Chances(self.scorer), states, min(k, states.action_count))
        rows, places = np.nonzero(actions)
        listed = actions[rows, places] - 1
        return pd.DataFrame(
            {
                "user_id": states.user_ids[rows],
                "rank": places + 1,
                "movie_id": self._movies["movie_id"].array.take(listed),
                "title": self._movies["title"].array.take(listed),
                "score": chances[rows, places].astype(np.float64),
            }
        )


@dataclass(frozen=True)
class _Chances:
    """The same policy, whose shortlists hold probabilities."""

    scorer: "Scorer"

    def __call__(self, batch: Batch) -> Array:
        return self.scorer(batch)

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        return self.scorer.shortlist(batch, count, as_chances=True)
