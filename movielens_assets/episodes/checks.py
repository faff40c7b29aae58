"""What is checked of published episodes, and of a store's snapshots together."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from movielens_assets.common.arrays import list_lengths, list_values
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.periods import describe_periods
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.accepted import Reading, accepted_recipe
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.staleness import current_pointers, outdated_snapshots
from movielens_assets.store import Manifest, Store


@dataclass(frozen=True)
class Finding:
    facts: dict[str, Any]
    problem: str | None = None


def dropped_ratings(episodes: EpisodeReader) -> dict[str, int]:
    return {"duplicates": episodes.pointer.duplicates, **episodes.manifest.dropped}


def ratings_accounted_for(episodes: EpisodeReader) -> Finding:
    """Ratings in equal steps out, plus those dropped by a named cause."""
    read, dropped = episodes.pointer.ratings_read, dropped_ratings(episodes)
    missing = read - episodes.steps - sum(dropped.values())
    facts = {"ratings_in": read, "steps_out": episodes.steps} | {
        f"dropped_{k}": n for k, n in dropped.items()
    }
    return Finding(facts, f"{missing:,} ratings are not accounted for." if missing else None)


def ids_resolve(episodes: EpisodeReader) -> Finding:
    """Every user and movie that a rating names is in its file, where the source has one."""
    users, movies = episodes.pointer.unknown_users, episodes.pointer.unknown_movies
    problem = (
        f"{users:,} user id(s) and {movies:,} movie id(s) are not in their files, so their features are 0."
    )
    return Finding({"unknown_users": users, "unknown_movies": movies}, problem if users or movies else None)


def rewards_in_range(episodes: EpisodeReader) -> Finding:
    """Every reward is from 0 to 1."""
    outside = episodes.manifest.rewards_out_of_range
    problem = f"{outside:,} rating(s) lie outside rating_range, so their rewards lie outside 0 to 1."
    return Finding({"steps_outside": outside}, problem if outside else None)


def time_runs_forward(episodes: EpisodeReader) -> Finding:
    """Time never runs backwards in an episode, as read back from the first and the last stored file."""
    files, checked, backwards = episodes.manifest.files, 0, 0
    for file in dict.fromkeys([*files[:1], *files[-1:]]):
        times = episodes.read_table(file, ["timestamps"])["timestamps"]
        goes_back = np.diff(list_values(times)) < 0
        goes_back[np.cumsum(list_lengths(times))[:-1] - 1] = False
        checked, backwards = checked + len(goes_back) + 1, backwards + int(goes_back.sum())
    problem = f"{backwards:,} steps go back in time." if backwards else None
    return Finding({"steps_checked": checked, "steps_backwards": backwards}, problem)


def no_ratings_lost(episodes: EpisodeReader) -> Finding:
    """The source still has every rating that the build before read."""
    lost = episodes.pointer.ratings_lost
    problem = f"The source has lost {lost:,} rating(s) since the build before."
    return Finding({"ratings_lost": lost}, problem if lost else None)


def reward_scale_kept(episodes: EpisodeReader) -> Finding:
    """A rating has the same reward as in the previous snapshot, and in the version that this replaced."""
    now = episodes.encoders.rating_scaler
    for earlier, encoders in _predecessors(episodes):
        # A range that the recipe asks for replaces a fitted one on purpose.
        if (was := encoders.rating_scaler) != now and episodes.recipe.rating_range is None:
            return Finding(
                now.to_dict(),
                f"Rewards 0 and 1 were the ratings {was.lowest:g} and {was.highest:g} in "
                f"{_named(earlier)}, and are {now.lowest:g} and {now.highest:g} in {episodes.as_of}. "
                "To keep one scale, build with "
                f"--set rating_range={min(was.lowest, now.lowest):g},{max(was.highest, now.highest):g}.",
            )
    return Finding(now.to_dict())


def codes_extend_previous(episodes: EpisodeReader) -> Finding:
    """Codes only append to those of the previous snapshot, and of the version that this one replaced."""
    compared, kept = [], episodes.recipe.extend_encoders
    for earlier, encoders in _predecessors(episodes):
        # Codes that the recipe asks for replace any others on purpose.
        if kept in (None, earlier.version, earlier.built_with().extend_encoders):
            compared.append(_named(earlier))
            for change in encoders.changes_in(episodes.encoders):
                if change.conflict:
                    return Finding(
                        {"compared_with": compared},
                        f"Codes were renumbered since {compared[-1]}: {change.conflict}. "
                        f"To keep that version's codes, build with --set extend_encoders={earlier.version}.",
                    )
    return Finding({"compared_with": compared})


def _named(pointer: EpisodesPointer) -> str:
    return f"{pointer.partition} version {pointer.version}"


def _predecessors(episodes: EpisodeReader) -> Iterator[tuple[EpisodesPointer, Encoders]]:
    store = episodes.store
    history = store.history("episodes", EpisodesPointer, episodes.as_of)
    found = [pointer for pointer in history if pointer.version != episodes.version][-1:]
    if month := store.partition_before("episodes", episodes.as_of):
        with suppress(DamagedFileError):
            found.append(store.require("episodes", month, EpisodesPointer))
    for pointer in found:
        with suppress(DamagedFileError):
            yield pointer, Encoders.open(store, store.manifest("episodes", pointer.version, Manifest).uses)


CHECKS: list[Callable[[EpisodeReader], Finding]] = [
    ratings_accounted_for,
    no_ratings_lost,
    ids_resolve,
    rewards_in_range,
    reward_scale_kept,
    time_runs_forward,
    codes_extend_previous,
]


def snapshots_hold_the_source(store: Store) -> Finding:
    """Every snapshot has the ratings, users and movies of the source as it was last read."""
    changes = outdated_snapshots(Reading.latest(store)) if store.partitions("episodes") else {}
    return _overview(
        store, {month: f"its {change} changed" for month, change in changes.items()}, "the source"
    )


def snapshots_use_the_recipe(store: Store) -> Finding:
    """Every snapshot was built with the store's recipe."""
    recipe = accepted_recipe(store) or Recipe()
    changes = {
        month: built.built_with().changes_to(recipe)
        for month, built in current_pointers(store).items()
        if built
    }
    return _overview(store, {month: change for month, change in changes.items() if change}, "the recipe")


def _overview(store: Store, outdated: dict[str, str], cause: str) -> Finding:
    rows = [
        {
            "snapshot": month,
            "outdated": outdated.get(month, "no"),
            "recipe": built and (built.built_with().changes() or "defaults"),
            "version": built and built.version,
        }
        for month, built in reversed(current_pointers(store).items())
    ]
    problem = (
        f"A change of {cause} has outdated {describe_periods(list(outdated))}. Build or backfill to catch up."
    )
    return Finding({"outdated": len(outdated), "snapshots": rows}, problem if outdated else None)


# By the asset whose change they follow.
STORE_CHECKS: dict[str, Callable[[Store], Finding]] = {
    "raw_ratings": snapshots_hold_the_source,
    "recipe": snapshots_use_the_recipe,
}
