"""The log schema: which column of a ratings file plays which role, and how a source's values are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

NONE = "none"
# The recipe's name for each role that it can give a column.
RECIPE_KEYS = {
    "user_id": "user",
    "movie_id": "movie",
    "rating": "rating",
    "timestamp": "time",
    "propensity": "propensity",
}


@dataclass(frozen=True)
class LogSchema:
    """How to read a source. The defaults read MovieLens, and any log whose columns have usual names."""

    # The recipe's keys of the same names.
    columns: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, float] | None = None
    ids: str = "fitted"
    encoding: str | None = None
    duplicates: str = "drop"
    user_columns: Sequence[str] = ()
    movie_columns: Sequence[str] = ()
    # Which of `user_id` and `movie_id` the ratings have shown to be text.
    text_ids: tuple[str, ...] = ()
    # Those of `user_columns` that the ratings files hold: all, where there is no users file.
    profile_columns: Sequence[str] = ()

    def is_text(self, role: str) -> bool:
        return (self.ids == "text" or role in self.text_ids) and self.given(role) != NONE

    def given(self, role: str) -> str | None:
        return self.columns.get(RECIPE_KEYS.get(role, ""))

    def ratings_keys(self) -> dict[str, Any]:
        """The keys that reading the ratings uses, where they differ from their defaults."""
        keys, defaults = ("columns", "events", "ids", "encoding", "duplicates"), LogSchema()
        return {key: getattr(self, key) for key in keys if getattr(self, key) != getattr(defaults, key)}

    @property
    def has_users(self) -> bool:
        return self.given("user_id") != NONE

    @property
    def drops_duplicates(self) -> bool:
        """Whether rows that agree in every column count once. Without users, every row is an episode."""
        return self.duplicates == "drop" and self.has_users
