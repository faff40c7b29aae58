"""Trains a named group of seeds into the store.

Each seed is a version of its own, whatever its name. So an interrupted `train` resumes, and asking for more
seeds reuses the earlier ones.
"""

import csv
import io
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.common.extras import require_extra
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, require_movie_actions
from movielens_assets.evaluation.wording import metric_title
from movielens_assets.policies.catalog import (
    ASSET,
    Policies,
    PoliciesManifest,
    damage_in,
    mean_score,
    publications,
)
from movielens_assets.policies.options import TrainingOptions, name_and_protocol, train_command
from movielens_assets.policies.promotion import pin_served_policies
from movielens_assets.policies.training_record import TrainingRecord
from movielens_assets.store import Manifest, version_of

if TYPE_CHECKING:
    from movielens_assets.policies.fitting import LogRow


@dataclass(frozen=True)
class TrainingResult(Policies):
    """Holds a snapshot's policies after a training.

    Attributes:
        notes: What the user should know about the policies that were there before.
    """

    notes: tuple[str, ...] = ()


def train_policies(
    episodes: EpisodeReader, holdout: EpisodeReader, options: TrainingOptions
) -> TrainingResult:
    """Train and store a policy's seeds. Nothing is live until the result is published.

    Args:
        episodes: The snapshot to learn from.
        holdout: The snapshot's holdout, which is only monitored.
        options: How to train, how many seeds, and under which name.

    Returns:
        The new policy, with those of other names that were trained on the same episodes.
    """
    options = options.for_log(episodes.log_kind)
    options.check()
    require_movie_actions(episodes)
    if holdout.snapshot.version != episodes.version:
        raise PolicyError("holdout_episodes is older than the episodes. Materialize it again.")
    pin_served_policies(episodes.store)
    trainer = _SeedTrainer(episodes, holdout, options.of_one_seed())
    seeds = [trainer.find_or_train(seed) for seed in range(options.seeds)]

    store = episodes.store
    earlier, notes = _find_earlier_set(episodes)
    groups = {}
    for group, versions in (earlier.groups if earlier else {}).items():
        if all(store.has(ASSET, version) for version in versions):
            groups[group] = versions
        elif group != options.group:
            notes.append(f"The policy {group} was damaged, and is no longer listed. Train it again.")

    manifest = _commit_set(episodes, groups | {options.group: seeds})
    if earlier and options.group in groups:
        notes += _describe_replacement(options.group, earlier, Policies(store, manifest))
    return TrainingResult(store, manifest, tuple(notes), trained=options.group)


@dataclass(frozen=True)
class _SeedTrainer:
    """Trains and stores the seeds of one set of options."""

    episodes: EpisodeReader
    holdout: EpisodeReader
    options: TrainingOptions

    def find_or_train(self, seed: int) -> str:
        """Return a seed's version, after training it unless the store has a sound copy."""
        inputs = (self.episodes.version, self.holdout.version, self.options.model_dump(), seed)
        version = version_of(ASSET, *inputs)
        if not self.episodes.store.has(ASSET, version):
            self._train(seed, version)
        return version

    @cached_property
    def _record(self) -> TrainingRecord:
        return TrainingRecord.of(self.episodes)

    def _train(self, seed: int, version: str) -> None:
        require_extra("rllib")
        from movielens_assets.policies.fitting import fit
        from movielens_assets.policies.trained_policy import RECORD_FILE, WEIGHTS_FILE, PolicyManifest

        episodes = self.episodes
        fitted = fit(episodes, self.holdout, self.options, seed)
        contents = {
            WEIGHTS_FILE: fitted.network.to_npz(),
            RECORD_FILE: self._record.to_json(),
            "log.csv": _as_csv(fitted.log),
        }
        files = [episodes.store.put_file(ASSET, version, name, data) for name, data in contents.items()]
        test = LEAVE_LAST_OUT if self.options.protocol == LEAVE_LAST_OUT else self.holdout.version
        manifest = PolicyManifest(
            version=version,
            files=tuple(files),
            uses={"episodes": episodes.version, **episodes.encoders.versions},
            as_of=episodes.as_of,
            seed=seed,
            options=self.options,
            layout=fitted.reader.layout,
            final=fitted.log[-1],
            reads_time=fitted.reader.reads_time,
            longest_history=fitted.reader.longest_history,
            stops_at_episodes=fitted.reader.stops_at_episodes,
            repeats=episodes.allows_repeats,
            score=fitted.score,
            metric=fitted.metric,
            test=None if fitted.score is None else test,
            until=self.holdout.until,
        )
        episodes.store.commit(manifest)


