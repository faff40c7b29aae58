"""Finds the log's column for each role: user, movie, time, rating, propensity, request and event."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from movielens_assets.common.hints import Hint, set_keys
from movielens_assets.common.text import quoted
from movielens_assets.config.feature_columns import column_names
from movielens_assets.config.log_schema import NONE, RECIPE_KEYS, LogSchema
from movielens_assets.sources.columns import (
    MOVIE_ID_NAMES,
    USER_ID_NAMES,
    VAGUE_MOVIE_ID_NAMES,
    BadHeaderError,
    TableKind,
    header_key,
)
from movielens_assets.sources.details import detail_positions, is_index
from movielens_assets.sources.rating_arrays import CONTEXT

# The key of each of the schema's `profile_columns` starts with this.
PROFILE = "user."
REQUIRED_ROLES = ("user_id", "movie_id", "timestamp")
TIME_START = re.compile(r"\d{9}|\d{4}-\d\d-\d\d")

EVERY_ROW_WORTH_ONE = set_keys("Or make every row worth 1", "columns.rating=none")
GIVE_POSITIONS = set_keys(
    "Add a header, or give each column's position (the first is 1)",
    *(f"columns.{role}=N" for role in ("user", "movie", "rating", "time")),
)

# A column of this name may hold what a ranker predicted, and not what the user did.
VAGUE_RATING_NAMES = ("score", "rate")
# Names are written as `header_key` gives them. Where a file has several, the earliest here wins.
_USUAL_NAMES = {
    "user_id": (*USER_ID_NAMES, "sessionid", "session"),
    "movie_id": (*MOVIE_ID_NAMES, *VAGUE_MOVIE_ID_NAMES),
    "rating": (
        *("rating", "ratings", "stars", "overall", "reward", "click", "clicked", "isclick", "isclicked"),
        *VAGUE_RATING_NAMES,
    ),
    "timestamp": (
        # These say when the event happened. Beside one, a plain `timestamp` is when its row was loaded.
        *("eventtimestamp", "eventtime", "eventts", "eventdatetime", "eventtimems", "eventtimestampms"),
        *("occurredat", "ratingtimestamp", "ratedat", "unixreviewtime"),
        *("timestamp", "unixtimestamp", "unixtime", "tstamp", "ts", "datetime"),
        *("timestampms", "timems", "tsms", "timestampus", "timeus", "timestampns", "timens"),
        *("createdat", "time", "ratingdate", "eventdate", "invoicedate", "date"),
    ),
    "propensity": (
        *("propensity", "propensityscore", "pscore", "actionprob", "actionprobability"),
        *("loggingprob", "loggingprobability"),
    ),
    "request": ("requestid", "slateid", "impressionid"),
    "event": ("event", "eventtype", "eventname", "action", "behavior", "behaviortype", "interactiontype"),
    # This is used only if the time column holds just the time of day.
    "date": ("date", "eventdate", "ratingdate", "day"),
}
_NEVER_A_RATING = {"", *_USUAL_NAMES["user_id"], *_USUAL_NAMES["timestamp"]}
_SIGNS_OF_A_RANKER = {"rank", "position"}
_MOVIELENS_ORDER = {4: ("user_id", "movie_id", "rating", "timestamp"), 3: REQUIRED_ROLES}


@dataclass(frozen=True)
class LogColumns(TableKind):
    """Describes the columns of a log under one schema. The key of a column is its role."""

    schema: LogSchema = field(default_factory=LogSchema)

    @classmethod
    def of(cls, schema: LogSchema) -> Self:
        """Combine the usual names with what the recipe gives."""
        # Columns that the recipe gives come first, so that no other role takes them.
        given = {role: name for role in RECIPE_KEYS if (name := schema.given(role))}
        names: dict[str, tuple[str, ...]] = {
            role: (header_key(name),) for role, name in given.items() if name != NONE
        }
        names |= {role: usual for role, usual in _USUAL_NAMES.items() if role not in given}
        if schema.events and "rating" in given:
            del names["event"]  # the given column holds the events
        profile = {PROFILE + name: (header_key(name),) for name in column_names(schema.profile_columns)}
        names |= profile
        required = [key for key in dict.fromkeys([*REQUIRED_ROLES, *given, *profile]) if key in names]
        # A file may lack a column of the context. Such a column is never taken for the date.
        context = {CONTEXT + name: (header_key(name),) for name in column_names(schema.context_columns)}
        names["date"] = tuple(name for name in names["date"] if (name,) not in context.values())
        names |= context
        return cls(names, tuple(required), _MOVIELENS_ORDER, schema=schema)

    @property
    def separators(self) -> tuple[str, ...]:
        """The marks that may stand between cells. A log has no titles, so spaces may too."""
        return (*super().separators, " ")

    @property
    def headerless_hints(self) -> tuple[Hint, ...]:
        """The way to read a log whose header is missing."""
        return (GIVE_POSITIONS,)

    def is_data(self, fields: Sequence[str]) -> bool:
        """Say whether these cells start with a number or hold a time, and so are surely a row."""
        if super().is_data(fields):
            return True
        position = self.schema.position("timestamp")
        if position is not None and 1 < len(fields) > position:
            return re.search(r"\d{4}|\d[-/.:]\d", fields[position]) is not None
        return len(fields) > 2 and any(map(TIME_START.match, fields))

    def assumed_width(self, rows: Sequence[Sequence[str]]) -> int:
        """Choose the number of columns. With positions from the recipe, it may be any."""
        if self._given_positions:
            return Counter(map(len, rows)).most_common(1)[0][0]
        if all(any(row[4:]) for row in rows):
            raise BadHeaderError(
                f"the first row is {quoted(', '.join(rows[0]))}. "
                "A file with over four columns needs a header.",
                GIVE_POSITIONS,
            )
        return super().assumed_width(rows)

    def assumed_header(self, width: int, rows: list[list[str]]) -> Sequence[str]:
        """Assume MovieLens' order for whichever roles and positions the recipe leaves open."""
        given = self._given_positions
        header = [f"column {position + 1}" for position in range(width)]
        for position, role in enumerate(_MOVIELENS_ORDER.get(width, ())):
            if role not in given and position not in given.values():
                header[position] = role
        return header

    def find(self, key: str, header: Sequence[str], own_count: int, taken: set[int]) -> int | None:
        """Find the column of one role, by name or else by the position that the recipe gives."""
        position = None
        if key == "timestamp":  # a folder's time is coarser than the file's, or says when it was loaded
            position = super().find(key, header[:own_count], own_count, taken)
        if position is None:
            position = super().find(key, header, own_count, taken)
        given = self.schema.position(key)
        if position is None and given is not None and given < own_count and given not in taken:
            return given
        return position

    def locate(self, header: Sequence[str], own_count: int) -> dict[str, int]:
        """Find the roles' columns, and the further columns that tell rows apart.

        Beside a rating, an event only tells rows of one time apart. If the result has an event and no rating,
        the events need ratings from the recipe.
        """
        found = super().locate(header, own_count)
        if self.schema.events:
            found = _with_events_as_ratings(found)
        elif not self.schema.given("rating"):
            found = _with_sure_rating(found, header, own_count)
        found |= self._context_set_free(found, header, own_count)
        if self.schema.offer_events and "event" not in found:
            raise BadHeaderError("the recipe has offer_events, but no column is called event.")
        if self.schema.drops_duplicates:
            found |= detail_positions(header, set(found.values()))
        return found

    def _context_set_free(
        self, found: dict[str, int], header: Sequence[str], own_count: int
    ) -> dict[str, int]:
        """Find the context's columns that only seemed to have a role. Refuse any that really has one."""
        role_at = {position: key for key, position in found.items()}
        freed = {}
        for name in column_names(self.schema.context_columns):
            position = self.find(CONTEXT + name, header, own_count, set())
            if position is None or CONTEXT + name in found:
                continue
            if position in role_at:
                role = RECIPE_KEYS.get(role_at[position], role_at[position])
                raise BadHeaderError(
                    f"context_columns names {quoted(name)}, but that column has another role: {role}. "
                    "Leave it out."
                )
            freed[CONTEXT + name] = position
        return freed

    def missing_error(self, keys: list[str], header: Sequence[str]) -> BadHeaderError:
        """Make the error for a header that lacks these roles, with the recipe keys that would give them."""
        roles = [key for key in keys if key in RECIPE_KEYS]
        if not roles:
            name = quoted(keys[0].removeprefix(PROFILE))
            return BadHeaderError(
                f"user_columns names {name}, but there is no such column, and no users file."
            )
        names = " or ".join(self.schema.given(role) or role for role in roles)
        recipe_keys = (f"columns.{RECIPE_KEYS[role]}=NAME" for role in roles)
        hints = [set_keys("Give the right name or position", *recipe_keys)]
        if "user_id" in roles:
            hints.append(set_keys("Read a log without users", "columns.user=none"))
        return BadHeaderError(f"no column is called {names}; found {quoted(', '.join(header))}.", *hints)

    @property
    def _given_positions(self) -> dict[str, int]:
        positions = {role: self.schema.position(role) for role in RECIPE_KEYS}
        return {role: position for role, position in positions.items() if position is not None}


