"""Makes the next version of `promoted_policy`, through the gate or by a person's choice."""

import shlex
from contextlib import suppress

from pydantic import Field

from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.config.options import Options
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.options import LEAVE_LAST_OUT
from movielens_assets.policies import catalog
from movielens_assets.policies.catalog import Policies, PoliciesPointer
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.policies.promotion import (
    Decision,
    PinnedPolicy,
    Promotion,
    after_promoting,
    served_policies,
)
from movielens_assets.store import BuildLog, Manifest, Store


class PromotionOptions(Options):
    """Holds the config of the asset `promoted_policy`."""

    policy: str | None = Field(
        default=None, description="The candidate's name. By default, the policy that was trained last."
    )
    trained_on: str | None = Field(
        default=None, description="The named policy's snapshot. By default, the latest that has the policy."
    )
    override: bool = Field(default=False, description="Promote the candidate without asking the gate.")
    retraining: bool = Field(
        default=False,
        description="Judge as the schedule `retrain` does, which compares even a refit with the promoted "
        "policy.",
    )


def last_trained(store: Store) -> PinnedPolicy | None:
    """Return the policy that was trained last, on any snapshot."""
    pointers = [pointer for pointer in store.history(catalog.ASSET, PoliciesPointer) if pointer.trained]
    for pointer in sorted(pointers, key=lambda pointer: -pointer.time):
        policies = Policies.open(store, catalog.ASSET, pointer.version)
        if pointer.trained in policies.groups:
            return PinnedPolicy.of(policies, str(pointer.trained))
    return None


def promote_command(store: Store, policy: PinnedPolicy) -> str:
    """Write the complete command that promotes a policy, for a message."""
    words = ["movielens-assets", "promote", policy.name, "--trained-on", policy.as_of, "--store", store.url]
    return shlex.join(words)


def override_gate(store: Store, candidate: PinnedPolicy) -> Promotion:
    """Store the promotion of a policy that a person chose. It also replaces a damaged record."""
    for seed in candidate.seeds:
        store.verify(store.manifest(catalog.ASSET, seed, Manifest))
    previous = None
    served: tuple[PinnedPolicy, ...] = ()
    with suppress(DamagedFileError):
        previous = Promotion.current(store)
        served = served_policies(store)
    reason = "It was chosen by hand, without the gate."
    if served and served[-1].seeds != candidate.seeds:
        reason += f" It replaces {served[-1].title}."
    decision = Decision(outcome="promoted", reason=reason, candidate=candidate)
    return Promotion.commit(store, after_promoting(store, served, candidate), decision, previous)


def apply_gate(store: Store, candidate: PinnedPolicy | None, *, retraining: bool = False) -> Promotion:
    """Store the gate's decision on a candidate. Nothing that is served changes until that is published.

    Args:
        store: The store that holds the candidate.
        candidate: The policy to judge, or None if the store has none.
        retraining: Whether the schedule `retrain` trained it.
    """
    previous = Promotion.current(store)
    served = served_policies(store)
    if candidate is None:
        decision = Decision(outcome="unchanged", reason="There is no newly trained policy to decide on.")
        return Promotion.commit(store, served, decision, previous)

    snapshot = _snapshot_of(store, candidate)
    is_for_papers = name_and_protocol(candidate.name)[1] == LEAVE_LAST_OUT
    is_served = bool(served) and served[-1].seeds == candidate.seeds
    # In a store that has no promotion yet, a candidate that was published a moment ago is served already.
    is_first = not served or (is_served and not (previous and previous.promoted))
    if is_for_papers:
        reason = "A policy for leave-last-out is only for comparing with papers, and is never promoted."
        decision = Decision(outcome="unchanged", reason=reason, candidate=candidate)
    elif is_first:
        decision = Decision(outcome="promoted", reason="It is the store's first policy.", candidate=candidate)
    elif is_served:
        reason = f"The policy {candidate.title} is the promoted one already."
        decision = Decision(outcome="unchanged", reason=reason, candidate=candidate)
    else:
        # This import needs SciPy and Gymnasium, which loading the asset graph must not.
        from movielens_assets.policies.gate import Gate

        decision = Gate(candidate, served[-1], snapshot, accepts_refits=not retraining).decide()

    if decision.outcome == "promoted":
        served = tuple(after_promoting(store, served, candidate))
    elif not is_for_papers and all(candidate.as_of < each.as_of for each in served):
        # No promoted policy may serve so early a snapshot, so for that one the candidate is the first.
        served = (candidate, *served)

    retrained_on = None
    if retraining:
        # More held-out steps may settle what the gate couldn't tell.
        retrained_on = snapshot.holdout().version if decision.outcome == "untested" else snapshot.version
    return Promotion.commit(store, served, decision, previous, retrained_on)


def _snapshot_of(store: Store, policy: PinnedPolicy) -> EpisodeReader:
    """Open the current episodes of a policy's snapshot or, if `prune` removed that, of the next one."""
    periods = [period for period in BuildLog(store).periods if period >= policy.as_of]
    if not periods:
        raise PolicyError(f"The store has no snapshot from {policy.as_of} on, to test {policy.title} with.")
    return EpisodeReader(store, find_episodes(store, periods[0]))
