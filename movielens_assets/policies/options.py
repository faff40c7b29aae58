"""What can be chosen of a training run."""

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import quoted
from movielens_assets.evaluation.options import BASELINES, HOLDOUT, LEAVE_LAST_OUT, ORACLE


@dataclass(frozen=True)
class Regimen:
    """How an algorithm trains, unless an option says otherwise."""

    learning_rate: float
    width: int
    passes: int
    most_updates: int
    batch_size: int
    run_length: int  # a batch is made of runs of so many of a user's steps
    weight_decay: float


_IMITATION = Regimen(0.004, 128, passes=3, most_updates=5000, batch_size=512, run_length=1, weight_decay=0.1)
REGIMENS = {
    "bc": _IMITATION,
    "marwil": _IMITATION,
    "sasrec": Regimen(
        0.003, 128, passes=8, most_updates=8000, batch_size=2048, run_length=256, weight_decay=0.15
    ),
}
ALGORITHMS = tuple(REGIMENS)
PROTOCOLS = (HOLDOUT, LEAVE_LAST_OUT)

_FEWEST_UPDATES = 200
_LEAVES_LAST_OUT = f"-{LEAVE_LAST_OUT}"


@dataclass(frozen=True)
class TrainingOptions:
    """All that decides a seed's weights, but for the episodes. `of` fills in an algorithm's defaults."""

    algorithm: str
    learning_rate: float
    width: int
    protocol: str = HOLDOUT
    updates: int | None = None
    gamma: float = 0.9  # the discount of MARWIL's returns
    beta: float = 1.0  # how strongly MARWIL favours steps that went better than expected

    @classmethod
    def of(cls, algorithm: str = "bc", **given: Any) -> Self:
        if algorithm not in REGIMENS:
            raise PolicyError(f"algorithm must be {' or '.join(ALGORITHMS)}, not {algorithm!r}.")
        usual = cls(algorithm, REGIMENS[algorithm].learning_rate, REGIMENS[algorithm].width)
        return replace(usual, **{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        rules = {
            "protocol": (self.protocol in PROTOCOLS, " or ".join(PROTOCOLS)),
            "updates": (self.updates is None or self.updates >= 1, "at least 1"),
            "learning_rate": (0 < self.learning_rate < math.inf, "above 0"),
            "width": (
                (self.width >= 2 and self.width % 2 == 0, "an even number from 2 for sasrec")
                if self.algorithm == "sasrec"
                else (self.width >= 2, "at least 2")
            ),
            "gamma": (0 <= self.gamma <= 1, "from 0 to 1"),
            "beta": (0 < self.beta <= 1, "above 0 and at most 1"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise PolicyError(f"{name} must be {expected}, not {getattr(self, name)!r}.")

    @property
    def regimen(self) -> Regimen:
        return REGIMENS[self.algorithm]

    def updates_for(self, steps: int) -> int:
        usual = self.regimen.passes * steps // self.regimen.batch_size
        return self.updates or min(max(usual, _FEWEST_UPDATES), self.regimen.most_updates)

    def flags(self) -> str:
        """
        >>> TrainingOptions.of("marwil", learning_rate=0.5).flags()
        '--algorithm marwil --learning-rate 0.5'
        """
        usual = asdict(self.of(self.algorithm)) | {"algorithm": None}
        changed = {name: value for name, value in asdict(self).items() if value != usual[name]}
        return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in changed.items())

    def group(self, name: str | None = None) -> str:
        """What the seeds are kept under. Without a name, that is the algorithm's."""
        name = self.algorithm if name is None else name
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise PolicyError(
                f"A policy's name is up to 64 letters, digits and the marks _ . - and starts with a letter "
                f"or a digit, unlike {quoted(name)}."
            )
        is_taken = name in (*BASELINES, ORACLE, *ALGORITHMS) and name != self.algorithm
        if is_taken or name.endswith(_LEAVES_LAST_OUT):
            raise PolicyError(f"The name {name} would pass for another kind of policy. Choose another.")
        return name + _LEAVES_LAST_OUT * (self.protocol == LEAVE_LAST_OUT)


def name_and_protocol(group: str) -> tuple[str, str]:
    name = group.removesuffix(_LEAVES_LAST_OUT)
    return name, HOLDOUT if name == group else LEAVE_LAST_OUT
