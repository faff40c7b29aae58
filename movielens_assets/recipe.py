"""Every setting that changes the episodes."""

import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self

from movielens_assets.errors import RecipeError
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class Recipe(JsonArtifact):
    """docs/recipe.md gives each key's meaning."""

    observation: Literal["history", "candidate"] = "history"
    history_length: int = 10
    ties: Literal["hash", "file", "movie_id"] = "hash"
    seed: int = 0
    min_user_ratings: int = 1
    min_movie_ratings: int = 1
    session_gap_minutes: float | None = None
    rating_range: list[float] | None = None
    ending: Literal["truncated", "terminated"] = "truncated"
    unknown_ids: Literal["error", "keep"] = "error"
    extend_encoders: str | None = None

    def __post_init__(self) -> None:
        for key, (expected, accepts) in _RULES.items():
            if not accepts(getattr(self, key)):
                raise RecipeError(f"Recipe key {key} must be {expected}, not {getattr(self, key)!r}.")
        # 30 and 30.0 are one recipe, so they must give one version.
        if self.session_gap_minutes is not None:
            object.__setattr__(self, "session_gap_minutes", float(self.session_gap_minutes))
        if self.rating_range is not None:
            object.__setattr__(self, "rating_range", list(map(float, self.rating_range)))

    def updated(self, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in _RULES:
                close = get_close_matches(key, _RULES, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(_RULES)}."
                raise RecipeError(f"Unknown recipe key {key!r}. {hint}")
        given: dict[str, Any] = {
            key: None if _means_unset(key, value) else value for key, value in values.items()
        }
        return type(self)(**(asdict(self) | given))

    def with_assignments(self, assignments: Iterable[str]) -> Self:
        """Apply KEY=VALUE texts, as typed after `--set`."""
        return self.updated(dict(map(_parse_assignment, assignments)))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            return cls().updated(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, RecipeError) as error:
            raise RecipeError(f"Can't use the recipe {path}: {error}") from error

    def episode_keys(self) -> dict[str, Any]:
        """The keys that the joins read. The others reach the episodes through their inputs."""
        keys = ["observation", "history_length", "ties", "session_gap_minutes", "ending"]
        return {key: getattr(self, key) for key in keys + ["seed"] * (self.ties == "hash")}

    def changes(self) -> str:
        """The keys that differ from their defaults, as `--set` takes them."""
        defaults = asdict(Recipe())
        changed = {key: value for key, value in asdict(self).items() if value != defaults[key]}
        return " ".join(
            f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
            for key, value in changed.items()
        )


_Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*choices: str) -> _Rule:
    return " or ".join(choices), lambda value: value in choices


def _whole(least: int, most: int) -> _Rule:
    return (
        f"a whole number from {least} to {most:,}",
        lambda value: type(value) is int and least <= value <= most,
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(map(_is_number, value)) and value[0] < value[1]


_RULES: dict[str, _Rule] = {
    "observation": _one_of("history", "candidate"),
    "history_length": _whole(1, 1_000_000),
    "ties": _one_of("hash", "file", "movie_id"),
    "seed": _whole(0, 2**63 - 1),
    "min_user_ratings": _whole(1, 10**9),
    "min_movie_ratings": _whole(1, 10**9),
    "session_gap_minutes": (
        "a number above 0, or none",
        lambda value: value is None or (_is_number(value) and value > 0),
    ),
    "rating_range": ("[lowest, highest], or fitted", lambda value: value is None or _is_range(value)),
    "ending": _one_of("truncated", "terminated"),
    "unknown_ids": _one_of("error", "keep"),
    "extend_encoders": (
        "a version that `movielens-assets list` shows, or none",
        lambda value: value is None or (isinstance(value, str) and bool(re.fullmatch("[0-9a-f]+", value))),
    ),
}


def _means_unset(key: str, value: object) -> bool:
    """TOML has no null, so an optional key is cleared by a word."""
    words = ("none", "fitted") if key == "rating_range" else ("none",)
    return getattr(Recipe, key) is None and isinstance(value, str) and value.lower() in words


def _parse_assignment(assignment: str) -> tuple[str, object]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise RecipeError(f"{assignment!r} is not KEY=VALUE.")
    if key == "extend_encoders":  # a version may look like a number
        return key, text.strip("\"'")
    if key == "rating_range" and "," in text:
        text = f"[{text.strip('[]()')}]"
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text
