"""Holds `evaluate`, which finds policies by their names and scores them under a protocol."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

from movielens_assets.common.errors import OptionError, PolicyError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.off_policy import estimate_off_policy, require_propensities
from movielens_assets.evaluation.options import (
    HOLDOUT,
    LEAVE_LAST_OUT,
    OFF_POLICY,
    SIMULATOR,
    USUAL_BASELINES,
    EvaluationOptions,
    require_movie_actions,
)
from movielens_assets.evaluation.protocols import NamedPolicies, rank_next_movies
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies.choice import PolicyChooser
from movielens_assets.simulator.rollouts import simulate_returns

# Each protocol takes the state space of the episodes that it tests on.
_PROTOCOLS: dict[str, Callable[[StateSpace, NamedPolicies, EvaluationOptions], Evaluation]] = {
    HOLDOUT: rank_next_movies,
    LEAVE_LAST_OUT: rank_next_movies,
    SIMULATOR: simulate_returns,
    OFF_POLICY: estimate_off_policy,
}

PolicyChoice = Policy | Sequence[Policy] | str
PolicyChoices = Mapping[str, PolicyChoice] | Iterable[str]


@runtime_checkable
class TrainedHere(Protocol):
    """Such a policy is held by the store, and so knows what it has seen."""

    @property
    def trained_on(self) -> str:
        """Return the version of the episodes that it learned from."""

    def check_test(self, episodes: EpisodeReader, protocol: str) -> None:
        """Refuse a test whose steps it has seen."""


def evaluate(
    episodes: EpisodeReader,
    policies: PolicyChoices | None = None,
    k: int | Iterable[int] | None = None,
    until: str | None = None,
    protocol: str = HOLDOUT,
    **options: Any,
) -> Evaluation:
    """Score policies, by default on the ratings that came after a snapshot.

    Args:
        episodes: A snapshot, or its holdout.
        policies: A dict from names to policies, or a list of names. A policy is a callable from a batch of
            states to scores, a list of those with one for each seed, or the name of a baseline, of a trained
            policy or of a `module:function`. The default is popularity, markov, every trained policy and,
            on a log of offers, mean_reward.
        k: The lengths of the lists that are scored. The default is 10.
        until: The holdout's last period. The default is the log's last.
        protocol: holdout, leave-last-out, simulator or off-policy.
        **options: Further fields of `EvaluationOptions`, such as `trained_on`, `negatives` or `visits`.

    Returns:
        The scores, with 95% intervals over users.

    Example:
        ```python
        result = evaluate(episodes, {"mine": my_policy, "markov": "markov"}, k=(5, 10))
        print(result.against("markov"))
        ```
    """
    checked = EvaluationOptions.checked(k=k, protocol=protocol, **options)
    snapshot = episodes.snapshot
    require_movie_actions(snapshot)
    tested = _episodes_to_test(episodes, checked.protocol, until)
    if checked.baselines_only:
        if policies is not None:
            raise OptionError("Either name policies or ask for the baselines only.")
        policies = USUAL_BASELINES[snapshot.log_kind]
    named = resolve_policies(snapshot, policies, checked.protocol, checked.trained_on)
    result = _PROTOCOLS[checked.protocol](StateSpace(tested), named, checked)
    return _with_training_facts(result, named, snapshot)


def evaluate_with(episodes: EpisodeReader, options: EvaluationOptions) -> Evaluation:
    """Call `evaluate` with the options of the command or of the asset, which name their policies."""
    return evaluate(episodes, options.policies or None, **options.model_dump(exclude={"policies"}))


def _episodes_to_test(episodes: EpisodeReader, protocol: str, until: str | None) -> EpisodeReader:
    """Return the snapshot or its holdout, as the protocol needs. A given holdout is used as it is."""
    until = until or episodes.until
    if protocol in (LEAVE_LAST_OUT, SIMULATOR):
        if until:
            raise PolicyError(
                f"{protocol} tests within the snapshot, so it has no holdout for `until` to end."
            )
        return episodes.snapshot

    if protocol == OFF_POLICY:
        require_propensities(episodes)
    is_the_holdout = episodes.is_holdout and episodes.until == until
    holdout = episodes if is_the_holdout else episodes.snapshot.holdout(until)
    if holdout.steps == 0:
        raise PolicyError(holdout.advice)
    return holdout


def _with_training_facts(result: Evaluation, policies: NamedPolicies, snapshot: EpisodeReader) -> Evaluation:
    """Add each policy's number of seeds, and what a trained one learned from."""
    facts = {}
    description = result.description
    for name, seeds in policies.items():
        facts[name] = result.facts[name] | {"seeds": len(seeds) if len(seeds) > 1 else None}
        first = seeds[0]
        if isinstance(first, TrainedHere):
            facts[name] |= {"seeds": len(seeds), "trained_on": first.trained_on}
            if first.trained_on != snapshot.version:
                description += f" {name} learned from other episodes: version {first.trained_on}."
    return replace(result, facts=facts, description=description)


def resolve_policies(
    snapshot: EpisodeReader,
    policies: PolicyChoices | None,
    protocol: str = HOLDOUT,
    trained_on: str | None = None,
) -> NamedPolicies:
    """Return each name's policies, one for each seed, having checked that they may be tested this way."""
    chooser = PolicyChooser(snapshot, trained_on, protocol)
    choices: Mapping[str, PolicyChoice]
    if policies is None:
        choices = {name: name for name in [*USUAL_BASELINES[snapshot.log_kind], *chooser.trained_names()]}
    elif callable(policies):
        raise PolicyError('Give each policy a name, as in evaluate(episodes, {"mine": policy}).')
    elif isinstance(policies, Mapping):
        choices = policies
    elif isinstance(policies, str):
        choices = {policies: policies}
    else:
        choices = {name: name for name in policies}

    named: dict[str, Sequence[Policy]] = {}
    for name, choice in choices.items():
        if isinstance(choice, str):
            named[name] = chooser.seeds(choice)
        elif isinstance(choice, Sequence):
            named[name] = cast(Sequence[Policy], choice)
        else:
            named[name] = [choice]

    if not named or not all(named.values()):
        raise PolicyError("Give at least one policy to score.")
    for name, seeds in named.items():
        for policy in seeds:
            _check_policy(name, policy, snapshot, protocol)
    return named


def _check_policy(name: object, policy: object, snapshot: EpisodeReader, protocol: str) -> None:
    # An RLlib module is callable, but not with a batch of states.
    is_rllib_module = hasattr(policy, "forward_inference")
    if isinstance(policy, TrainedHere):
        policy.check_test(snapshot, protocol)
    elif not isinstance(name, str) or not callable(policy) or is_rllib_module:
        raise PolicyError(
            f"{name!r} must name a callable from a batch to scores, not a {type(policy).__name__}. "
            "For d3rlpy's and RLlib's models, see movielens_assets.evaluation.adapters."
        )
