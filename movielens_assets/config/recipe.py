"""Defines the recipe, which holds every setting that changes the episodes."""

import codecs
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, Strict, ValidationError
from pydantic.dataclasses import dataclass

from movielens_assets.common.errors import RecipeError
from movielens_assets.config.assignments import parse_assignment, spell_value
from movielens_assets.config.log_schema import READING_KEYS, LogSchema
from movielens_assets.store import JsonArtifact

_USUAL_OFFER_EVENTS = ("impression", "shown", "display")


def _unset_by(*words: str) -> BeforeValidator:
    """Let these words stand for None, because TOML has no null."""

    def unset(value: object) -> object:
        if isinstance(value, str) and value.lower() in words:
            return None
        return value

    return BeforeValidator(unset)


def _whole(least: int, most: int) -> Any:
    return Field(strict=True, ge=least, le=most, description=f"a whole number from {least} to {most:,}")


def _rising(ends: object) -> object:
    if isinstance(ends, list) and (len(ends) != 2 or ends[0] >= ends[1]):
        raise ValueError
    return ends


def _codec(name: str | None) -> str | None:
    """Give the standard name of a text encoding."""
    if not name:
        return name
    try:
        "".encode(name)  # unlike a lookup, this refuses codecs that aren't for text, such as hex
    except LookupError:
        raise ValueError from None
    return codecs.lookup(name).name


def _as_list(names: object) -> object:
    """Read the text `a,b` as a list of names, and `none` as an empty list."""
    if not isinstance(names, str):
        return names
    if names.lower() == "none":
        return []
    return [name.strip() for name in names.strip("[]").split(",")]


def _position_as_text(column: object) -> object:
    """Let a column's position be a number, as in `columns.user = 2`."""
    return str(column) if type(column) is int else column


_Number = Annotated[float, Strict()]
_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[list[_Name], Field(description="a list of columns' names"), BeforeValidator(_as_list)]
_Column = Annotated[_Name, BeforeValidator(_position_as_text)]
_Role = Literal["user", "movie", "time", "rating", "propensity", "request", "valid_from", "available"]


