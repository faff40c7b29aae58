"""Declares the options of `evaluate`, from which its flags and its run config follow."""

from collections.abc import Iterable
from typing import Any, Final, Literal, Self

from pydantic import Field, field_validator, model_validator

from movielens_assets.common.errors import OptionError, PolicyError
from movielens_assets.common.hints import set_keys
from movielens_assets.config.options import Options
from movielens_assets.episodes.reader import EpisodeReader

HOLDOUT: Final = "holdout"
LEAVE_LAST_OUT: Final = "leave-last-out"
SIMULATOR: Final = "simulator"
OFF_POLICY: Final = "off-policy"

BASELINES = ("random", "popularity", "recent_popularity", "markov", "knn", "mean_reward")
# These are scored by default, on each kind of log.
USUAL_BASELINES = {"choices": ("popularity", "markov"), "offers": ("mean_reward", "popularity", "markov")}
ORACLE = "oracle"  # This built-in policy runs only in the simulator.
SLICES = ("all", "new_visit", "within_visit", "new_users", "returning_users")

_SAMPLED_NEGATIVES = 100
_LARGEST_K = 1000
_LONGEST_VISIT = 10_000
_ACCEPTANCE = 0.25
_PATIENCE = 6


class HoldoutOptions(Options):
    """These options say which later ratings a holdout has."""

    until: str | None = Field(
        default=None, description="The holdout's last period. By default it is the log's last."
    )


class Acting(Options):
    """These options turn a policy's scores into the probability that it offers each movie."""

    temperature: float = Field(
        default=0.0,
        ge=0,
        allow_inf_nan=False,
        description="Offer by the softmax of the scores divided by this. 0 offers the best.",
    )
    epsilon: float = Field(
        default=0.0, ge=0, le=1, description="The share of offers that are uniform over the allowed movies."
    )

    @property
    def is_greedy(self) -> bool:
        """Tell whether the policy always offers a movie with its best score."""
        return self.temperature == 0 and self.epsilon == 0

    def describe_acting(self) -> str:
        """Complete the sentence "A policy ..." with how it chooses its offers."""
        if self.temperature:
            rule = f"draws from the softmax of its scores at temperature {self.temperature:g}"
        else:
            rule = "offers its best allowed movie, with ties shared equally"
        if self.epsilon:
            rule += f", but {self.epsilon * 100:g}% of its offers are uniform"
        return rule


class Assumptions(Options):
    """These options are what a log of ratings can't tell, and the simulator therefore assumes.

    A log of offers does tell the first two, so there they are fitted unless they are given.
    """

    acceptance: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Assumed: the chance that a user takes a movie that is as appealing as their own picks. "
        f"By default it is {_ACCEPTANCE}, or fitted on a log of offers.",
    )
    patience: int | None = Field(
        default=None,
        ge=1,
        le=_LONGEST_VISIT,
        description="Assumed: the refusals in a row at which a user leaves. "
        f"By default it is {_PATIENCE}, or fitted on a log of offers.",
    )
    max_steps: int = Field(
        default=100,
        ge=1,
        le=_LONGEST_VISIT,
        description="The offers after which a simulated visit is cut off.",
    )

    def for_log(self, episodes: EpisodeReader) -> Self:
        """Fill in the defaults that these episodes need. What is still None is fitted on their offers."""
        if episodes.log_kind == "offers" or (self.acceptance and self.patience):
            return self
        defaults = {"acceptance": self.acceptance or _ACCEPTANCE, "patience": self.patience or _PATIENCE}
        return self.model_copy(update=defaults)

    def describe_assumptions(self, episodes: EpisodeReader) -> str:
        """List the assumptions that hold for these episodes, as NAME=VALUE."""
        values = {name: getattr(self.for_log(episodes), name) for name in Assumptions.model_fields}
        return ", ".join(f"{name}={value:g}" if value else f"{name}=fitted" for name, value in values.items())


