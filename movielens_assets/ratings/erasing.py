"""Copies stored ratings without some of their users."""

from collections.abc import Mapping, Sequence

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import StoreError
from movielens_assets.common.threads import in_threads
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.ratings.cleaning import CleaningRules
from movielens_assets.ratings.collecting import StatisticsCollector
from movielens_assets.ratings.ingest import BUCKET_ROWS, commit_raw_ratings
from movielens_assets.ratings.raw import ASSET, RawRatings
from movielens_assets.ratings.sorted_runs import (
    ALL_USERS,
    BlockSpan,
    SampledSortedRun,
    SortedRun,
    locate_ranges,
    read_blocks,
    user_ranges,
    write_sorted_run,
)
from movielens_assets.ratings.sorted_runs import ASSET as SORTED_RUNS
from movielens_assets.ratings.writing import SortedLog, SortedRunsManifest
from movielens_assets.store import Store, version_of


def holds_users(store: Store, sorted_run: SortedRun, keys: Array) -> bool:
    """Tell whether a sorted run has a row of any of the users with these sorted keys."""
    located = locate_ranges([sorted_run], [(int(key), int(key)) for key in keys])
    return any(read_blocks(store, spans, keys, with_files=False) for spans in located)


def without_users(raw: RawRatings, keys: Array) -> RawRatings:
    """Store a version of the raw ratings that lacks the users with these sorted keys, and return it.

    Sorted runs that hold none of them are shared with the original.
    """
    store, manifest = raw.store, raw.manifest
    if not np.isin(keys, raw.users.ids).any():
        return raw
    version = version_of(ASSET, raw.version, "without", keys.tolist())
    if store.has(ASSET, version):
        return RawRatings.open(store, ASSET, version)

    if manifest.stored_buckets:
        buckets = {f"bucket-{number}": place.spans for number, place in enumerate(manifest.stored_buckets)}
        copy = _write_without(store, raw.version, buckets, keys)
        copies, sorted_runs = [copy], [each.model_copy(update={"file": 0}) for each in copy.files]
    else:
        copies, sorted_runs = _copy_sorted_runs(store, manifest.sorted_runs, keys)
    if not sorted_runs:
        raise StoreError(f"These are all the users in {store.url}. To erase them, delete the store.")

    # It lists no pieces, because no file of a source gives these rows.
    log = SortedLog(pieces=(), parsed=[], merged=[], unmerged=sorted_runs)
    rules = CleaningRules.of(LogSchema(**manifest.read_with), manifest.table_numbers)
    collector = StatisticsCollector(store, rules, raw.period_unit)
    ranges = user_ranges(sorted_runs, BUCKET_ROWS)
    statistics = collector.collect(log, ranges, in_threads)
    shares = {SORTED_RUNS: tuple(copy.version for copy in copies)}
    described = manifest.model_copy(
        update={"version": version, "pieces": (), "stored_buckets": (), "shares": shares}
    )
    return RawRatings(store, commit_raw_ratings(collector, described, log, ranges, statistics))


def _copy_sorted_runs(
    store: Store, originals: Sequence[SortedRun], keys: Array
) -> tuple[list[SortedRunsManifest], list[SampledSortedRun]]:
    """Return the versions that hold these sorted runs without the users, and those runs in their order."""
    copies: dict[str, SortedRunsManifest] = {}
    sorted_runs = []
    for original in originals:
        holder = original.key.split("/")[2]
        if holder not in copies:
            copies[holder] = _version_without(store, holder, keys)
        # A sorted run that had only these users has no copy.
        kept = [each for each in copies[holder].files if each.name == original.name]
        sorted_runs += [each.model_copy(update={"file": original.file}) for each in kept]
    return list(copies.values()), sorted_runs


def _version_without(store: Store, version: str, keys: Array) -> SortedRunsManifest:
    original = store.manifest(SORTED_RUNS, version, SortedRunsManifest)
    if not any(holds_users(store, each, keys) for each in original.files):
        return original
    spans = {
        each.name.removesuffix(".arrows"): locate_ranges([each], [ALL_USERS])[0] for each in original.files
    }
    return _write_without(store, version, spans, keys)


def _write_without(
    store: Store, original: str, spans_by_name: Mapping[str, Sequence[BlockSpan]], keys: Array
) -> SortedRunsManifest:
    """Store a version with a sorted run under each name, which has those blocks' other users."""
    version = version_of(SORTED_RUNS, original, "without", keys.tolist())
    if stored := store.find(SORTED_RUNS, version, SortedRunsManifest):
        return stored

    files = []
    for name, spans in spans_by_name.items():
        blocks = read_blocks(store, spans, ALL_USERS, with_files=False)
        kept = [block.take(np.flatnonzero(~np.isin(block.user_id, keys))) for block in blocks]
        if parts := [block for block in kept if len(block)]:
            files.append(write_sorted_run(store, version, name, parts, BUCKET_ROWS))
    return store.commit(SortedRunsManifest(version=version, files=tuple(files)))