def _roles(columns: dict[str, str]) -> dict[str, str]:
    """Put `columns` in one form, so that recipes which mean the same are equal."""
    given = {role: name for role, name in sorted(columns.items()) if name != "fitted"}
    given |= {role: "none" for role, name in given.items() if name.lower() == "none"}
    if "none" in (given.get("movie"), given.get("time")):
        raise ValueError
    return given


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False, extra="forbid"))
class Recipe(JsonArtifact):
    """Holds the settings of one build. docs/reference/recipe.md explains each key.

    A recipe is immutable. `updated` and `with_assignments` make a changed copy, and explain any mistake.

    Example:
        >>> recipe = Recipe().updated({"history_length": 20, "columns.user": "buyer"})
        >>> recipe.assignments()
        ['history_length=20', 'columns.user=buyer']
    """

    # Each description completes the sentence "Recipe key KEY must be ...".
    observation: Literal["history", "candidate"] = "history"
    history_length: Annotated[int, _whole(1, 1_000_000)] = 10
    ties: Literal["hash", "file", "movie_id"] = "hash"
    seed: Annotated[int, _whole(0, 2**63 - 1)] = 0
    same_time: Literal["hidden", "visible"] = "hidden"
    min_user_ratings: Annotated[int, _whole(1, 10**9)] = 1
    min_movie_ratings: Annotated[int, _whole(1, 10**9)] = 1
    session_gap_minutes: Annotated[
        _Number | None, Field(gt=0, description="a number above 0, or none"), _unset_by("none")
    ] = None
    rating_range: Annotated[
        list[_Number] | Literal["raw"] | None,
        Field(description="[lowest, highest], fitted or raw"),
        _unset_by("none", "fitted"),
        AfterValidator(_rising),
    ] = None
    ending: Literal["truncated", "terminated"] = "truncated"
    unknown_ids: Literal["error", "keep"] = "error"
    extend_encoders: Annotated[
        str | None,
        Field(pattern="^[0-9a-f]+$", description="a version that `movielens-assets list` shows, or none"),
        _unset_by("none"),
    ] = None
    repeats: Literal["fitted", "allow", "exclude"] = "fitted"
    columns: Annotated[
        dict[_Role, _Column],
        Field(
            description="a column's name or position for user, movie, time, rating, propensity, request, "
            "valid_from or available"
        ),
        AfterValidator(_roles),
    ] = field(default_factory=dict)
    events: Annotated[
        dict[_Name, _Number] | None,
        Field(min_length=1, description="a table of ratings, such as {view=0, purchase=1}, or none"),
        _unset_by("none"),
    ] = None
    ids: Literal["fitted", "text"] = "fitted"
    user_columns: _Names = field(default_factory=list)
    movie_columns: _Names = field(default_factory=list)
    context_columns: _Names = field(default_factory=list)
    encoding: Annotated[
        str | None,
        Field(description="a codec's name, such as cp1251, or none"),
        _unset_by("none"),
        AfterValidator(_codec),
    ] = None
    duplicates: Literal["drop", "keep"] = "drop"
    incomplete_rows: Literal["error", "drop"] = "error"
    log_kind: Literal["fitted", "choices", "offers"] = "fitted"
    offer_events: Annotated[
        list[_Name] | None,
        Field(min_length=1, description="a list of events, or fitted"),
        BeforeValidator(_as_list),
        _unset_by("fitted"),
    ] = None
    credit_minutes: Annotated[_Number, Field(gt=0, le=10**7, description="a number above 0")] = 30.0

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with these keys changed.

        Args:
            values: The new value of each key. A key with a dot, such as `columns.user`, changes one entry of
                its table.

        Raises:
            RecipeError: A key is unknown, or can't take its value.
        """
        merged = self.to_dict()
        for key, value in values.items():
            table, dot, entry = key.partition(".")
            if dot and table in ("columns", "events"):
                merged[table] = {**(merged[table] or {}), entry: value}
            else:
                merged[key] = value
        try:
            return type(self)(**merged)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise RecipeError(_describe_mistake(key, merged[key])) from None

    def with_assignments(self, assignments: Iterable[str]) -> Self:
        """Return a copy that is changed by texts of the form KEY=VALUE."""
        return self.updated(dict(map(parse_assignment, assignments)))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read a recipe from a TOML file."""
        try:
            return cls().updated(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except RecipeError as error:
            raise RecipeError(f"Can't use the recipe {path}: {error.problem}", *error.hints) from error
        except (OSError, ValueError) as error:
            raise RecipeError(f"Can't use the recipe {path}: {error}") from error

    @classmethod
    def given(cls, path: Path | None, assignments: Iterable[str]) -> Self:
        """Start from a TOML file, or else from the defaults, and apply KEY=VALUE texts."""
        base = cls.from_file(path) if path else cls()
        return base.with_assignments(assignments)

    def log_schema(self) -> LogSchema:
        """Return the keys that say how to read the source."""
        schema = LogSchema(**{key: getattr(self, key) for key in READING_KEYS if key != "offer_events"})
        # Without users, nothing links feedback to an offer, so every row stays a step.
        return replace(schema, offer_events=self.offer_labels()) if schema.has_users else schema

    def offer_labels(self) -> list[str]:
        """List the events that are offers. The list is empty in a log of choices."""
        if self.log_kind == "choices":
            return []
        if self.offer_events:
            return sorted(self.offer_events)
        return sorted(label for label in self.events or () if label.casefold() in _USUAL_OFFER_EVENTS)

    def episode_keys(self) -> dict[str, Any]:
        """Return the keys that the joins read, which are hashed into the version of the episodes.

        The other keys change that version through the joins' inputs. If the joins read a key that is missing
        here, changing it would reuse the stored episodes.
        """
        keys = ["observation", "history_length", "ties", "same_time", "session_gap_minutes", "ending"]
        if self.ties == "hash":
            keys.append("seed")
        return {key: getattr(self, key) for key in keys}

    def assignments(self) -> list[str]:
        """List the keys that differ from their defaults, as KEY=VALUE texts."""
        defaults = Recipe().to_dict()
        changed = {key: value for key, value in self.to_dict().items() if value != defaults[key]}
        for role, name in changed.pop("columns", {}).items():
            changed[f"columns.{role}"] = name
        return [f"{key}={spell_value(value)}" for key, value in changed.items()]

    def changes_to(self, later: "Recipe") -> str:
        """Describe the keys in which a later recipe differs, with both values."""
        old = self.to_dict()
        new = later.to_dict()
        return ", ".join(
            f"{key} from {spell_value(old[key])} to {spell_value(new[key])}"
            for key in old
            if old[key] != new[key]
        )

    def changes(self) -> str:
        """Describe the keys that differ from their defaults, on one line."""
        return " ".join(self.assignments())


def _describe_mistake(key: str, value: object) -> str:
    """Say why a key or its value was refused."""
    keys = [each.name for each in fields(Recipe)]
    if key not in keys:
        close = get_close_matches(key, keys, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
        return f"Unknown recipe key {key!r}. {hint}"
    kind = get_type_hints(Recipe, include_extras=True)[key]
    if hasattr(kind, "__metadata__"):
        expected = kind.__metadata__[0].description
    else:
        expected = " or ".join(kind.__args__)
    return f"Recipe key {key} must be {expected}, not {value!r}."
