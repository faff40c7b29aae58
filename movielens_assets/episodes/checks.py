"""The checks of published episodes, and of a store's snapshots together.

A check's docstring is its description in the UI, so it states what holds when the check passes.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from movielens_assets.common.arrays import list_lengths, list_values
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.hints import Hint, set_keys
from movielens_assets.common.periods import describe_periods
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.staleness import current_records, outdated_snapshots
from movielens_assets.ratings.raw_tables import last_read_tables, store_recipe
from movielens_assets.store import BuildLog, BuildRecord, Manifest, Store


@dataclass(frozen=True)
class Finding:
    """A finding is what a check measured and, if the check fails, the problem and its remedies."""

    facts: dict[str, Any]
    problem: str | None = None
    hints: tuple[Hint, ...] = ()


def dropped_ratings(episodes: EpisodeReader) -> dict[str, int]:
    """Count the snapshot's ratings that became no step, by cause."""
    return {"duplicates": episodes.record.counts.duplicates, **episodes.manifest.dropped}


def ratings_accounted_for(episodes: EpisodeReader) -> Finding:
    """The ratings that were read equal the steps, plus feedback and what was left out by a named cause."""
    read = episodes.record.counts.ratings_read
    dropped = dropped_ratings(episodes)
    facts = {"ratings_in": read, "steps_out": episodes.steps}
    facts |= {f"dropped_{cause}": count for cause, count in dropped.items()}
    credit = episodes.manifest.credit.model_dump() if episodes.manifest.credit else {}
    facts |= credit
    missing = read - episodes.steps - sum(dropped.values()) - sum(credit.values())
    return Finding(facts, f"{missing:,} ratings are not accounted for." if missing else None)


def ids_resolve(episodes: EpisodeReader) -> Finding:
    """Every user and movie that a rating names is in its file, where the source has one."""
    users = episodes.record.counts.unknown_users
    movies = episodes.record.counts.unknown_movies
    problem = (
        f"{users:,} user id(s) and {movies:,} movie id(s) are not in their files, so their features are 0."
    )
    return Finding({"unknown_users": users, "unknown_movies": movies}, problem if users or movies else None)


def rewards_in_range(episodes: EpisodeReader) -> Finding:
    """Every rating lies within the range that the rewards were scaled by."""
    outside = episodes.manifest.rewards_out_of_range
    problem = f"{outside:,} rating(s) lie outside rating_range, so their rewards lie outside its scale."
    return Finding({"steps_outside": outside}, problem if outside else None)


def time_runs_forward(episodes: EpisodeReader) -> Finding:
    """Time never runs backwards in an episode, as read back from the first and the last stored file."""
    checked = backwards = 0
    for number in sorted({0, episodes.part_count - 1}):
        times = episodes.read_part(number, ["timestamps"])["timestamps"]
        if len(times) == 0:  # a snapshot that shares its files may have no step in one
            continue
        goes_back = np.diff(list_values(times)) < 0
        goes_back[np.cumsum(list_lengths(times))[:-1] - 1] = False  # from one episode to the next
        checked += len(goes_back) + 1
        backwards += int(goes_back.sum())
    problem = f"{backwards:,} steps go back in time." if backwards else None
    return Finding({"steps_checked": checked, "steps_backwards": backwards}, problem)


def no_ratings_lost(episodes: EpisodeReader) -> Finding:
    """The source still has every rating that the build before read."""
    lost = episodes.record.counts.ratings_lost
    problem = f"The source has lost {lost:,} rating(s) since the build before."
    return Finding({"ratings_lost": lost}, problem if lost else None)


def reward_scale_kept(episodes: EpisodeReader) -> Finding:
    """A rating has the same reward as in the previous snapshot, and in the version that this replaced."""
    now = episodes.encoders.rating_scaler
    if episodes.recipe.rating_range is not None:  # a range that the recipe asks for is changed on purpose
        return Finding(now.to_dict())
    for earlier, encoders in _predecessors(episodes):
        was = encoders.rating_scaler
        if was != now:
            problem = (
                f"The rewards were {was.describe()} in {_title(earlier)}. "
                f"In {episodes.as_of} they are {now.describe()}."
            )
            ends = [*was.rating_range, *now.rating_range]
            both = f"rating_range={min(ends):g},{max(ends):g}"
            return Finding(now.to_dict(), problem, (set_keys("To keep one scale, build", both),))
    return Finding(now.to_dict())


def codes_extend_previous(episodes: EpisodeReader) -> Finding:
    """Codes only append to those of the previous snapshot, and of the version that this one replaced."""
    extended = episodes.recipe.extend_encoders
    compared = []
    for earlier, encoders in _predecessors(episodes):
        # Codes that the recipe asks for replace any others on purpose.
        if extended not in (None, earlier.episodes, earlier.recipe.get("extend_encoders")):
            continue
        compared.append(_title(earlier))
        for change in encoders.changes_in(episodes.encoders):
            if change.conflict:
                return Finding(
                    {"compared_with": compared},
                    f"Codes were renumbered since {_title(earlier)}: {change.conflict}.",
                    (set_keys("To keep that version's codes, build", f"extend_encoders={earlier.episodes}"),),
                )
    return Finding({"compared_with": compared})


def _title(record: BuildRecord) -> str:
    return f"{record.period} version {record.episodes}"


def _predecessors(episodes: EpisodeReader) -> Iterator[tuple[BuildRecord, Encoders]]:
    """Yield the version that these episodes replaced, and the previous snapshot, as far as they exist."""
    store, log = episodes.store, BuildLog(episodes.store)
    replaced = [entry for entry in log.versions(episodes.as_of) if entry.episodes != episodes.version]
    earlier = [entry for period, entry in log.current.items() if period < episodes.as_of]
    for entry in [*replaced[-1:], *earlier[-1:]]:
        with suppress(DamagedFileError):
            manifest = store.manifest("episodes", str(entry.episodes), Manifest)
            yield log.read(entry), Encoders.open(store, manifest.uses)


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
    changes = outdated_snapshots(last_read_tables(store)) if BuildLog(store).periods else {}
    reasons = {period: f"its {change} changed" for period, change in changes.items()}
    return _overview(store, reasons, "the source")


def snapshots_use_the_recipe(store: Store) -> Finding:
    """Every snapshot was built with the store's recipe."""
    recipe = store_recipe(store) or Recipe()
    reasons = {}
    for period, record in current_records(store).items():
        if record and (changes := Recipe(**record.recipe).changes_to(recipe)):
            reasons[period] = changes
    return _overview(store, reasons, "the recipe")


def _overview(store: Store, outdated: dict[str, str], cause: str) -> Finding:
    """Make a finding with a table of all snapshots, newest first, and why each is outdated."""
    rows = []
    for period, record in reversed(current_records(store).items()):
        row = {"snapshot": period, "outdated": outdated.get(period, "no"), "recipe": "", "version": ""}
        if record:
            row |= {
                "recipe": Recipe(**record.recipe).changes() or "defaults",
                "version": str(record.episodes),
            }
        rows.append(row)
    facts = {"outdated": len(outdated), "snapshots": rows}
    if not outdated:
        return Finding(facts)
    periods = describe_periods(list(outdated))
    return Finding(facts, f"A change of {cause} has outdated {periods}. Build or backfill to catch up.")


# Each is listed under the asset whose change it follows.
STORE_CHECKS: dict[str, Callable[[Store], Finding]] = {
    "raw_ratings": snapshots_hold_the_source,
    "recipe": snapshots_use_the_recipe,
}
