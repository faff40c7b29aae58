"""What is checked of published episodes, from the counts that the joins took of every row."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from movielens_assets.encoders import Encoders
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import DamagedFileError
from movielens_assets.store import Manifest


@dataclass(frozen=True)
class Finding:
    facts: dict[str, Any]
    problem: str | None = None


def dropped_ratings(episodes: StoredEpisodes) -> dict[str, int]:
    return {"duplicates": episodes.pointer.duplicates, **episodes.manifest.dropped}


def ratings_accounted_for(episodes: StoredEpisodes) -> Finding:
    """Ratings in equal steps out, plus those dropped by a named cause."""
    read, dropped = episodes.pointer.ratings_read, dropped_ratings(episodes)
    missing = read - episodes.steps - sum(dropped.values())
    facts = {"ratings_in": read, "steps_out": episodes.steps} | {
        f"dropped_{k}": n for k, n in dropped.items()
    }
    return Finding(facts, f"{missing:,} ratings are not accounted for." if missing else None)


def ids_resolve(episodes: StoredEpisodes) -> Finding:
    """Every user and movie that a rating names is in its file, where the source has one."""
    users, movies = episodes.pointer.unknown_users, episodes.pointer.unknown_movies
    problem = (
        f"{users:,} user id(s) and {movies:,} movie id(s) are not in their files, so their features are 0."
    )
    return Finding({"unknown_users": users, "unknown_movies": movies}, problem if users or movies else None)


def rewards_in_range(episodes: StoredEpisodes) -> Finding:
    """Every reward is from 0 to 1."""
    outside = episodes.manifest.rewards_out_of_range
    problem = f"{outside:,} rating(s) lie outside rating_range, so their rewards lie outside 0 to 1."
    return Finding({"steps_outside": outside}, problem if outside else None)


def time_runs_forward(episodes: StoredEpisodes) -> Finding:
    """Time never runs backwards in an episode."""
    backwards = episodes.manifest.steps_backwards
    return Finding(
        {"steps_backwards": backwards}, f"{backwards:,} steps go back in time." if backwards else None
    )


def codes_extend_previous(episodes: StoredEpisodes) -> Finding:
    """Codes only append to those of the previous snapshot, and of the version that this one replaced."""
    store, compared = episodes.store, []
    for earlier in _predecessors(episodes):
        with suppress(DamagedFileError):
            encoders = Encoders.open(store, store.manifest("episodes", earlier.version, Manifest).uses)
            compared.append(f"{earlier.partition} version {earlier.version}")
            for change in encoders.changes_in(episodes.encoders):
                if change.conflict:
                    return Finding(
                        {"compared_with": compared},
                        f"Codes were renumbered since {compared[-1]}: {change.conflict}. "
                        f"To keep that version's codes, build with --set extend_encoders={earlier.version}.",
                    )
    return Finding({"compared_with": compared})


def _predecessors(episodes: StoredEpisodes) -> list[EpisodesPointer]:
    store = episodes.store
    history = store.history("episodes", EpisodesPointer, episodes.as_of)
    found = [pointer for pointer in history if pointer.version != episodes.version][-1:]
    if month := store.partition_before("episodes", episodes.as_of):
        with suppress(DamagedFileError):
            found.append(store.require("episodes", month, EpisodesPointer))
    # Codes that the recipe asks for replace any others on purpose.
    kept = episodes.recipe.extend_encoders
    return [
        pointer for pointer in found if kept in (None, pointer.version, pointer.built_with().extend_encoders)
    ]


CHECKS: list[Callable[[StoredEpisodes], Finding]] = [
    ratings_accounted_for,
    ids_resolve,
    rewards_in_range,
    time_runs_forward,
    codes_extend_previous,
]
