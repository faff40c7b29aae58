"""Every setting that changes the episodes."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, Strict, ValidationError
from pydantic.dataclasses import dataclass

from movielens_assets.common.errors import RecipeError
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.store import JsonArtifact


def _unset_by(*words: str) -> BeforeValidator:
    """TOML has no null, so an optional key is cleared by a word."""
    return BeforeValidator(lambda value: None if isinstance(value, str) and value.lower() in words else value)


def _whole(least: int, most: int) -> Any:
    return Field(strict=True, ge=least, le=most, description=f"a whole number from {least} to {most:,}")


def _rising(ends: list[float] | None) -> list[float] | None:
    if ends is not None and (len(ends) != 2 or ends[0] >= ends[1]):
        raise ValueError
    return ends


def _codec(name: str | None) -> str | None:
    try:
        return name and "".encode(name).decode(name) + codecs.lookup(name).name
    except LookupError:
        raise ValueError from None


def _as_list(names: object) -> object:
    """`--set` takes `a,b` for a list of names."""
    if isinstance(names, str):
        return [] if names.lower() == "none" else [name.strip() for name in names.strip("[]").split(",")]
    return names


_Number = Annotated[float, Strict()]
_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[list[_Name], Field(description="a list of columns' names"), BeforeValidator(_as_list)]
_READING_KEYS = ("columns", "events", "ids", "encoding", "duplicates", "user_columns", "movie_columns")
_Role = Literal["user", "movie", "time", "rating", "propensity"]


def _roles(columns: dict[str, str]) -> dict[str, str]:
    given = {role: name for role, name in sorted(columns.items()) if name != "fitted"}
    given |= {role: "none" for role, name in given.items() if name.lower() == "none"}
    if "none" in (given.get("movie"), given.get("time")):
        raise ValueError
    return given


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False, extra="forbid"))
class Recipe(JsonArtifact):
    """The settings of one build, which docs/recipe.md explains. A description completes "KEY must be"."""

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
        list[_Number] | None,
        Field(description="[lowest, highest], or fitted"),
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
        dict[_Role, _Name],
        Field(description="a column's name for user, movie, time, rating or propensity"),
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
    encoding: Annotated[
        str | None,
        Field(description="a codec's name, such as cp1251, or none"),
        _unset_by("none"),
        AfterValidator(_codec),
    ] = None
    duplicates: Literal["drop", "keep"] = "drop"

    def updated(self, values: Mapping[str, Any]) -> Self:
        """A key with a dot, such as `columns.user`, changes one entry of its table."""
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
            raise RecipeError(_mistake(key, merged[key])) from None

    def with_assignments(self, assignments: Iterable[str]) -> Self:
        """Apply KEY=VALUE texts, as typed after `--set`."""
        return self.updated(dict(map(_parse_assignment, assignments)))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            return cls().updated(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, RecipeError) as error:
            raise RecipeError(f"Can't use the recipe {path}: {error}") from error

    @classmethod
    def given(cls, path: Path | None, assignments: Iterable[str]) -> Self:
        """From `--recipe` and `--set`."""
        return (cls.from_file(path) if path else cls()).with_assignments(assignments)

    def log_schema(self) -> LogSchema:
        """The keys that say how to read the source."""
        return LogSchema(**{key: self.to_dict()[key] for key in _READING_KEYS})

    def episode_keys(self) -> dict[str, Any]:
        """The keys that the joins read. The others reach the episodes through their inputs."""
        keys = ["observation", "history_length", "ties", "same_time", "session_gap_minutes", "ending"]
        return {key: getattr(self, key) for key in keys + ["seed"] * (self.ties == "hash")}

    def assignments(self) -> list[str]:
        """The keys that differ from their defaults, as `--set` takes them."""
        defaults = Recipe().to_dict()
        changed = {key: value for key, value in self.to_dict().items() if value != defaults[key]}
        changed.update({f"columns.{role}": name for role, name in changed.pop("columns", {}).items()})
        return [f"{key}={_spelled(value)}" for key, value in changed.items()]

    def changes_to(self, later: "Recipe") -> str:
        """The keys in which a later recipe differs, with both values."""
        old, new = self.to_dict(), later.to_dict()
        return ", ".join(
            f"{key} from {_spelled(old[key])} to {_spelled(new[key])}" for key in old if old[key] != new[key]
        )

    def changes(self) -> str:
        return " ".join(self.assignments())


def _spelled(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        return (
            "{"
            + ",".join(f"{key}={_toml(each)}" for key, each in zip(keys, value.values(), strict=True))
            + "}"
        )
    return value if isinstance(value, str) else _toml(value)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _mistake(key: str, value: object) -> str:
    keys = [each.name for each in fields(Recipe)]
    if key not in keys:
        close = get_close_matches(key, keys, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
        return f"Unknown recipe key {key!r}. {hint}"
    kind = get_type_hints(Recipe, include_extras=True)[key]
    expected = (
        kind.__metadata__[0].description if hasattr(kind, "__metadata__") else " or ".join(kind.__args__)
    )
    return f"Recipe key {key} must be {expected}, not {value!r}."


def _parse_assignment(assignment: str) -> tuple[str, object]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise RecipeError(f"{assignment!r} is not KEY=VALUE.")
    if key in ("extend_encoders", "encoding") or key.startswith("columns."):  # these may look like numbers
        return key, text.strip("\"'")
    if key == "rating_range" and "," in text:
        text = f"[{text.strip('[]()')}]"
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text
