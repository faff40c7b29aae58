"""What can be chosen of an evaluation."""

from dataclasses import dataclass
from numbers import Integral

from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import PolicyError

HOLDOUT, LEAVE_LAST_OUT = "holdout", "leave-last-out"
PROTOCOL_NAMES = (HOLDOUT, LEAVE_LAST_OUT)
BASELINES = ("random", "popularity", "recent_popularity", "markov", "knn")
USUAL_BASELINES = ("popularity", "markov")
SLICES = ("all", "new_visit", "within_visit", "new_users", "returning_users")
SAMPLED_NEGATIVES = 100
_LARGEST_K = 1000


@dataclass(frozen=True)
class EvaluationOptions:
    protocol: str = HOLDOUT
    k: tuple[int, ...] = (10,)  # the lengths of the lists that are scored
    until: str | None = None  # the holdout's last period
    negatives: int | str | None = None  # for leave-last-out: a number to sample, or "all"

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
        if self.until and self.protocol == LEAVE_LAST_OUT:
            raise PolicyError(
                f"{LEAVE_LAST_OUT} tests within the snapshot, so it has no holdout for `until` to end."
            )


def require_movie_actions(episodes: StoredEpisodes) -> None:
    if episodes.recipe.observation == "candidate":
        raise PolicyError(
            'These episodes have the candidate layout, where every action is 1 ("shown"), so there is no '
            "choice of movie to learn or to rank. Build with --set observation=history."
        )
