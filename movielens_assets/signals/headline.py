"""This module chooses the headline signal, on which the groups are ranked unless the user names another."""

import re
from collections.abc import Collection, Iterable, Sequence

from movielens_assets.signals.names import better_end, is_loss, words_in

# These match the main signals of known trainers, in order of preference.
_KNOWN_HEADLINES = [
    r"^holdout/auc$",
    r"^holdout/hr_at",
    r"^holdout/",
    r"^(env_runners/)?episode_(return|reward)_mean$|^rollout/ep_rew_mean$",
    r"^Training Reward$|^environment$|^r$|^AverageEpRet$",
]
_MEAN_REWARD = r"(return|reward|rew)_mean$|mean_(return|reward)$"
_REWARD = r"reward|return|success"
_VALIDATION_WORDS = {"val", "valid", "validation", "eval", "evaluation", "dev", "holdout", "heldout"}
_TEST_WORDS = {"test"}
_QUALITY_WORDS = {"score", "scores", "acc", "accuracy", "f1", "auc", "auroc", "map", "ndcg", "bleu", "iou"}
# Trainers also log how long an evaluation took and how large it was, as in `eval_samples_per_second`.
_BOOKKEEPING = re.compile(r"time|second|duration|speed|fps|sample|step|epoch|episodes|batch|size|count|len")


def _kind_order(signal: str) -> int:
    """Order signals by what they measure: quality, then the loss, other losses, errors, and the rest."""
    if better_end(signal) == "higher" and words_in(signal) & _QUALITY_WORDS:
        return 0
    if words_in(signal) - _VALIDATION_WORDS - _TEST_WORDS == {"loss"}:
        return 1
    if is_loss(signal):
        return 2
    if better_end(signal) == "lower":
        return 3
    return 4


def _data_order(signal: str) -> int:
    """Order signals by the data that they are measured on: validation, then test, and then training."""
    if _kind_order(signal) == 4 and _BOOKKEEPING.search(signal.lower()) and not _is_reward(signal):
        return 2
    if words_in(signal) & _VALIDATION_WORDS:
        return 0
    if words_in(signal) & _TEST_WORDS:
        return 1
    return 2


def _is_reward(signal: str) -> bool:
    """Tell whether a signal is a reward, a return or a rate of success."""
    return bool(re.search(f"{_MEAN_REWARD}|{_REWARD}", signal, re.IGNORECASE)) and not is_loss(signal)


def _preference(signal: str) -> tuple[int, ...]:
    """Return a sort key that is lowest for the signal that says most about how good a run is."""
    for position, pattern in enumerate(_KNOWN_HEADLINES):
        if re.search(pattern, signal, re.IGNORECASE):
            return (0, position)
    if _is_reward(signal):
        is_mean = re.search(_MEAN_REWARD, signal, re.IGNORECASE)
        return (1, _data_order(signal), 0 if is_mean else 1)
    return (2, _data_order(signal), _kind_order(signal))


def headline_signal(signals: Iterable[str]) -> str | None:
    """Choose the main signal: a reward, or else a held-out metric, or else a metric of the training data."""
    return min(signals, key=_preference, default=None)


def headline_signals(signals_by_group: Sequence[Collection[str]]) -> list[str]:
    """Choose the main signal of all the groups, and one more for each other trainer among them.

    A group that only lags, and has logged the loss but not yet the reward, adds no signal.
    """
    chosen: list[str] = []
    remaining = [signals for signals in signals_by_group if signals]
    while remaining:
        best = min((signal for signals in remaining for signal in signals), key=_preference)
        chosen.append(best)
        logged_with_best = {signal for signals in remaining if best in signals for signal in signals}
        remaining = [signals for signals in remaining if headline_signal(signals) not in logged_with_best]
    return chosen
