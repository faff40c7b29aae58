"""Says which column of a log plays which role, and how a source's values are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# As the value of `columns.<role>`, this says that no column plays the role.
NONE = "none"
# The recipe's name for each role that it can give a column.
RECIPE_KEYS = {
    "user_id": "user",
    "movie_id": "movie",
    "rating": "rating",
    "timestamp": "time",
    "propensity": "propensity",
    "request": "request",
}
# The roles in a users or movies table. A table that has been read has columns of these names.
VALID_FROM = "valid_from"
AVAILABLE = "available"
# This takes the place of `valid_from` in a table that only says when each id's one row last changed.
UPDATED_AT = "updated_at"
# The recipe's keys that change how the ratings are read, and those that change how any table is read.
RATINGS_KEYS = (
    *("columns", "events", "ids", "encoding", "duplicates", "incomplete_rows"),
    *("context_columns", "offer_events"),
)
READING_KEYS = (*RATINGS_KEYS, "user_columns", "movie_columns")


@dataclass(frozen=True)
class LogSchema:
    """Says how to read a source. The defaults read MovieLens, and any log whose columns have usual names.

    Most attributes are the recipe's keys of the same names. The last two are learned from the source.

    Attributes:
        offer_events: The events that are offers, if the other events are to be credited to them.
        text_ids: Which of `user_id` and `movie_id` the ratings have shown to be text.
        profile_columns: Those of `user_columns` that are read from the log. That is all of them if the source
            has no users file, and otherwise none.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, float] | None = None
    ids: str = "fitted"
    encoding: str | None = None
    duplicates: str = "drop"
    incomplete_rows: str = "error"
    user_columns: Sequence[str] = ()
    movie_columns: Sequence[str] = ()
    context_columns: list[str] = field(default_factory=list)
    offer_events: list[str] = field(default_factory=list)
    text_ids: tuple[str, ...] = ()
    profile_columns: Sequence[str] = ()

    def is_text(self, role: str) -> bool:
        """Say whether the ids of `user_id` or `movie_id` are read as text."""
        return (self.ids == "text" or role in self.text_ids) and self.given(role) != NONE

    def given(self, role: str) -> str | None:
        """Return what the recipe gives for a role: a column's name or position, `NONE`, or None."""
        return self.columns.get(RECIPE_KEYS.get(role, ""))

    def position(self, role: str) -> int | None:
        """Return the index of a role's column, if the recipe gives its position. Positions count from 1."""
        given = self.given(role)
        if given and given.isdecimal() and int(given) > 0:
            return int(given) - 1
        return None

    def ratings_keys(self) -> dict[str, Any]:
        """Return the keys that reading the ratings uses, where they differ from their defaults."""
        defaults = LogSchema()
        values = {key: getattr(self, key) for key in RATINGS_KEYS}
        values["columns"] = {
            role: name for role, name in self.columns.items() if role in RECIPE_KEYS.values()
        }
        return {key: value for key, value in values.items() if value != getattr(defaults, key)}

    @property
    def has_users(self) -> bool:
        """Whether the log has users. Without them, each row is an episode."""
        return self.given("user_id") != NONE

    @property
    def drops_duplicates(self) -> bool:
        """Whether rows that agree in every column count once."""
        return self.duplicates == "drop" and self.has_users