def _as_csv(log: list["LogRow"]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(log[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(log)
    return text.getvalue().encode()


def _find_earlier_set(episodes: EpisodeReader) -> tuple[Policies | None, list[str]]:
    """Return the last readable set that was trained on these episodes, and notes on any other."""
    store = episodes.store
    period = episodes.as_of
    pointers = publications(store, period)
    is_damaged = any(key.startswith("history/") for key in damage_in(store, period))
    found = None
    for pointer in reversed(pointers):
        if pointer.episodes == episodes.version:
            try:
                found = Policies.open(store, ASSET, pointer.version)
                break
            except DamagedFileError:
                is_damaged = True

    notes = []
    if is_damaged:
        notes.append(
            f"A record of the policies of {period} was damaged, so check with `list` that none is missing. "
            "Training one again with its options brings it back at once."
        )
    if found is None and pointers and pointers[-1].episodes != episodes.version:
        notes.append(
            f"The earlier policies of {period} learned from other episodes: version {pointers[-1].episodes}. "
            "From now on, `evaluate` takes one of them only by its name."
        )
    return found, notes


def _describe_replacement(group: str, before: Policies, after: Policies) -> list[str]:
    """Say what training under a name that was taken has displaced, and how to get that back."""
    old = before.records(group)
    new = after.records(group)
    name, _ = name_and_protocol(group)
    flags = old[0].flags if len(old) == 1 else f"{old[0].flags} --seeds {len(old)}"
    notes = []
    if len(new) < len(old):
        dropped = len(old) - len(new)
        noun = "seed" if dropped == 1 else "seeds"
        notes.append(f"This dropped {dropped} {noun} of {name}, which had {len(old)} and now has {len(new)}.")

    if old[0].version != new[0].version:
        was = mean_score(old)
        now = mean_score(new)
        title = metric_title(new[0].metric)
        if was is None or now is None or old[0].test != new[0].test:
            replaced = "another, which can't be compared with it"
        elif was > now:
            replaced = f"a BETTER one: {title} was {was:.3f}, and is {now:.3f}"
        else:
            replaced = f"one whose {title} was {was:.3f}, and is {now:.3f}"
        command = train_command(after.store, old[0].as_of, f"--name {name}-earlier", flags)
        notes.append(f"This {name} replaces {replaced}. To have both, run: {command}")
    elif notes:
        command = train_command(after.store, old[0].as_of, f"--name {name}", flags)
        notes.append(f"They are still stored. To bring them back, run: {command}")
    return notes


def _commit_set(episodes: EpisodeReader, groups: dict[str, list[str]]) -> PoliciesManifest:
    """Store the set of these groups, with a copy of each seed's log."""
    store = episodes.store
    groups = dict(sorted(groups.items()))
    version = version_of(ASSET, episodes.as_of, groups)
    if stored := store.find(ASSET, version, PoliciesManifest):
        return stored
    logs = []
    for group, seed_versions in groups.items():
        for seed, seed_version in enumerate(seed_versions):
            log = store.read_file(store.manifest(ASSET, seed_version, Manifest).file("log.csv"))
            logs.append(store.put_file(ASSET, version, f"{group}/seed-{seed}/log.csv", log))
    manifest = PoliciesManifest(
        version=version,
        files=tuple(logs),
        uses={"episodes": episodes.version},
        as_of=episodes.as_of,
        synthetic=episodes.synthetic,
        groups=groups,
    )
    return store.commit(manifest)
