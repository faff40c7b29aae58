"""Removes trained policies from a store, and never the one that it serves.

A *set* is one version of the asset `policies`. A *group* is one named policy in it, with its seeds. A
*publication* is a pointer to a set.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from movielens_assets.common.errors import DamagedFileError, PolicyError, StoreError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.policies.catalog import ASSET, Policies, PoliciesPointer, latest_versions, publications
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.policies.promotion import served_policies
from movielens_assets.store import Record, Store, version_of
from movielens_assets.store.garbage import Removal
from movielens_assets.store.store import current_key, history_key

# Given a policy's snapshot and name, it tells whether the policy is to go.
ShouldGo = Callable[[str, str], bool]


def stored_policies(store: Store) -> Iterator[tuple[Policies, str]]:
    """Yield every listed policy as its set and its group in that set, oldest first."""
    for period in store.partitions(ASSET):
        for version in latest_versions(store, period):
            with suppress(DamagedFileError):
                policies = Policies.open(store, ASSET, version)
                yield from ((policies, group) for group in policies.groups)


def served_seeds(store: Store) -> set[str]:
    """Return the versions of the promoted policy's seeds, if the store has one."""
    served = served_policies(store)
    return set(served[-1].seeds) if served else set()


def require_removable(store: Store, name: str) -> None:
    """Refuse a name that no policy has, or that only the served policy has."""
    named = [
        each.groups[group] for each, group in stored_policies(store) if name_and_protocol(group)[0] == name
    ]
    if not named:
        raise PolicyError(f"{store.url} has no policy {name!r}. `movielens-assets list` shows its policies.")
    served = served_seeds(store)
    if all(served.issuperset(seeds) for seeds in named):
        raise PolicyError(f"The policy {name} is being served, so it stays. Promote another one first.")


def plan_policy_removals(store: Store, goes: ShouldGo) -> list[Removal]:
    """Plan to unlist the chosen policies, and then to delete the seeds that no other policy has."""
    served = served_seeds(store)
    removals: list[Removal] = []
    unlisted: set[str] = set()
    listed = set(served)
    for period in store.partitions(ASSET):
        for pointer in publications(store, period):
            with suppress(DamagedFileError):
                policies = Policies.open(store, ASSET, pointer.version)
                kept = {
                    group: seeds
                    for group, seeds in policies.groups.items()
                    if served == set(seeds) or not goes(period, name_and_protocol(group)[0])
                }
                listed.update(*kept.values())
                if kept != policies.groups:
                    unlisted.update([policies.version], *policies.groups.values())
                    removals.append(_unlisting(policies, pointer, kept))

    for version in sorted(unlisted - listed):
        sizes = store.files.sizes(f"assets/{ASSET}/{version}")
        keys = sorted(sizes, key=lambda key: not key.endswith("/manifest.json"))
        removals.append(Removal(f"files of policies {version}", tuple(keys), sum(sizes.values())))
    return removals


def _unlisting(policies: Policies, pointer: PoliciesPointer, kept: dict[str, list[str]]) -> Removal:
    """Replace one publication of a set with that of the policies in it that stay, if any do."""
    store, period = policies.store, policies.manifest.as_of
    names = ", ".join(group for group in policies.groups if group not in kept)
    current = store.current(ASSET, period)
    is_current = current is not None and current.version == pointer.version
    writes: dict[str, Record | bytes] = {}
    if kept:
        version = version_of(ASSET, period, kept)
        files = []
        for file in policies.manifest.files:
            if file.name.partition("/")[0] in kept:
                copy = file.model_copy(update={"key": file.key.replace(policies.version, version)})
                writes[copy.key] = store.read_file(file).to_pybytes()
                files.append(copy)
        smaller = policies.manifest.model_copy(
            update={"version": version, "groups": kept, "files": tuple(files)}
        )
        writes[f"assets/{ASSET}/{version}/manifest.json"] = smaller
        moved = pointer.model_copy(update={"version": version})
        writes[history_key(moved)] = moved
        if is_current:
            writes[current_key(ASSET, period)] = moved
    keys = [history_key(pointer)]
    if is_current and not kept:
        keys.append(current_key(ASSET, period))
    return Removal(f"policy {names} of {period}", tuple(keys), writes=writes)


def repoint_policies(store: Store) -> None:
    """Make a snapshot's latest remaining set its current one, if its current one was removed."""
    for period in store.partitions(ASSET):
        with suppress(DamagedFileError):
            remaining = publications(store, period)
            if remaining and store.current(ASSET, period) is None:
                store.publish(remaining[-1])


def store_training_records(store: Store) -> None:
    """Give each policy of an earlier format its own training record, before its episodes are removed."""
    from movielens_assets.policies.trained_policy import RECORD_FILE, TrainedPolicy

    for policies, group in stored_policies(store):
        with suppress(StoreError, PolicyError):  # then it has none to lose
            for seed in policies.records(group):
                if all(file.name != RECORD_FILE for file in seed.files):
                    episodes = EpisodeReader(store, find_episodes(store, version=policies.trained_on))
                    record = TrainedPolicy(group, seed, episodes).training_record
                    file = store.put_file(ASSET, seed.version, RECORD_FILE, record.to_json())
                    store.commit(seed.model_copy(update={"files": (*seed.files, file)}))
