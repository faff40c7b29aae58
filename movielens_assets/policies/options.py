"""Declares the options of training, and each algorithm's defaults."""

import math
import re
import shlex
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import quoted
from movielens_assets.config.options import Options
from movielens_assets.episodes.records import LogKind
from movielens_assets.evaluation.options import BASELINES, HOLDOUT, LEAVE_LAST_OUT, ORACLE
from movielens_assets.store import Store


@dataclass(frozen=True)
class TrainingDefaults:
    """Says how an algorithm trains, unless an option says otherwise.

    Attributes:
        learning_rate: AdamW's peak learning rate.
        width: The size of a movie's embedding.
        epochs: How many passes over the steps the updates add up to.
        most_updates: The limit on the number of updates, however large the log is.
        batch_size: The number of steps in an update.
        smallest_batch: In a small log, batches shrink down to this size before the epochs grow in number.
        segment_length: A batch is made of segments of up to so many consecutive steps of one user.
        weight_decay: AdamW's weight decay, which spares biases.
        gamma: The discount of the returns.
    """

    learning_rate: float
    width: int
    epochs: int
    most_updates: int
    batch_size: int
    smallest_batch: int
    segment_length: int
    weight_decay: float
    gamma: float = 0.9


_FEED_FORWARD = TrainingDefaults(
    learning_rate=0.004,
    width=128,
    epochs=3,
    most_updates=5000,
    batch_size=512,
    smallest_batch=512,
    segment_length=1,
    weight_decay=0.1,
)
_TRANSFORMER = TrainingDefaults(
    learning_rate=0.003,
    width=128,
    epochs=8,
    most_updates=8000,
    batch_size=2048,
    smallest_batch=2048,
    segment_length=256,
    weight_decay=0.15,
)
_VALUES = TrainingDefaults(
    learning_rate=0.01,
    width=16,
    epochs=3,
    most_updates=8000,
    batch_size=1024,
    smallest_batch=32,
    segment_length=1,
    weight_decay=0.1,
    gamma=0.0,
)
DEFAULTS = {"bc": _FEED_FORWARD, "marwil": _FEED_FORWARD, "sasrec": _TRANSFORMER, "q": _VALUES}
ALGORITHMS = tuple(DEFAULTS)

_FEWEST_UPDATES = 200
_LEAVE_LAST_OUT_SUFFIX = f"-{LEAVE_LAST_OUT}"


def _describe_default(option: str) -> str:
    """Say what each algorithm's default for an option is."""
    values = [f"{getattr(defaults, option)} for {name}" for name, defaults in DEFAULTS.items()]
    return f"By default, {', '.join(values)}."


