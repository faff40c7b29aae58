"""Works out what the schedule `retrain` should train next."""

from dataclasses import dataclass

from movielens_assets.common.errors import PolicyError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.promotion import Promotion, served_policies
from movielens_assets.store import BuildLog, Store

# A candidate has a name of its own, so that one which fails the gate replaces no policy that is asked for
# by name.
RETRAINED_NAME = "retrained"


class NothingToRetrainError(PolicyError):
    """Training now would give nothing that the gate hasn't seen."""


@dataclass(frozen=True)
class Retraining:
    """Says on which snapshot to train, and with which options."""

    period: str
    options: TrainingOptions


def plan_retraining(store: Store) -> Retraining:
    """Plan to train the promoted policy's options on the latest snapshot that has a holdout."""
    served = served_policies(store)
    if not served:
        raise NothingToRetrainError("No policy is promoted yet. Train the first one yourself.")
    promoted = served[-1]
    holdout = _latest_holdout(store)
    snapshot = holdout.snapshot
    first_seed = promoted.open(snapshot)[0]
    if promoted.as_of > snapshot.as_of or first_seed.trained_on == snapshot.version:
        raise NothingToRetrainError(
            f"The promoted policy, {promoted.title}, has learned all of {snapshot.as_of}, which is the "
            "latest snapshot that has a holdout."
        )
    promotion = Promotion.current(store)
    if promotion and promotion.manifest.retrained_on in (snapshot.version, holdout.version):
        raise NothingToRetrainError(f"The gate has already judged a policy retrained on {snapshot.as_of}.")
    options = first_seed.manifest.options
    return Retraining(
        snapshot.as_of, options.model_copy(update={"name": RETRAINED_NAME, "seeds": len(promoted.seeds)})
    )


def _latest_holdout(store: Store) -> EpisodeReader:
    for period in reversed(BuildLog(store).periods):
        holdout = EpisodeReader(store, find_episodes(store, period)).holdout()
        if holdout.steps:
            return holdout
    raise NothingToRetrainError("No snapshot has a holdout yet, so a new policy couldn't be tested.")