class SimulationOptions(Assumptions, Acting):
    """These options say how policies are run in the simulator. `None` stands for an option's default."""

    visits: int = Field(default=2000, ge=1, description="The number of simulated visits.")
    simulator_seed: int = Field(default=0, ge=0, description="The seed of the simulator's fit.")
    show_refusals: bool | None = Field(
        default=None,
        description="Keep the simulated refusals in a policy's state, as for one that trained on them. "
        "By default they are kept only if the log is one of offers.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_none(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}


class _ScoringOptions(Options):
    """These options choose the policies, the protocol and the ranking metrics."""

    policies: list[str] = Field(
        default=[],
        description=f"A trained policy, {', '.join(BASELINES)}, or your own as module:function. "
        "The default is popularity, markov, every trained policy and, on a log of offers, mean_reward.",
    )
    baselines_only: bool = Field(default=False, description="Score the default baselines, and nothing else.")
    trained_on: str | None = Field(default=None, description="Score the policies of this earlier snapshot.")
    protocol: Literal["holdout", "leave-last-out", "simulator", "off-policy"] = Field(
        default=HOLDOUT,
        description="simulator gives simulated returns, and off-policy needs a log with propensities. "
        "leave-last-out leaks the future, and is only for comparing with papers.",
    )
    k: list[int] = Field(default=[10], description="The lengths of the lists that are scored.")
    negatives: str | None = Field(
        default=None,
        description="For leave-last-out: all, or the number of sampled movies to rank against. "
        f"By default it is {_SAMPLED_NEGATIVES}.",
    )
    gamma: float = Field(
        default=1.0, ge=0, le=1, description="For off-policy: the discount of an episode's return."
    )

    @field_validator("k", mode="before")
    @classmethod
    def _as_list(cls, k: object) -> list[object]:
        return list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]

    @field_validator("k")
    @classmethod
    def _check_k(cls, k: list[int]) -> list[int]:
        if not k or min(k) < 1 or max(k) > _LARGEST_K:
            raise OptionError(f"k must be whole numbers from 1 to {_LARGEST_K:,}, not {k}.")
        return sorted(set(k))

    @field_validator("negatives", mode="before")
    @classmethod
    def _check_negatives(cls, negatives: object) -> str:
        text = str(negatives)
        is_count = text.isdecimal() and int(text) >= 1
        if text != "all" and not is_count:
            raise OptionError(f"negatives must be all, or a number from 1, not {negatives!r}.")
        return text


class EvaluationOptions(SimulationOptions, _ScoringOptions):
    """These are all the options of an evaluation. One that the protocol has no use for is refused."""

    @property
    def sampled_negatives(self) -> int | None:
        """Return how many sampled movies the true one is ranked against, or None if against all."""
        if self.protocol != LEAVE_LAST_OUT or self.negatives == "all":
            return None
        return int(self.negatives or _SAMPLED_NEGATIVES)

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        if self.negatives not in (None, "all") and self.protocol != LEAVE_LAST_OUT:
            raise OptionError(f"Only the protocol {LEAVE_LAST_OUT} samples negatives.")
        if self.gamma != 1 and self.protocol != OFF_POLICY:
            raise OptionError(f"Only the protocol {OFF_POLICY} takes gamma.")
        for name, field in SimulationOptions.model_fields.items():
            protocols = (SIMULATOR, OFF_POLICY) if name in Acting.model_fields else (SIMULATOR,)
            if self.protocol not in protocols and getattr(self, name) != field.default:
                raise OptionError(f"Only the protocol {' or '.join(protocols)} takes {name}.")
        return self


def require_movie_actions(episodes: EpisodeReader) -> None:
    """Refuse episodes whose actions aren't movies, since a policy has nothing to choose in them."""
    if episodes.recipe.observation == "candidate":
        raise PolicyError(
            'These episodes have the candidate layout, where every action is 1 ("shown"), so there is no '
            "choice of movie to learn or to rank.",
            set_keys("Build them", "observation=history"),
        )
