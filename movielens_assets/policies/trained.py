"""Training a named group of seeds into the store.

Each seed is a version of its own, whatever its name, so an interrupted `train` resumes and more seeds reuse
the earlier ones.
"""

import csv
import io
from dataclasses import asdict, dataclass

from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.common.extras import require_extra
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, require_movie_actions
from movielens_assets.policies.catalog import (
    ASSET,
    Policies,
    PoliciesManifest,
    damage_in,
    mean_score,
    publications,
)
from movielens_assets.policies.options import TrainingOptions, name_and_protocol
from movielens_assets.store import Manifest, version_of


@dataclass(frozen=True)
class Training(Policies):
    """A snapshot's policies after a run, and what the user should know of those that were there before."""

    notes: tuple[str, ...] = ()


def train_policies(
    episodes: EpisodeReader,
    holdout: EpisodeReader,
    options: TrainingOptions,
    seeds: int,
    name: str | None = None,
) -> Training:
    """Train seeds 0 to `seeds - 1`. Other names stay if they were trained on the same episodes."""
    require_movie_actions(episodes)
    store, group = episodes.store, options.group(name)
    if seeds < 1:
        raise PolicyError(f"seeds must be at least 1, not {seeds}.")
    if holdout.snapshot.version != episodes.version:
        raise PolicyError("holdout_episodes is older than the episodes. Materialize it again.")
    trained = [_train_seed(episodes, holdout, options, seed) for seed in range(seeds)]

    earlier, notes = _earlier(episodes)
    kept = earlier.groups if earlier else {}
    for other, versions in list(kept.items()):
        if not all(store.has(ASSET, version) for version in versions):
            del kept[other]
            if other != group:
                notes.append(f"The policy {other} was damaged, and is no longer listed. Train it again.")
    groups = dict(sorted((kept | {group: trained}).items()))
    manifest = _commit(episodes, groups)
    if earlier and kept.get(group, trained)[0] != trained[0]:
        notes.append(_replacement(group, earlier, Policies(store, manifest)))
    return Training(store, manifest, tuple(notes))


def _earlier(episodes: EpisodeReader) -> tuple[Policies | None, list[str]]:
    """What was last trained on these episodes and can still be read, and notes on whatever else there was."""
    store, month = episodes.store, episodes.as_of
    listed, found = publications(store, month), None
    is_damaged = any(key.startswith("history/") for key in damage_in(store, month))
    for pointer in reversed([each for each in listed if each.episodes == episodes.version]):
        try:
            found = Policies.open(store, ASSET, pointer.version)
            break
        except DamagedFileError:
            is_damaged = True
    notes = []
    if is_damaged:
        notes.append(
            f"A record of the policies of {month} was damaged, so check with `list` that none is missing. "
            "Training one again with its options brings it back at once."
        )
    if listed and listed[-1].episodes != episodes.version and found is None:
        notes.append(
            f"The earlier policies of {month} learned from other episodes. Now `evaluate` leaves them out "
            f"but for --version {listed[-1].episodes}, and `recommend` takes one only by its name."
        )
    return found, notes


def _replacement(group: str, before: Policies, after: Policies) -> str:
    old, new = before.records(group), after.records(group)
    was, now = mean_score(old), mean_score(new)
    if was is None or now is None or old[0].test != new[0].test:
        verdict = "another, which can't be compared with it"
    else:
        verdict = f"a BETTER one: HR@10 was {was:.3f}" if was > now else f"one that scored HR@10 {was:.3f}"
        verdict += f", and is {now:.3f}"
    flags = old[0].flags + f" --seeds {len(old)}" * (len(old) > 1)
    name = name_and_protocol(group)[0]
    return (
        f"This {name} replaces {verdict}. To have both, train the earlier as: --name {name}-earlier {flags}"
    )


def _commit(episodes: EpisodeReader, groups: dict[str, list[str]]) -> PoliciesManifest:
    store, version = episodes.store, version_of(ASSET, episodes.as_of, groups)
    if manifest := store.find(ASSET, version, PoliciesManifest):
        return manifest
    logs = []
    for group, versions in groups.items():
        for seed, run in enumerate(versions):
            log = store.read_file(store.manifest(ASSET, run, Manifest).file("log.csv"))
            logs.append(store.put_file(ASSET, version, f"{group}/seed-{seed}/log.csv", log))
    return store.commit(
        PoliciesManifest(
            version=version,
            files=tuple(logs),
            uses={"episodes": episodes.version},
            as_of=episodes.as_of,
            synthetic=episodes.synthetic,
            groups=groups,
        )
    )


def _train_seed(episodes: EpisodeReader, holdout: EpisodeReader, options: TrainingOptions, seed: int) -> str:
    store = episodes.store
    version = version_of(ASSET, episodes.version, holdout.version, asdict(options), seed)
    if store.has(ASSET, version):
        return version
    require_extra("rllib")
    from movielens_assets.policies.fitting import fit
    from movielens_assets.policies.saved import PolicyManifest

    fitted, text = fit(episodes, holdout, options, seed), io.StringIO()
    writer = csv.DictWriter(text, list(fitted.log[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(fitted.log)
    files = (
        store.put_file(ASSET, version, "weights.npz", fitted.network.to_npz()),
        store.put_file(ASSET, version, "log.csv", text.getvalue().encode()),
    )
    test = LEAVE_LAST_OUT if options.protocol == LEAVE_LAST_OUT else holdout.version
    store.commit(
        PolicyManifest(
            version=version,
            files=files,
            uses={"episodes": episodes.version, **episodes.encoders.versions},
            as_of=episodes.as_of,
            seed=seed,
            options=options,
            layout=fitted.reader.layout,
            final=fitted.log[-1],
            reads_time=fitted.reader.reads_time,
            stops_at_episodes=fitted.reader.stops_at_episodes,
            repeats=fitted.repeats,
            score=fitted.score,
            test=None if fitted.score is None else test,
            until=holdout.until,
        )
    )
    return version
