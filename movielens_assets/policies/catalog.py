"""The policies that a store holds, by snapshot and name."""

import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING, Self

from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.common.text import quoted
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import HOLDOUT, LEAVE_LAST_OUT
from movielens_assets.policies.options import ALGORITHMS, name_and_protocol
from movielens_assets.store import Committed, Manifest, Pointer, Store

if TYPE_CHECKING:
    from movielens_assets.policies.saved import PolicyManifest, TrainedPolicy

ASSET = "policies"


class NoPolicyError(PolicyError):
    """Nothing of that name has been trained."""


class PoliciesManifest(Manifest):
    """Its files are the seeds' logs, in a folder for each group, as `signals` reads them."""

    asset: str = ASSET
    as_of: str
    synthetic: bool
    groups: dict[str, list[str]]  # the version of each seed


class PoliciesPointer(Pointer):
    asset: str = ASSET
    episodes: str
    time: float  # so that training the same again is a new publication


class Policies(Committed[PoliciesManifest]):
    """The networks trained on one version of a snapshot: a group of seeds under each name."""

    kind = PoliciesManifest

    @property
    def groups(self) -> dict[str, list[str]]:
        return dict(self.manifest.groups)

    @property
    def trained_on(self) -> str:
        return self.manifest.uses["episodes"]

    def records(self, group: str) -> list["PolicyManifest"]:
        """Each seed's manifest."""
        from movielens_assets.policies.saved import PolicyManifest

        try:
            return [self.store.manifest(ASSET, version, PolicyManifest) for version in self.groups[group]]
        except DamagedFileError as error:
            raise DamagedFileError(
                f"The policy {group} of {self.manifest.as_of} can't be read. {error}"
            ) from None

    def seeds(self, group: str, episodes: EpisodeReader) -> list["TrainedPolicy"]:
        from movielens_assets.policies.saved import TrainedPolicy

        return [TrainedPolicy(group, record, episodes) for record in self.records(group)]

    def usual(self) -> str | None:
        """The best by score. Unless all had one test, the first of `ALGORITHMS`, or else by name."""
        names = [group for group in self.groups if name_and_protocol(group)[1] == HOLDOUT]
        names.sort(key=lambda name: (*ALGORITHMS, name).index(name))
        records = {name: self.records(name) for name in names}
        tests = {record.test for seeds in records.values() for record in seeds}
        if len(tests) == 1 and None not in tests:
            return max(names, key=lambda name: mean_score(records[name]) or 0)
        return names[0] if names else None

    def save(self, store: Store, asset: str) -> None:
        """The files are stored already. Listing them keeps them found once other episodes are trained on."""
        month = self.manifest.as_of
        pointer = PoliciesPointer(
            partition=month, version=self.version, episodes=self.trained_on, time=time.time()
        )
        store.publish(pointer, keep_history=True)
        for key in damage_in(store, month):  # training has named what they may have held
            store.files.delete(key)

    @classmethod
    def find(cls, episodes: EpisodeReader, month: str | None = None) -> Self | None:
        """Those trained last on these very episodes, or else on any version of the month."""
        store, month = episodes.store, month or episodes.as_of
        for error in damage_in(store, month).values():
            raise error
        listed = publications(store, month)
        own = [pointer for pointer in listed if pointer.episodes == episodes.version]
        return cls.open(store, ASSET, (own or listed)[-1].version) if listed else None


def damage_in(store: Store, month: str) -> dict[str, DamagedFileError]:
    """The month's damaged or missing pointers, by key."""
    return {
        key: error
        for key, error in store.damage(ASSET).items()
        if month in key.removesuffix(".json").split("/")
    }


def publications(store: Store, month: str) -> list[PoliciesPointer]:
    """The month's sound listings, oldest first. The current pointer stands in for a lost one."""
    listed = store.history(ASSET, PoliciesPointer, month)
    with suppress(DamagedFileError):
        current = store.current(ASSET, month)
        if current and current.version not in [pointer.version for pointer in listed]:
            episodes = Policies.open(store, ASSET, current.version).trained_on
            listed.append(
                PoliciesPointer(partition=month, version=current.version, episodes=episodes, time=0)
            )
    return listed


def mean_score(seeds: list["PolicyManifest"]) -> float | None:
    """HR@10. Format 1 has only that of its curves' sample."""
    scores = [seed.final.get("holdout/hr_at_10") if seed.test is None else seed.score for seed in seeds]
    return None if None in scores else fmean(score or 0 for score in scores)


def latest_versions(store: Store, month: str) -> list[str]:
    """For each version of the month's episodes, what was trained on it last. Oldest first."""
    latest = {pointer.episodes: pointer for pointer in publications(store, month)}
    return [pointer.version for pointer in sorted(latest.values(), key=lambda pointer: pointer.published)]


def trained_policies(
    episodes: EpisodeReader, trained_on: str | None = None, protocol: str = HOLDOUT
) -> dict[str, list["TrainedPolicy"]]:
    """Each name's seeds, from the episodes' own snapshot unless another is given."""
    policies = Policies.find(episodes, trained_on)
    if policies is None:
        if trained_on:
            raise PolicyError(f"No policy was trained on {trained_on}.")
        return {}
    wanted = protocol if protocol == LEAVE_LAST_OUT else HOLDOUT
    return {
        name: policies.seeds(group, episodes)
        for group in policies.groups
        for name, trained_for in [name_and_protocol(group)]
        if trained_for == wanted
    }


def load_policy(
    episodes: EpisodeReader, name: str | None = None, seed: int = 0, trained_on: str | None = None
) -> "TrainedPolicy":
    """By default from the latest snapshot up to the episodes' that has one of that name, or any."""
    months = [month for month in episodes.store.partitions(ASSET) if month <= episodes.as_of]
    others: dict[str, None] = {}
    for policies in _nearest_first(episodes, [trained_on] if trained_on else months):
        month = policies.manifest.as_of
        others |= dict.fromkeys(policies.groups)
        if (group := name or policies.usual()) and group in policies.groups:
            seeds = policies.seeds(group, episodes)
            if not 0 <= seed < len(seeds):
                raise PolicyError(
                    f"The {group} policies of {month} have seeds 0 to {len(seeds) - 1}, not {seed}."
                )
            seeds[seed].check(episodes)
            return seeds[seed]
    month = trained_on or episodes.as_of
    raise NoPolicyError(
        f"There is no policy {f'{quoted(name)} ' if name else ''}for {month}"
        f"{f', only {names}' if (names := ', '.join(others)) else ''}. Make one with "
        f"`movielens-assets train --as-of {month}{f' --algorithm {name}' * (name in ALGORITHMS)}`."
    )


def _nearest_first(episodes: EpisodeReader, months: list[str]) -> Iterator[Policies]:
    """Snapshot by snapshot from the latest: what `find` gives, and then what its other versions have."""
    for month in reversed(months):
        if found := Policies.find(episodes, month):
            yield found
            for version in reversed(latest_versions(episodes.store, month)):
                yield Policies.open(episodes.store, ASSET, version)
