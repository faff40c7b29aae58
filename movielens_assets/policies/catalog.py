"""Lists the policies that a store holds, by snapshot and name.

The asset `policies` has two kinds of version. A *seed* is one trained network. A *set* names the groups of
seeds that were trained on one version of a snapshot. Publishing a set is what makes its policies live.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from statistics import fmean
from typing import TYPE_CHECKING

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import HOLDOUT
from movielens_assets.policies.options import ALGORITHMS, name_and_protocol
from movielens_assets.store import Committed, Manifest, Pointer, Store

if TYPE_CHECKING:
    from movielens_assets.policies.trained_policy import PolicyManifest, TrainedPolicy

ASSET = "policies"


class PoliciesManifest(Manifest):
    """Describes a set. Its files are the seeds' logs, in a folder for each group, as `signals` reads them.

    Attributes:
        as_of: The snapshot that the policies were trained on.
        synthetic: Whether its ratings are synthetic.
        groups: The versions of each policy's seeds.
    """

    asset: str = ASSET
    as_of: str
    synthetic: bool
    groups: dict[str, list[str]]


class PoliciesPointer(Pointer):
    """Records the publication of a set.

    Attributes:
        episodes: The version of the episodes that it was trained on.
        time: When it was published. This makes publishing the same set again a new publication.
        trained: The policy whose training published it.
    """

    asset: str = ASSET
    episodes: str
    time: float
    trained: str | None = None


@dataclass(frozen=True)
class Policies(Committed[PoliciesManifest]):
    """Holds the policies that were trained on one version of a snapshot: a group of seeds under each name.

    Attributes:
        trained: The group that has just been trained, if the set comes from a training.
    """

    kind = PoliciesManifest
    trained: str | None = field(default=None, kw_only=True)

    @property
    def groups(self) -> dict[str, list[str]]:
        """Return the versions of each policy's seeds."""
        return dict(self.manifest.groups)

    @property
    def trained_on(self) -> str:
        """Return the version of the episodes that the policies were trained on."""
        return self.manifest.uses["episodes"]

    def names(self, protocol: str = HOLDOUT) -> list[str]:
        """List the names of the policies that were trained for a protocol."""
        return [name for name, trained_for in map(name_and_protocol, self.groups) if trained_for == protocol]

    def best_name(self) -> str | None:
        """Return the name with the best score, among the policies that can be served.

        If they weren't all scored on one test, it is the first of `ALGORITHMS`, and then of the rest.
        """
        names = self.names()
        names = [name for name in ALGORITHMS if name in names] + sorted(set(names) - set(ALGORITHMS))
        if len(names) < 2:
            return next(iter(names), None)
        records = {name: self.records(name) for name in names}
        tests = {seed.test for seeds in records.values() for seed in seeds}
        if len(tests) > 1 or None in tests:
            return names[0]
        return max(names, key=lambda name: mean_score(records[name]) or 0)

    def records(self, group: str) -> list["PolicyManifest"]:
        """Read the manifest of each seed of a policy."""
        return _read_seeds(self.store, group, self.manifest.as_of, self.groups[group])

    def save(self, store: Store, asset: str) -> None:
        """Publish the set. Its files are stored already."""
        self.publish()

    def publish(self) -> None:
        """Make these policies the live ones of their snapshot. If this raises an error, they aren't live."""
        store = self.store
        period = self.manifest.as_of
        _list_current_set(store, period)
        pointer = PoliciesPointer(
            partition=period,
            version=self.version,
            episodes=self.trained_on,
            time=time.time(),
            trained=self.trained,
        )
        store.publish(pointer)
        # That one write made the policies live, so nothing after it may fail the training. The listing is
        # needed only once the pointer is replaced, and the next publication makes up for a missing one.
        with suppress(StoreError, OSError):
            store.publish(pointer, keep_history=True)
            for key in damage_in(store, period):  # training has already said what these may have held
                store.files.delete(key)

    @staticmethod
    def find(episodes: EpisodeReader, period: str | None = None) -> "Policies | None":
        """Open the set that was published last for these very episodes, or else for their snapshot.

        Args:
            episodes: A version of a snapshot.
            period: Another snapshot to look in.
        """
        return next(sets_of(episodes.store, period or episodes.as_of, episodes.version), None)


def sets_of(store: Store, period: str, episodes_version: str | None) -> Iterator[Policies]:
    """Yield the last set of each version of a snapshot: the given version's first, and then the latest."""
    damage = damage_in(store, period)
    if damage:
        raise next(iter(damage.values()))
    own = [pointer for pointer in publications(store, period) if pointer.episodes == episodes_version]
    versions = [pointer.version for pointer in own[-1:]] + latest_versions(store, period)[::-1]
    for version in dict.fromkeys(versions):
        yield Policies.open(store, ASSET, version)


def open_seeds(name: str, as_of: str, seeds: Sequence[str], episodes: EpisodeReader) -> list["TrainedPolicy"]:
    """Open these versions of a policy's seeds, for use with these episodes."""
    from movielens_assets.policies.trained_policy import TrainedPolicy

    records = _read_seeds(episodes.store, name, as_of, seeds)
    return [TrainedPolicy(name, record, episodes) for record in records]


def _read_seeds(store: Store, name: str, as_of: str, seeds: Sequence[str]) -> list["PolicyManifest"]:
    # This import needs Gymnasium, which loading the asset graph must not.
    from movielens_assets.policies.trained_policy import PolicyManifest

    try:
        return [store.manifest(ASSET, version, PolicyManifest) for version in seeds]
    except DamagedFileError as error:
        raise DamagedFileError(
            f"The policy {name} of {as_of} can't be read. {error.problem}", *error.hints
        ) from None


def damage_in(store: Store, period: str) -> dict[str, DamagedFileError]:
    """Return an error for each of a snapshot's damaged or missing pointers, by the pointer's key."""
    return {
        key: error
        for key, error in store.damage(ASSET).items()
        if period in PurePosixPath(key).with_suffix("").parts
    }


def publications(store: Store, period: str) -> list[PoliciesPointer]:
    """Return a snapshot's sound publications, oldest first."""
    pointers = store.history(ASSET, PoliciesPointer, period)
    with suppress(DamagedFileError):
        # Format 1's current pointer names only a version. It still stands in for a lost listing.
        current = store.current(ASSET, period)
        if current and all(pointer.version != current.version for pointer in pointers):
            episodes = Policies.open(store, ASSET, current.version).trained_on
            pointers.append(
                PoliciesPointer(partition=period, version=current.version, episodes=episodes, time=0)
            )
    return pointers


def latest_versions(store: Store, period: str) -> list[str]:
    """Return the set that was published last for each version of a snapshot's episodes, oldest first."""
    latest = {pointer.episodes: pointer for pointer in publications(store, period)}
    return [pointer.version for pointer in sorted(latest.values(), key=lambda pointer: pointer.published)]


def mean_score(seeds: list["PolicyManifest"]) -> float | None:
    """Return the seeds' mean score, or None if they had nothing to be tested on."""
    scores = [seed.score for seed in seeds if seed.score is not None]
    return fmean(scores) if len(scores) == len(seeds) else None


def _list_current_set(store: Store, period: str) -> None:
    """Make sure that the live set is listed, so that it is still found once its pointer is replaced."""
    with suppress(DamagedFileError):
        current = store.current(ASSET, period)
        for pointer in publications(store, period):
            if current and pointer.version == current.version:
                store.publish(pointer, keep_history=True)
