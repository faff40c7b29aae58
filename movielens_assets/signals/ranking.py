"""Which group is better: final scores in order, each compared with the best or with a baseline."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from movielens_assets.signals.bootstrap import chance_of_exceeding
from movielens_assets.signals.model import SignalsError
from movielens_assets.signals.statistics import FinalScore

_LOWER = re.compile(
    r"(?<![a-z])(?:loss(?:es)?|err(?:or)?s?|regret|cost|perplexity|ppl|r?mse|mae|nll|wer)(?![a-z])"
)


@dataclass(frozen=True)
class Standing:
    """A final score, and the probability that one of its runs beats one of the group `versus`."""

    score: FinalScore
    better: str  # "higher" or "lower"
    versus: str
    # NaN for `versus` itself. The interval is NaN where either group has one run.
    probability: float
    probability_low: float
    probability_high: float


def better_end(signal: str) -> str:
    """Whether "higher" or "lower" values win, going by the signal's name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", signal).lower()
    return "lower" if _LOWER.search(words) and not re.search(r"\bneg|_neg|reward|return", words) else "higher"


def rank(
    scores: Iterable[FinalScore], baseline: str | None = None, better: str | None = None
) -> list[Standing]:
    """Each signal's groups, best interquartile mean first.

    They are compared with the group `baseline` where it has the signal, and otherwise with the best.
    """
    if better not in (None, "higher", "lower"):
        raise ValueError(f"`better` is 'higher' or 'lower', not {better!r}.")
    by_signal = defaultdict(list)
    for score in scores:
        by_signal[score.signal].append(score)
    names = dict.fromkeys(score.group for rivals in by_signal.values() for score in rivals)
    if baseline is not None and baseline not in names:
        raise SignalsError(f"No group is named {baseline!r}. The groups are {', '.join(map(repr, names))}.")
    standings = []
    for signal, rivals in by_signal.items():
        end = better or better_end(signal)
        rivals.sort(key=lambda score: score.iqm, reverse=end == "higher")
        versus = next((score for score in rivals if score.group == baseline), rivals[0])
        for score in rivals:
            higher, lower = (score, versus) if end == "higher" else (versus, score)
            chance = (math.nan,) * 3 if score is versus else chance_of_exceeding(higher.values, lower.values)
            standings.append(Standing(score, end, versus.group, *chance))
    return standings
