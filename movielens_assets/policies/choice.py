"""Finds the policy that a name means. Every command and asset that takes a policy chooses it here."""

import pkgutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import quoted
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import BASELINES, HOLDOUT, LEAVE_LAST_OUT, ORACLE
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies.catalog import ASSET, Policies, sets_of
from movielens_assets.policies.options import ALGORITHMS, group_of, train_command
from movielens_assets.policies.promotion import PinnedPolicy, served_policies, served_policy

if TYPE_CHECKING:
    from movielens_assets.evaluation.baselines import Baselines
    from movielens_assets.policies.trained_policy import TrainedPolicy


class NoPolicyError(PolicyError):
    """No policy of that name has been trained."""


class PolicyChooser:
    """Turns names into policies, for use with one version of a snapshot.

    A name is that of a baseline, `oracle`, a `module:function`, or a trained policy. A trained policy is
    looked for in this order: among those trained on these very episodes, then on the snapshot's other
    versions, and then on earlier snapshots, the latest first. Without a name, the promoted policy is meant.

    Args:
        episodes: The snapshot that the policies will be used with.
        trained_on: The only snapshot to take trained policies from.
        protocol: The test that the policies are for. Leave-last-out has trained policies of its own.

    Example:
        ```python
        chooser = PolicyChooser(episodes)
        (popularity,) = chooser.seeds("popularity")
        promoted = chooser.trained_seeds()[0]
        ```
    """

    def __init__(
        self, episodes: EpisodeReader, trained_on: str | None = None, protocol: str = HOLDOUT
    ) -> None:
        self._episodes = episodes
        self._trained_on = trained_on
        self._protocol = LEAVE_LAST_OUT if protocol == LEAVE_LAST_OUT else HOLDOUT

    def seeds(self, name: str) -> Sequence[Policy]:
        """Return the policy of any name. A trained policy is one policy for each of its seeds."""
        if name in BASELINES:
            return [self._baselines[name]]
        if name == ORACLE:
            from movielens_assets.simulator.rollouts import Oracle

            return [Oracle()]
        if ":" in name:
            return [_import_policy(name)]
        try:
            return self.trained_seeds(name)
        except NoPolicyError as error:
            others = f"Or give one of {', '.join(BASELINES)}, or your own as module:function."
            raise NoPolicyError(f"{error.problem} {others}", *error.hints) from None

    def trained_seeds(self, name: str | None = None) -> list["TrainedPolicy"]:
        """Return the seeds of the trained policy of this name or, without a name, of the promoted one."""
        policy = self.pin(name) if name else self._promoted()
        return policy.open(self._episodes)

    def pin(self, name: str) -> PinnedPolicy:
        """Return the versions that a trained policy's name stands for now."""
        group = group_of(name, self._protocol)
        for policies in self._sets_in_order():
            if group in policies.groups:
                return PinnedPolicy.of(policies, group)
        raise self._no_such_policy(name)

    def trained_names(self) -> list[str]:
        """List the policies of the snapshot itself, or of `trained_on`, which `evaluate` scores."""
        policies = Policies.find(self._episodes, self._trained_on)
        if policies is not None:
            return policies.names(self._protocol)
        if self._trained_on:
            raise PolicyError(f"No policy was trained on {self._trained_on}.")
        return []

    @cached_property
    def _baselines(self) -> "Baselines":
        # This import and the oracle's need SciPy, which serving and loading the asset graph must not.
        from movielens_assets.evaluation.baselines import Baselines

        return Baselines(StateSpace(self._episodes), leave_last_out=self._protocol == LEAVE_LAST_OUT)

    def _promoted(self) -> PinnedPolicy:
        """Return the policy that serves the episodes or, with `trained_on`, that was chosen on that one."""
        store = self._episodes.store
        policy = served_policy(self._episodes, self._trained_on or self._episodes.as_of)
        if policy and self._trained_on in (None, policy.as_of):
            return policy
        if self._trained_on:
            for policies in self._sets_in_order():
                if name := policies.best_name():
                    return PinnedPolicy.of(policies, name)
        elif served := served_policies(store):
            raise NoPolicyError(
                f"The promoted policy, {served[-1].title}, was trained after {self._episodes.as_of}, so it "
                "can't serve that snapshot. Name an earlier policy, or make one with "
                f"`{train_command(store, self._episodes.as_of)}`."
            )
        raise self._no_such_policy(None)

    def _sets_in_order(self) -> Iterator[Policies]:
        """Yield the sets of policies in the order in which they are searched."""
        store = self._episodes.store
        if self._trained_on:
            periods = [self._trained_on]
        else:
            periods = [period for period in store.partitions(ASSET) if period <= self._episodes.as_of]
        for period in reversed(periods):
            yield from sets_of(store, period, self._episodes.version)

    def _no_such_policy(self, name: str | None) -> NoPolicyError:
        period = self._trained_on or self._episodes.as_of
        problem = f"There is no policy {quoted(name)}" if name else "There is no policy"
        problem += f" for {period}"
        names_seen = [seen for policies in self._sets_in_order() for seen in policies.names(self._protocol)]
        if names_seen:
            problem += f", only {', '.join(dict.fromkeys(names_seen))}"
        flags = []
        if name in ALGORITHMS:
            flags.append(f"--algorithm {name}")
        if self._protocol == LEAVE_LAST_OUT:
            flags.append(f"--protocol {LEAVE_LAST_OUT}")
        command = train_command(self._episodes.store, period, *flags)
        return NoPolicyError(f"{problem}. Make one with `{command}`.")


def load_policy(
    episodes: EpisodeReader, name: str | None = None, seed: int = 0, trained_on: str | None = None
) -> "TrainedPolicy":
    """Open one seed of the trained policy that `PolicyChooser` finds, to serve these episodes."""
    seeds = PolicyChooser(episodes, trained_on).trained_seeds(name)
    if not 0 <= seed < len(seeds):
        raise PolicyError(
            f"The {seeds[0].name} policies of {seeds[0].manifest.as_of} have seeds 0 to {len(seeds) - 1}, "
            f"not {seed}."
        )
    seeds[seed].check(episodes)
    return seeds[seed]


def _import_policy(name: str) -> Policy:
    try:
        policy: Policy = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise PolicyError(f"Can't import the policy {name}: {error}.") from error
    return policy
