"""Records which policy a store serves: the asset `promoted_policy`.

Each decision of the gate, and each `promote`, is a version of the asset. It pins the versions of the served
policy's seeds, so that training again under the same name changes nothing. It names no user.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

from movielens_assets.common.errors import DamagedFileError, PolicyError, StoreError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.policies import catalog
from movielens_assets.policies.catalog import Policies, open_seeds
from movielens_assets.store import BuildLog, Committed, Manifest, Pointer, Record, Store, version_of
from movielens_assets.store.records import damaged
from movielens_assets.store.store import current_key, version_key

if TYPE_CHECKING:
    from movielens_assets.policies.trained_policy import TrainedPolicy

ASSET = "promoted_policy"

# "promoted" and "unchanged" leave the candidate served. "worse" is a verdict on it, and "untested" is none.
Outcome = Literal["promoted", "unchanged", "worse", "untested"]


class PinnedPolicy(Record):
    """Names one trained policy for good.

    Attributes:
        name: The name that it had when it was pinned.
        as_of: The snapshot that it was trained on.
        seeds: The versions of its seeds.
    """

    name: str
    as_of: str
    seeds: tuple[str, ...]

    @classmethod
    def of(cls, policies: Policies, group: str) -> Self:
        """Pin one policy of a set."""
        return cls(name=group, as_of=policies.manifest.as_of, seeds=tuple(policies.groups[group]))

    @property
    def title(self) -> str:
        """Name the policy in words. Its first seed's version and its seeds tell apart two of one name."""
        seeds = f", {len(self.seeds)} seeds" if len(self.seeds) > 1 else ""
        return f"{self.name} of {self.as_of} (version {self.seeds[0][:8]}{seeds})"

    def is_stored(self, store: Store) -> bool:
        """Tell whether the store still has the policy, which `prune` may have removed."""
        return store.files.read(version_key(catalog.ASSET, self.seeds[0])) is not None

    def open(self, episodes: EpisodeReader) -> list["TrainedPolicy"]:
        """Open each seed, for use with these episodes."""
        return open_seeds(self.name, self.as_of, self.seeds, episodes)


class MetricComparison(Record):
    """Compares a candidate with its rival by one metric.

    Attributes:
        interval: The paired 95% interval of the candidate's score less the rival's. It is None if the users
            are too few.
    """

    metric: str
    candidate: float
    rival: float
    interval: tuple[float, float] | None

    @property
    def difference(self) -> float:
        """Return the candidate's score less the rival's."""
        return self.candidate - self.rival


class Comparison(Record):
    """Holds the scores of a candidate and its rival on the same steps.

    Attributes:
        rival: The promoted policy or the baseline, in words.
        span: Which steps were scored, in words.
        metrics: The metric that decides, and then any that must not be clearly lower.
    """

    rival: str
    span: str
    steps: int
    users: int
    metrics: tuple[MetricComparison, ...]


class Decision(Record):
    """Says what became of a candidate for promotion, and why."""

    outcome: Outcome
    reason: str
    candidate: PinnedPolicy | None = None
    comparison: Comparison | None = None


class PromotionManifest(Manifest):
    """Describes one version of `promoted_policy`, which has no files.

    Attributes:
        served: The promoted policy comes last. Before it are those that earlier snapshots are served by,
            in the order of their snapshots.
        decision: What was decided last.
        follows: The version that was current when it was decided.
        retrained_on: What the schedule `retrain` needn't try again. It is a version of the episodes or, if
            the gate couldn't tell, of their holdout.
    """

    asset: str = ASSET
    served: tuple[PinnedPolicy, ...]
    decision: Decision
    follows: str | None
    retrained_on: str | None = None


