"""`evaluate`: from policies, or their names, to their scores under a protocol."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

from movielens_assets.common.errors import PolicyError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.off_policy import off_policy
from movielens_assets.evaluation.options import (
    HOLDOUT,
    LEAVE_LAST_OUT,
    OFF_POLICY,
    SIMULATOR,
    USUAL_BASELINES,
    EvaluationOptions,
    require_movie_actions,
)
from movielens_assets.evaluation.protocols import Seeds, leave_last_out, on_holdout
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.policies.choice import PolicyChooser
from movielens_assets.simulator.rollouts import in_simulator

# Each takes a snapshot's episodes.
PROTOCOLS: dict[str, Callable[[EpisodeReader, Seeds, EvaluationOptions], Evaluation]] = {
    HOLDOUT: on_holdout,
    LEAVE_LAST_OUT: leave_last_out,
    SIMULATOR: in_simulator,
    OFF_POLICY: off_policy,
}

PolicyChoice = Policy | Sequence[Policy] | str


@runtime_checkable
class TrainedHere(Protocol):
    """A policy that the store holds, and so knows what it has seen."""

    @property
    def trained_on(self) -> str:
        """The version of its episodes."""

    def check_test(self, episodes: EpisodeReader, protocol: str) -> None:
        """Refuse a test whose steps it has seen, or whose codes it doesn't share."""


def evaluate(
    episodes: EpisodeReader,
    policies: Mapping[str, PolicyChoice] | Iterable[str] | None = None,
    k: int | Iterable[int] = (10,),
    until: str | None = None,
    protocol: str = HOLDOUT,
    *,
    negatives: int | str | None = None,
    trained_on: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Score policies on the ratings that came after a snapshot, up to the end of `until`.

    `policies` maps names to policies: a callable from a batch to scores, a list of them with one for each
    seed, or the name of a baseline, of a trained policy or of a `module:function`. A list of such names also
    serves, and the default is popularity, Markov and all that were trained on the snapshot or `trained_on`.
    `settings` are those of the protocols `simulator` and `off-policy`: see `EvaluationOptions`.
    """
    if protocol not in PROTOCOLS:
        raise PolicyError(f"protocol must be {' or '.join(PROTOCOLS)}, not {protocol!r}.")
    if episodes.is_holdout:
        until, episodes = until or episodes.until, episodes.snapshot
    options = EvaluationOptions(
        protocol, tuple(k) if isinstance(k, Iterable) else (k,), until, negatives, **settings
    )
    require_movie_actions(episodes)
    seeds = resolve_policies(episodes, policies, protocol, trained_on)
    result = PROTOCOLS[protocol](episodes, seeds, options)

    facts, description = {}, result.description
    for name, (first, *rest) in seeds.items():
        facts[name] = result.facts.get(name, {}) | {"seeds": 1 + len(rest) if rest else None}
        if isinstance(first, TrainedHere):
            facts[name] |= {"seeds": 1 + len(rest), "trained_on": first.trained_on}
            if first.trained_on != episodes.version:
                description += f" {name} learned from other episodes: version {first.trained_on}."
    return replace(result, facts=facts, description=description)


def evaluate_as_configured(
    episodes: EpisodeReader, until: str | None, policies: list[str], baselines_only: bool, **options: Any
) -> Evaluation:
    """With the options of the command, and of the asset `evaluation`."""
    if policies and baselines_only:
        raise PolicyError("Either name policies or ask for the baselines only.")
    return evaluate(episodes, USUAL_BASELINES if baselines_only else policies or None, until=until, **options)


def resolve_policies(
    episodes: EpisodeReader,
    policies: Mapping[str, PolicyChoice] | Iterable[str] | None,
    protocol: str = HOLDOUT,
    trained_on: str | None = None,
) -> Seeds:
    """Each name's policies, one for each seed, once it is known that they may be tested on these episodes."""
    chooser = PolicyChooser(episodes, trained_on, protocol)

    def seeds_of(choice: PolicyChoice) -> Sequence[Policy]:
        if isinstance(choice, str):
            return chooser.seeds(choice)
        return cast(Sequence[Policy], choice) if isinstance(choice, Sequence) else [choice]

    if policies is None:
        policies = {name: name for name in [*USUAL_BASELINES, *chooser.trained_names()]}
    elif callable(policies):
        raise PolicyError('Give each policy a name, as in evaluate(episodes, {"mine": policy}).')
    elif not isinstance(policies, Mapping):
        policies = {name: name for name in ([policies] if isinstance(policies, str) else policies)}
    seeds = {name: seeds_of(choice) for name, choice in policies.items()}
    if not seeds or not all(seeds.values()):
        raise PolicyError("Give at least one policy to score.")
    for name, policy in ((name, policy) for name, each in seeds.items() for policy in each):
        if isinstance(policy, TrainedHere):
            policy.check_test(episodes, protocol)
        elif not isinstance(name, str) or not callable(policy) or hasattr(policy, "forward_inference"):
            raise PolicyError(
                f"{name!r} must name a callable from a batch to scores, not a {type(policy).__name__}. "
                "For d3rlpy's and RLlib's models, see movielens_assets.evaluation.adapters."
            )
    return seeds
