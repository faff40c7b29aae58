"""A snapshot's policies: for each algorithm, the seeds that were trained last.

Each seed is a version of its own, so an interrupted `train` resumes and more seeds reuse the earlier ones.
"""

import csv
import io
import time
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Self

from movielens_assets.episodes.holdout import Holdout
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import DamagedFileError, PolicyError
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.extras import require_extra
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.store import Committed, Manifest, Pointer, Store, version_of

if TYPE_CHECKING:
    from movielens_assets.policies.saved import Policy

ASSET = "policies"


class PoliciesManifest(Manifest):
    """Its files are the seeds' logs, in a folder for each group, as `signals` reads them."""

    asset: str = ASSET
    as_of: str
    synthetic: bool
    groups: dict[str, list[str]]


class PoliciesPointer(Pointer):
    asset: str = ASSET
    episodes: str
    time: float  # so that training the same again is a new publication


class Policies(Committed[PoliciesManifest]):
    """The networks trained on one version of a snapshot: a group of seeds for each algorithm."""

    kind = PoliciesManifest

    @property
    def groups(self) -> dict[str, list[str]]:
        """The version of each seed, by group."""
        return dict(self.manifest.groups)

    def seeds(self, group: str) -> list["Policy"]:
        from movielens_assets.policies.saved import Policy

        return [Policy.open(self.store, version) for version in self.groups.get(group, [])]

    def save(self, store: Store, asset: str) -> None:
        """The files are stored already. Listing them keeps them found once other episodes are trained on."""
        episodes, month = self.manifest.uses["episodes"], self.manifest.as_of
        pointer = PoliciesPointer(partition=month, version=self.version, episodes=episodes, time=time.time())
        store.publish(pointer, keep_history=True)

    @classmethod
    def find(cls, episodes: StoredEpisodes, month: str | None = None) -> Self | None:
        """Those trained last on these very episodes, or else on any version of the month."""
        store, month = episodes.store, month or episodes.as_of
        listed = [pointer for pointer in store.history(ASSET, PoliciesPointer) if pointer.partition == month]
        own = [pointer for pointer in listed if pointer.episodes == episodes.version]
        return cls.open(store, ASSET, (own or listed)[-1].version) if listed else None


def train_policies(
    episodes: StoredEpisodes, holdout: Holdout, options: TrainingOptions, seeds: int
) -> Policies:
    """Train seeds 0 to `seeds - 1`. Other groups stay if they were trained on the same episodes."""
    require_movie_actions(episodes)
    if seeds < 1:
        raise PolicyError(f"seeds must be at least 1, not {seeds}.")
    if holdout.snapshot.version != episodes.version:
        raise PolicyError("holdout_episodes is older than the episodes. Materialize it again.")
    store = episodes.store
    trained = [_train_seed(episodes, holdout, options, seed) for seed in range(seeds)]
    groups = dict(sorted((_groups_to_keep(episodes) | {options.group: trained}).items()))
    version = version_of(ASSET, episodes.as_of, groups)
    if manifest := store.find(ASSET, version, PoliciesManifest):
        return Policies(store, manifest)
    logs = []
    for group, versions in groups.items():
        for seed, run in enumerate(versions):
            log = store.read_file(store.manifest(ASSET, run, Manifest).file("log.csv"))
            logs.append(store.put_file(ASSET, version, f"{group}/seed-{seed}/log.csv", log))
    manifest = PoliciesManifest(
        version=version,
        files=tuple(logs),
        uses={"episodes": episodes.version},
        as_of=episodes.as_of,
        synthetic=episodes.synthetic,
        groups=groups,
    )
    return Policies(store, store.commit(manifest))


def _groups_to_keep(episodes: StoredEpisodes) -> dict[str, list[str]]:
    store = episodes.store
    with suppress(DamagedFileError):  # training again is how damage is mended
        earlier = Policies.find(episodes)
        if earlier and earlier.manifest.uses["episodes"] == episodes.version:
            return {
                group: versions
                for group, versions in earlier.groups.items()
                if all(store.has(ASSET, version) for version in versions)
            }
    return {}


def _train_seed(episodes: StoredEpisodes, holdout: Holdout, options: TrainingOptions, seed: int) -> str:
    store = episodes.store
    version = version_of(ASSET, episodes.version, holdout.version, asdict(options), seed)
    if store.has(ASSET, version):
        return version
    require_extra("rllib")
    from movielens_assets.observations.layout import Layout
    from movielens_assets.policies.fitting import fit
    from movielens_assets.policies.saved import PolicyManifest

    network, log = fit(episodes, holdout, options, seed)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(log[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(log)
    files = (
        store.put_file(ASSET, version, "weights.npz", network.to_npz()),
        store.put_file(ASSET, version, "log.csv", text.getvalue().encode()),
    )
    uses = {"episodes": episodes.version, **episodes.encoders.versions}
    store.commit(
        PolicyManifest(
            version=version,
            files=files,
            uses=uses,
            as_of=episodes.as_of,
            seed=seed,
            options=options,
            layout=Layout.of(episodes),
            final=log[-1],
        )
    )
    return version
