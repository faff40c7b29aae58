"""Finds the column for each role of a log schema in a ratings file's header."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from movielens_assets.common.text import quoted
from movielens_assets.config.log_schema import NONE, RECIPE_KEYS, LogSchema
from movielens_assets.sources.columns import MOVIE_ID, USER_ID, BadHeaderError, Kind, header_key
from movielens_assets.sources.details import detail_positions

PROFILE = "user."  # starts the role of each of the schema's `profile_columns`
_USUAL_NAMES = {
    "user_id": (*USER_ID, "sessionid", "session"),
    "movie_id": MOVIE_ID,
    "rating": ("rating", "ratings", "stars", "score", "rate", "overall", "reward", "click", "clicked"),
    "timestamp": (
        *("timestamp", "unixtimestamp", "unixtime", "ratingtimestamp", "tstamp", "ts", "datetime", "ratedat"),
        *("timestampms", "eventtimestamp", "eventtime", "unixreviewtime", "createdat", "time"),
        *("ratingdate", "eventdate", "invoicedate", "date"),
    ),
    "propensity": ("propensity", "propensityscore", "pscore", "actionprob"),
    "event": ("event", "eventtype", "eventname", "action", "behavior", "behaviortype", "interactiontype"),
    # Read only if the time column holds just the time of day.
    "date": ("date", "eventdate", "ratingdate", "day"),
}
_NEVER_A_RATING = {
    "",
    "index",
    "unnamed0",
    "indexlevel0",
    *_USUAL_NAMES["user_id"],
    *_USUAL_NAMES["timestamp"],
}


@dataclass(frozen=True)
class RatingsKind(Kind):
    """Finds the roles in a header. Beside a `rating`, an `event` only tells rows of one time apart."""

    schema: LogSchema = field(default_factory=LogSchema)

    @classmethod
    def of(cls, schema: LogSchema) -> "RatingsKind":
        # Columns that the recipe names come first, so that no other role takes them.
        named = {role: (header_key(name),) for role in RECIPE_KEYS if (name := schema.given(role))}
        names = {role: keys for role, keys in (named | _USUAL_NAMES | named).items() if keys != (NONE,)}
        if schema.events and "rating" in named:
            del names["event"]
        profile = {PROFILE + name: (header_key(name),) for name in schema.profile_columns}
        names |= profile
        required = [role for role in ("user_id", "movie_id", "timestamp", *named, *profile) if role in names]
        unnamed = {4: ("user_id", "movie_id", "rating", "timestamp"), 3: ("user_id", "movie_id", "timestamp")}
        return cls(names, tuple(dict.fromkeys(required)), unnamed, is_log=True, schema=schema)

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        found = self._locate_roles(header)
        if self.schema.drops_duplicates:
            return found | detail_positions(header, set(found.values()))
        return found

    def _locate_roles(self, header: Sequence[str]) -> dict[str, int]:
        found = super().locate(header)
        if self.schema.events:
            if (labels := found.get("event", found.pop("rating", None))) is None:
                raise BadHeaderError(
                    "the recipe has events, but no column is called event. Set columns.rating."
                )
            return found | {"event": labels}
        if "rating" in found or "event" in found:
            return found
        others = [name for i, name in enumerate(header) if i not in found.values()]
        candidates = [name for name in others if header_key(name) not in _NEVER_A_RATING]
        if candidates and self.schema.given("rating") != NONE:
            raise BadHeaderError(
                f"no column is called rating, but it might be {', '.join(map(quoted, candidates[:8]))}. "
                "Name it with --set columns.rating=NAME, or make every row worth 1 with columns.rating=none."
            )
        return found

    def missing(self, columns: list[str], header: Sequence[str]) -> str:
        if all(role.startswith(PROFILE) for role in columns):
            name = columns[0].removeprefix(PROFILE)
            return f"user_columns names {quoted(name)}, but there is no such column, and no users file."
        columns = [role for role in columns if role in RECIPE_KEYS]
        names = " or ".join(self.schema.given(role) or role for role in columns)
        keys = " and ".join(f"--set columns.{RECIPE_KEYS[role]}=NAME" for role in columns)
        no_user = " A log without users takes columns.user=none." * ("user_id" in columns)
        return f"no column is called {names}; found {quoted(', '.join(header))}. Use {keys}.{no_user}"