class Promotion(Committed[PromotionManifest]):
    """Holds one decision on what a store serves. It takes effect when it is published."""

    kind = PromotionManifest

    @property
    def promoted(self) -> PinnedPolicy | None:
        """Return the promoted policy, if there is one."""
        return self.manifest.served[-1] if self.manifest.served else None

    @property
    def summary(self) -> str:
        """Say what was decided, why, and what is served as a result."""
        decision = self.manifest.decision
        if decision.candidate is None or decision.outcome == "unchanged":
            return decision.reason
        if decision.outcome == "promoted":
            return f"Promoted {decision.candidate.title}. {decision.reason}"
        summary = f"Did not promote {decision.candidate.title}. {decision.reason}"
        if self.promoted:
            summary += f" The promoted policy is still {self.promoted.title}."
        return summary

    @classmethod
    def current(cls, store: Store) -> Self | None:
        """Open the version that is in effect, or return None if nothing was ever decided."""
        pointer = store.current(ASSET)
        if pointer is None and store.partitions(ASSET):
            raise damaged(store.url, current_key(ASSET, None), "is missing")
        return cls.open(store, ASSET, pointer.version) if pointer else None

    @classmethod
    def commit(
        cls,
        store: Store,
        served: Sequence[PinnedPolicy],
        decision: Decision,
        previous: "Promotion | None",
        retrained_on: str | None = None,
    ) -> Self:
        """Store a decision that follows `previous`, without publishing it."""
        if retrained_on is None and previous:
            retrained_on = previous.manifest.retrained_on
        manifest = PromotionManifest(
            version="",
            served=tuple(served),
            decision=decision,
            follows=previous.version if previous else None,
            retrained_on=retrained_on,
        )
        version = version_of(ASSET, manifest.model_dump(mode="json"))
        return cls(store, store.commit(manifest.model_copy(update={"version": version})))

    def save(self, store: Store, asset: str) -> None:
        """Publish the decision, which is stored already."""
        self.publish()

    def publish(self) -> None:
        """Put the decision into effect, unless another was made since. If this raises an error, it isn't."""
        with suppress(DamagedFileError):  # then nothing readable is overwritten
            current = self.current(self.store)
            if current and current.version not in (self.manifest.follows, self.version):
                raise PolicyError(
                    "Another run decided on the promoted policy while this one worked, so this one's "
                    "decision was dropped. Run it again."
                )
        pointer = Pointer(asset=ASSET, version=self.version)
        self.store.publish(pointer)
        # The listing only lets readers tell a lost pointer from a store that never had one.
        with suppress(StoreError, OSError):
            self.store.publish(pointer, keep_history=True)


def served_policies(store: Store) -> tuple[PinnedPolicy, ...]:
    """Return `PromotionManifest.served` as it stands, also for a store that has never promoted a policy."""
    current = Promotion.current(store)
    if current and current.promoted:
        return current.manifest.served
    served: list[PinnedPolicy] = []
    try:
        for policy in _best_policies(store):
            served.insert(0, policy)
    except DamagedFileError:
        if not served:  # damage to an earlier snapshot's records doesn't concern the latest policy
            raise
    return tuple(served)


def served_policy(episodes: EpisodeReader, period: str) -> PinnedPolicy | None:
    """Return the policy that serves a snapshot, which is never one that was trained after `period`."""
    store = episodes.store
    current = Promotion.current(store)
    if not (current and current.promoted):
        return next(_best_policies(store, period, episodes), None)
    for policy in reversed(current.manifest.served):
        # `prune` spares only the promoted policy. If that one is gone, opening it names the damage.
        if policy.as_of <= period and (policy == current.promoted or policy.is_stored(store)):
            return policy
    return None


def after_promoting(store: Store, served: Sequence[PinnedPolicy], policy: PinnedPolicy) -> list[PinnedPolicy]:
    """Return what is served once a policy is promoted. Earlier snapshots keep the policies that they had."""
    earlier = [each for each in served if each.as_of < policy.as_of and each.is_stored(store)]
    return [*earlier, policy]


def pin_served_policies(store: Store) -> None:
    """Record what a store without a promotion serves, so that a further policy doesn't change it."""
    current = Promotion.current(store)
    if current and current.promoted:
        return
    try:
        served = served_policies(store)
    except DamagedFileError:  # the store serves nothing now, and training is what mends that
        return
    if served:
        reason = "The store served it before any policy was promoted."
        decision = Decision(outcome="promoted", reason=reason, candidate=served[-1])
        Promotion.commit(store, served, decision, current).publish()


def _best_policies(
    store: Store, last_period: str | None = None, episodes: EpisodeReader | None = None
) -> Iterator[PinnedPolicy]:
    """Yield each snapshot's best policy, the latest first. The releases before promotion served those.

    A snapshot's policies are those of the given episodes, or else of its current ones, if they have any.
    """
    versions = {period: entry.episodes for period, entry in BuildLog(store).current.items()}
    if episodes is not None:
        versions[episodes.as_of] = episodes.version
    for period in reversed(store.partitions(catalog.ASSET)):
        if last_period and period > last_period:
            continue
        for policies in catalog.sets_of(store, period, versions.get(period)):
            if name := policies.best_name():
                yield PinnedPolicy.of(policies, name)
                break
