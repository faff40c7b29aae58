"""This module ranks the groups by their final scores, and compares each with the best or with a baseline.

The page repeats these rules in `static/ranking.js`, because its reader can hide groups and change options.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat

from movielens_assets.signals.bootstrap import NO_ESTIMATE, Estimate, chance_of_exceeding
from movielens_assets.signals.headline import headline_signals
from movielens_assets.signals.model import SignalsError
from movielens_assets.signals.names import better_end
from movielens_assets.signals.scores import FinalScore


@dataclass(frozen=True)
class RankingOptions:
    """These options choose the ranking that the command prints and the page opens on.

    Attributes:
        signals: The signals to rank the groups on. The default is the headline signal.
        baseline: The group with which the others are compared. The default is the best group.
        better: Whether "higher" or "lower" scores win. By default each signal's name decides.

    Example:
        >>> options = RankingOptions(["entropy"], baseline="lr=0.0001", better="lower")
        >>> write_page(groups, "signals.html", ranking=options)
    """

    signals: Sequence[str] = ()
    baseline: str | None = None
    better: str | None = None

    def signals_to_rank(self, scores: Sequence[FinalScore]) -> list[str]:
        """Return the chosen signals or, if none was chosen, the headline signals of these scores."""
        if self.signals:
            return list(dict.fromkeys(self.signals))
        # A group that diverged has an empty score for every signal, which doesn't show what it logs.
        usable = [score for score in scores if score.n > 0] or scores
        signals_by_group = defaultdict(list)
        for score in usable:
            signals_by_group[score.group].append(score.signal)
        return headline_signals(list(signals_by_group.values()))


@dataclass(frozen=True)
class Standing:
    """A standing is one group's final score, compared with that of another group.

    Attributes:
        score: The group's final score.
        better: Whether "higher" or "lower" scores win.
        versus: The group that it is compared with.
        probability: The chance that a run of this group beats a run of `versus`. It is NaN for `versus`.
        probability_low: The low end of that chance's 95% interval. It is NaN if either group has one run.
        probability_high: The high end of that interval.

    Example:
        >>> best, second = rank(final_scores(groups))
        >>> second.score.group, second.versus, second.probability
        ('dqn', 'ppo', 0.12)
    """

    score: FinalScore
    better: str
    versus: str
    probability: float
    probability_low: float
    probability_high: float


def _sort_key(score: FinalScore, better: str) -> tuple[float, float, float]:
    """Return a key that is lowest for the best group. The mean decides between equal interquartile means."""
    if score.n == 0:
        return 1.0, 0.0, 0.0
    diverged_share = score.diverged / (score.n + score.diverged) if score.mostly_diverged else 0.0
    sign = -1 if better == "higher" else 1
    return diverged_share, sign * score.iqm, sign * score.mean


def _values_of_all_runs(score: FinalScore, better: str) -> list[float]:
    """List each run's last value. A run that diverged gets the worst possible one."""
    worst = -math.inf if better == "higher" else math.inf
    return [*score.values, *repeat(worst, score.diverged)]


def _chance_of_beating(score: FinalScore, rival: FinalScore, better: str) -> Estimate:
    """Estimate the chance that a run of `score` beats a run of `rival`. A run that diverged is the worst."""
    own_values = _values_of_all_runs(score, better)
    rival_values = _values_of_all_runs(rival, better)
    if better == "higher":
        return chance_of_exceeding(own_values, rival_values)
    return chance_of_exceeding(rival_values, own_values)


def _rank_signal(scores: list[FinalScore], baseline: str | None, better: str) -> list[Standing]:
    """Rank the groups on one signal."""
    ordered = sorted(scores, key=lambda score: _sort_key(score, better))
    by_group = {score.group: score for score in ordered}
    rival = by_group[baseline] if baseline in by_group else ordered[0]
    standings = []
    for score in ordered:
        chance = NO_ESTIMATE if score is rival else _chance_of_beating(score, rival, better)
        standings.append(Standing(score, better, rival.group, chance.value, chance.low, chance.high))
    return standings


def rank(
    scores: Iterable[FinalScore], baseline: str | None = None, better: str | None = None
) -> list[Standing]:
    """Rank the groups on each signal, by the interquartile mean of their final scores.

    A group in which more than a quarter of the runs diverged comes after all the others.

    Args:
        scores: The scores that `final_scores` returned, or some of them.
        baseline: The group with which the others are compared. By default, and on a signal that this group
            lacks, they are compared with the best.
        better: Whether "higher" or "lower" scores win. By default each signal's name decides.

    Returns:
        The standings of one signal after another, each with the best group first.

    Raises:
        SignalsError: No score belongs to the group `baseline`.

    Example:
        >>> standings = rank(final_scores(groups), baseline="lr=0.005")
        >>> standings[0].score.group, standings[0].probability
        ('lr=0.02', 0.96875)
    """
    if better not in (None, "higher", "lower"):
        raise ValueError(f"`better` is 'higher' or 'lower', not {better!r}.")
    by_signal = defaultdict(list)
    for score in scores:
        by_signal[score.signal].append(score)
    groups = dict.fromkeys(score.group for rivals in by_signal.values() for score in rivals)
    if baseline is not None and baseline not in groups:
        raise SignalsError(
            f"No ranked group is named {baseline!r}. The groups are {', '.join(map(repr, groups))}."
        )
    standings = []
    for signal, rivals in by_signal.items():
        standings += _rank_signal(rivals, baseline, better or better_end(signal))
    return standings