def _with_events_as_ratings(found: dict[str, int]) -> dict[str, int]:
    """Take the events from the event column, or else from the rating column. Read no other rating."""
    events = found.get("event", found.get("rating"))
    if events is None:
        hint = set_keys("Name the column of events", "columns.rating=NAME")
        raise BadHeaderError("the recipe has events, but no column is called event.", hint)
    return _without_rating(found) | {"event": events}


def _with_sure_rating(found: dict[str, int], header: Sequence[str], own_count: int) -> dict[str, int]:
    """Keep a rating that was found by name only if it is surely one, and refuse to overlook one."""
    if "rating" in found and header_key(header[found["rating"]]) in VAGUE_RATING_NAMES:
        has_ranks = not _SIGNS_OF_A_RANKER.isdisjoint(map(header_key, header))
        if "event" in found or has_ranks:
            found = _without_rating(found)
    if "rating" in found or "event" in found:
        return found
    candidates = [
        name
        for position, name in enumerate(header[:own_count])
        if position not in found.values()
        and header_key(name) not in _NEVER_A_RATING
        and not is_index(header, position)
    ]
    if candidates:
        raise BadHeaderError(
            f"no column is called rating, but it might be {', '.join(map(quoted, candidates[:8]))}.",
            set_keys("Name it", "columns.rating=NAME"),
            EVERY_ROW_WORTH_ONE,
        )
    return found


def _without_rating(found: dict[str, int]) -> dict[str, int]:
    return {role: position for role, position in found.items() if role != "rating"}
