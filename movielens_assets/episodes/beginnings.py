"""Stores an earlier snapshot as a time window on a later one's files, without joining it.

A *beginning* is a prefix in time: the steps of a version of episodes that lie before some moment.

If both come from the same raw tables and recipe, and the later one's encoders only add codes, then cutting
its episodes at the earlier one's end gives the earlier one's episodes. One pass over the later episodes
counts what every such beginning holds, so a backfill joins once and reads once.
"""

from collections import Counter
from functools import partial

import numpy as np

from movielens_assets.common.arrays import Array, list_lengths, list_values
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import map_in_threads
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.join import JoinTables
from movielens_assets.episodes.part import WrittenPart
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.records import EpisodesManifest, SharedFiles
from movielens_assets.episodes.schema import CONTEXT_PREFIX
from movielens_assets.episodes.snapshot_parts import SnapshotParts
from movielens_assets.episodes.step_features import StepFeatures
from movielens_assets.episodes.times import state_times, step_times
from movielens_assets.episodes.window import TIME_COLUMNS
from movielens_assets.ratings.bucket import coded_ratings
from movielens_assets.ratings.credit import CreditRule, end_time_of
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Manifest, Record, Store, version_of

COUNTS_ASSET = "episode_counts"
# A snapshot with a smaller fraction of the later one's steps keeps its own files. Otherwise reading its few
# steps would mean decoding all of the later one's.
SMALLEST_SHARE = 0.01


class Beginning(Record):
    """These are the counts of the episodes that one version has before some time."""

    counts: dict[str, int]
    lengths: list[tuple[int, int]]
    rewards: list[tuple[float, int]]


class BeginningsManifest(Manifest):
    """This manifest keeps the counts of a version's beginnings, by end, for a backfill's other runs."""

    asset: str = COUNTS_ASSET
    beginnings: dict[int, Beginning]


def is_beginning_of(store: Store, earlier: EpisodePlan, later: EpisodePlan) -> bool:
    """Tell whether an earlier snapshot is sure to be a later one cut short, and is worth sharing.

    Both must come from the same raw tables and recipe, and their encoders must be stored.
    """
    recipe = earlier.recipe
    # Minimum counts choose earlier steps by later ones, and the candidate layout ends in a row of zeros.
    if recipe.min_user_ratings > 1 or recipe.min_movie_ratings > 1 or recipe.observation != "history":
        return False
    steps, later_steps = (each.ratings.selection.ratings for each in (earlier, later))
    if not SMALLEST_SHARE * later_steps <= steps < later_steps:
        return False
    if earlier.observation_names != later.observation_names:
        return False
    if earlier.ratings.snapshot.has_requests != later.ratings.snapshot.has_requests:
        return False
    encoders, later_encoders = (Encoders.open(store, each.encoder_versions) for each in (earlier, later))
    keeps_codes = not any(change.conflict for change in encoders.changes_in(later_encoders))
    return keeps_codes and encoders.rating_scaler == later_encoders.rating_scaler


def shared_manifest(store: Store, earlier: EpisodePlan, later: EpisodePlan) -> EpisodesManifest | None:
    """Describe the earlier snapshot as a window on the later one, which must be stored.

    Return None if the window would cut through a slate, whose later rows would be missing from its state.
    """
    end = earlier.end_time
    beginning = _beginnings(store, later)[end]
    counts = Counter(beginning.counts)
    if counts["cut_slates"]:
        return None
    counts["obs_values"] = (counts["steps"] + counts["episodes"]) * len(earlier.observation_names)
    # The plan checks these counts against its own, as it would those of its joins.
    # `WrittenPart` needs a file, but any will do, because `sharing` drops the manifest's files.
    any_file = SnapshotParts.open(store, later.version).holder.files[0]
    part = WrittenPart(any_file, counts, Counter(dict(beginning.lengths)), Counter(dict(beginning.rewards)))
    return earlier.manifest([part]).sharing(SharedFiles(version=later.version, end=end))


def _end_times(plan: EpisodePlan) -> list[int]:
    """List the end of every snapshot up to this plan's, in nanoseconds."""
    snapshots = [Snapshot(plan.ratings.snapshot.raw, period) for period in plan.ratings.snapshot.periods]
    return sorted({end_time_of(each, CreditRule.of(each, plan.recipe)) for each in snapshots})