class TrainingOptions(Options):
    """Holds the options of `train`, which are also the config of the asset `policies`."""

    algorithm: Literal["auto", "bc", "marwil", "sasrec", "q"] = Field(
        default="auto",
        description="The network and its loss. auto is q on a log of offers, and otherwise bc.",
    )
    name: str | None = Field(
        default=None, description="The name to keep the policy under. By default, the algorithm's."
    )
    seeds: int = Field(default=1, description="How many networks to train, with seeds from 0.")
    learning_rate: float | None = Field(
        default=None, description=f"The peak learning rate. {_describe_default('learning_rate')}"
    )
    width: int | None = Field(
        default=None, description=f"The size of a movie's embedding. {_describe_default('width')}"
    )
    protocol: Literal["holdout", "leave-last-out"] = Field(
        default="holdout",
        description="The test to train for. leave-last-out leaks the future, and is only for comparing with "
        "papers.",
    )
    updates: int | None = Field(
        default=None, description="The number of gradient steps. By default, it follows the snapshot's size."
    )
    gamma: float | None = Field(
        default=None,
        description="The discount of returns. By default, 0.9 for marwil, and 0 for q, which then learns an "
        "offer's own reward.",
    )
    beta: float = Field(
        default=1.0, description="How strongly MARWIL favours steps that went better than expected."
    )

    def for_log(self, log_kind: LogKind) -> "TrainingOptions":
        """Replace the algorithm `auto` by the one that suits this kind of log."""
        if self.algorithm != "auto":
            return self
        return self.model_copy(update={"algorithm": "q" if log_kind == "offers" else "bc"})

    @property
    def defaults(self) -> TrainingDefaults:
        """Return the algorithm's defaults. Until `for_log` has settled it, they are those of bc."""
        return DEFAULTS[self.for_log("choices").algorithm]

    @property
    def discount(self) -> float:
        """Return the given gamma, or else the algorithm's."""
        return self.defaults.gamma if self.gamma is None else self.gamma

    @property
    def peak_learning_rate(self) -> float:
        """Return the given learning rate, or else the algorithm's."""
        return self.defaults.learning_rate if self.learning_rate is None else self.learning_rate

    @property
    def embedding_width(self) -> int:
        """Return the given width, or else the algorithm's."""
        return self.defaults.width if self.width is None else self.width

    @property
    def group(self) -> str:
        """Return the key that the seeds are stored under. It holds the name and the protocol."""
        return group_of(self.name or self.algorithm, self.protocol)

    def updates_for(self, steps: int) -> int:
        """Return the number of updates for a snapshot of so many steps."""
        if self.updates is not None:
            return self.updates
        updates = self.defaults.epochs * steps // self.defaults.batch_size
        return min(max(updates, _FEWEST_UPDATES), self.defaults.most_updates)

    def batch_size_for(self, steps: int) -> int:
        """Return the number of steps in an update, for a snapshot of so many steps."""
        size = self.defaults.epochs * steps // _FEWEST_UPDATES
        return min(max(size, self.defaults.smallest_batch), self.defaults.batch_size)

    def of_one_seed(self) -> "TrainingOptions":
        """Keep only what decides a seed's weights, and spell out the algorithm's defaults."""
        values = self.model_dump(exclude={"name", "seeds"})
        values["learning_rate"] = self.peak_learning_rate
        values["width"] = self.embedding_width
        values["gamma"] = self.discount
        return TrainingOptions(**values)

    def flags(self) -> str:
        """Write the flags of `train` that give a seed with these options.

        >>> TrainingOptions(algorithm="marwil", learning_rate=0.5).flags()
        '--algorithm marwil --learning-rate 0.5'
        """
        usual = TrainingOptions(algorithm=self.algorithm).of_one_seed()
        flags = [f"--algorithm {self.algorithm}"]
        for option, value in self.of_one_seed().model_dump().items():
            if value != getattr(usual, option):
                flags.append(f"--{option.replace('_', '-')} {value}")
        return " ".join(flags)

    def check(self) -> None:
        """Refuse a value that training can't work with."""
        self._require("seeds", self.seeds >= 1, "at least 1")
        self._require("updates", self.updates is None or self.updates >= 1, "at least 1")
        self._require("learning_rate", 0 < self.peak_learning_rate < math.inf, "above 0")
        self._require("width", self.embedding_width >= 2, "at least 2")
        if self.algorithm == "sasrec":  # its two heads share the width
            self._require("width", self.embedding_width % 2 == 0, "an even number for sasrec")
        self._require("gamma", 0 <= self.discount <= 1, "from 0 to 1")
        self._require("beta", 0 < self.beta <= 1, "above 0 and at most 1")
        own_names = ("bc", "q") if self.algorithm == "auto" else (self.algorithm,)
        if self.name is not None and self.name not in own_names:
            _check_name(self.name)

    def _require(self, option: str, holds: bool, expected: str) -> None:
        if not holds:
            raise PolicyError(f"{option} must be {expected}, not {getattr(self, option)!r}.")


def _check_name(name: str) -> None:
    """Refuse a name that is unsafe in a path, or that means another policy."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise PolicyError(
            f"A policy's name is up to 64 letters, digits and the marks _ . - and starts with a letter "
            f"or a digit, unlike {quoted(name)}."
        )
    if name in (*BASELINES, ORACLE, *ALGORITHMS) or name.endswith(_LEAVE_LAST_OUT_SUFFIX):
        raise PolicyError(f"The name {name} would pass for another kind of policy. Choose another.")


def group_of(name: str, protocol: str) -> str:
    """Return the key that a policy is stored under. One trained for leave-last-out is kept apart."""
    return name + _LEAVE_LAST_OUT_SUFFIX if protocol == LEAVE_LAST_OUT else name


def name_and_protocol(group: str) -> tuple[str, str]:
    """Split the key that a policy is stored under into its name and the protocol it was trained for."""
    if group.endswith(_LEAVE_LAST_OUT_SUFFIX):
        return group.removesuffix(_LEAVE_LAST_OUT_SUFFIX), LEAVE_LAST_OUT
    return group, HOLDOUT


def train_command(store: Store, period: str, *flags: str) -> str:
    """Write the complete command that trains on one snapshot of a store, for a message."""
    return " ".join(["movielens-assets train --as-of", period, *flags, "--store", shlex.quote(store.url)])
