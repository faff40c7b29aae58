"""What can be chosen of an evaluation."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from movielens_assets.common.errors import PolicyError
from movielens_assets.episodes.reader import EpisodeReader

HOLDOUT, LEAVE_LAST_OUT, SIMULATOR, OFF_POLICY = "holdout", "leave-last-out", "simulator", "off-policy"
PROTOCOL_NAMES = (HOLDOUT, LEAVE_LAST_OUT, SIMULATOR, OFF_POLICY)
ORACLE = "oracle"  # a built-in policy of the simulator alone
BASELINES = ("random", "popularity", "recent_popularity", "markov", "knn")
USUAL_BASELINES = ("popularity", "markov")
SLICES = ("all", "new_visit", "within_visit", "new_users", "returning_users")
SAMPLED_NEGATIVES = 100
SIMULATED_VISITS = 2000
ACTING_OPTIONS, ASSUMPTION_OPTIONS = ("temperature", "epsilon"), ("acceptance", "patience", "max_steps")
_LARGEST_K = 1000


@dataclass(frozen=True)
class EvaluationOptions:
    protocol: str = HOLDOUT
    k: tuple[int, ...] = (10,)  # the lengths of the lists that are scored
    until: str | None = None  # the holdout's last period
    negatives: int | str | None = None  # for leave-last-out: a number to sample, or "all"
    # For the simulator and off-policy: the fields of `Acting`. None means the default, here and below.
    temperature: float | None = None
    epsilon: float | None = None
    # For the simulator: how many visits, which fit, what policies see, and the fields of `Assumptions`.
    visits: int | None = None
    simulator_seed: int | None = None
    show_refusals: bool | None = None
    acceptance: float | None = None
    patience: int | None = None
    max_steps: int | None = None

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def __post_init__(self) -> None:
        if not self.k or not all(isinstance(k, Integral) and 1 <= k <= _LARGEST_K for k in self.k):
            raise PolicyError(f"k must be whole numbers from 1 to {_LARGEST_K:,}, not {list(self.k)}.")
        object.__setattr__(self, "k", tuple(sorted(set(map(int, self.k)))))
        if self.negatives not in (None, "all"):
            if not str(self.negatives).isdecimal() or int(str(self.negatives)) < 1:
                raise PolicyError(f"negatives must be all, or a number from 1, not {self.negatives!r}.")
            object.__setattr__(self, "negatives", int(str(self.negatives)))
            if self.protocol != LEAVE_LAST_OUT:
                raise PolicyError(f"Only the protocol {LEAVE_LAST_OUT} samples negatives.")
        if self.until and self.protocol in (LEAVE_LAST_OUT, SIMULATOR):
            raise PolicyError(
                f"{self.protocol} tests within the snapshot, so it has no holdout for `until` to end."
            )
        if self.visits is not None and not (isinstance(self.visits, Integral) and self.visits >= 1):
            raise PolicyError(f"visits must be a whole number from 1, not {self.visits}.")
        for names, protocols in [
            (ACTING_OPTIONS, (SIMULATOR, OFF_POLICY)),
            (("visits", "simulator_seed", "show_refusals", *ASSUMPTION_OPTIONS), (SIMULATOR,)),
        ]:
            if self.protocol not in protocols and (unused := self.given(*names)):
                raise PolicyError(f"Only the protocol {' or '.join(protocols)} takes {' and '.join(unused)}.")


def require_movie_actions(episodes: EpisodeReader) -> None:
    if episodes.recipe.observation == "candidate":
        raise PolicyError(
            'These episodes have the candidate layout, where every action is 1 ("shown"), so there is no '
            "choice of movie to learn or to rank. Build with --set observation=history."
        )