def _beginnings(store: Store, later: EpisodePlan) -> dict[int, Beginning]:
    """Count what the later episodes hold before the end of each earlier snapshot, or read those counts."""
    ends = _end_times(later)
    version = version_of(COUNTS_ASSET, later.version, ends)
    if stored := store.find(COUNTS_ASSET, version, BeginningsManifest):
        return stored.beginnings

    parts = SnapshotParts.open(store, later.version)
    count = partial(_count_part, parts, np.array(ends), later.join_tables())
    totals: dict[tuple[str, float], Array] = {}
    for tallies in map_in_threads(count, range(len(parts))):
        for key, tally in tallies.items():
            totals[key] = totals.get(key, 0) + tally
    beginnings = {end: _beginning(totals, position) for position, end in enumerate(ends)}
    return store.commit(BeginningsManifest(version=version, beginnings=beginnings)).beginnings


def _beginning(totals: dict[tuple[str, float], Array], position: int) -> Beginning:
    values = {key: int(tally[position]) for key, tally in sorted(totals.items())}
    histograms = {
        kind: [(label, count) for (of, label), count in values.items() if of == kind and count]
        for kind in ("length", "reward")
    }
    counts = {name: count for (name, _), count in values.items() if name not in histograms}
    lengths = [(int(label), count) for label, count in histograms["length"]]
    return Beginning(counts=counts, lengths=lengths, rewards=histograms["reward"])


def _count_part(
    parts: SnapshotParts, ends: Array, tables: JoinTables, number: int
) -> dict[tuple[str, float], Array]:
    """Count what one part holds before each of the sorted `ends`.

    A key is a count's name and 0, or a histogram's name and one of its bars.
    """
    context = tables.context_encoder.features
    columns = [
        "user_id",
        "movie_ids",
        "rewards",
        *TIME_COLUMNS,
        *(CONTEXT_PREFIX + each.name for each in context),
    ]
    table = parts.read(number, [*columns, "state_times"] if tables.has_requests else columns)
    if len(table) == 0:
        return {}
    # For each step, this is the position of the first end that lies after it. It counts from that end on.
    joins_at = np.searchsorted(ends, step_times(table), side="right")

    def before_each_end(steps: Array) -> Array:
        return np.cumsum(np.bincount(joins_at[steps], minlength=len(ends) + 1))[:-1]

    lengths = list_lengths(table["timestamps"])
    firsts = np.cumsum(lengths) - lengths
    rewards = list_values(table["rewards"])
    lowest, highest = tables.scaler.reward_range
    is_out_of_range = (rewards < lowest) | (rewards > highest)
    tallies = {
        ("steps", 0.0): before_each_end(np.arange(len(rewards))),
        ("episodes", 0.0): before_each_end(firsts),
        ("users", 0.0): before_each_end(firsts[group_starts(id_keys(table["user_id"]))]),
        ("rewards_out_of_range", 0.0): before_each_end(np.flatnonzero(is_out_of_range)),
    }
    for name, steps in (
        StepFeatures.of_stored(table, tables.users, tables.movies, context).unknown_steps().items()
    ):
        tallies[name, 0.0] = before_each_end(steps)
    if tables.has_requests:
        # An end cuts a slate if it lies between a step that shares an earlier state and the step before that.
        sharing = np.flatnonzero(state_times(table) < step_times(table))
        tallies["cut_slates", 0.0] = before_each_end(sharing - 1) - before_each_end(sharing)
    # The bar for a power of two counts the episodes that have that many steps, but not yet twice as many.
    for power in 2 ** np.arange(int(lengths.max()).bit_length()):
        reached = before_each_end((firsts + power - 1)[lengths >= power])
        outgrown = before_each_end((firsts + 2 * power - 1)[lengths >= 2 * power])
        tallies["length", float(power)] = reached - outgrown
    return tallies | _count_rewards(rewards, joins_at, len(ends))


def _count_rewards(rewards: Array, joins_at: Array, end_count: int) -> dict[tuple[str, float], Array]:
    coded = coded_ratings(rewards)
    bars, bar_of_value = np.unique(coded.values.astype(np.float64).round(2), return_inverse=True)
    cells = bar_of_value.take(coded.index) * (end_count + 1) + joins_at
    grid = np.bincount(cells, minlength=len(bars) * (end_count + 1)).reshape(len(bars), -1)
    return {("reward", bar): np.cumsum(row)[:-1] for bar, row in zip(bars.tolist(), grid, strict=True)}
