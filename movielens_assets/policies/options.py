"""What can be chosen of a training run."""

import math
from dataclasses import dataclass

from movielens_assets.errors import PolicyError
from movielens_assets.evaluation.options import HOLDOUT, LEAVE_LAST_OUT

ALGORITHMS = ("bc", "marwil")
PROTOCOLS = (HOLDOUT, LEAVE_LAST_OUT)
BATCH_SIZE = 512

_PASSES = 3
_FEWEST_UPDATES, _MOST_UPDATES = 200, 2500


@dataclass(frozen=True)
class TrainingOptions:
    """The defaults were chosen on ML-1M's ratings up to 2000-12, validating on their last three weeks."""

    algorithm: str = "bc"
    protocol: str = HOLDOUT
    updates: int | None = None
    learning_rate: float = 0.006
    width: int = 64
    gamma: float = 0.9  # the discount of MARWIL's returns
    beta: float = 1.0  # how strongly MARWIL favours steps that went better than expected

    def __post_init__(self) -> None:
        check_protocol(self.protocol)
        rules = {
            "algorithm": (self.algorithm in ALGORITHMS, " or ".join(ALGORITHMS)),
            "updates": (self.updates is None or self.updates >= 1, "at least 1"),
            "learning_rate": (0 < self.learning_rate < math.inf, "above 0"),
            "width": (self.width >= 2, "at least 2"),
            "gamma": (0 <= self.gamma <= 1, "from 0 to 1"),
            "beta": (0 < self.beta <= 1, "above 0 and at most 1"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise PolicyError(f"{name} must be {expected}, not {getattr(self, name)!r}.")

    @property
    def group(self) -> str:
        return group_name(self.algorithm, self.protocol)

    def updates_for(self, steps: int) -> int:
        return self.updates or min(max(_PASSES * steps // BATCH_SIZE, _FEWEST_UPDATES), _MOST_UPDATES)


def group_name(algorithm: str, protocol: str) -> str:
    """The name under which an algorithm's seeds are kept together."""
    return algorithm if protocol == HOLDOUT else f"{algorithm}-{protocol}"


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise PolicyError(f"protocol must be {' or '.join(PROTOCOLS)}, not {protocol!r}.")
