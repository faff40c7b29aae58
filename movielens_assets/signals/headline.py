"""The signal that a reader most likely came for."""

import re
from collections.abc import Collection, Iterable, Sequence

_PREFERRED = [
    r"^holdout/hr_at",
    r"^holdout/",
    r"^(env_runners/)?episode_(return|reward)_mean$|^rollout/ep_rew_mean$",
    r"^Training Reward$|^environment$|^r$|^AverageEpRet$",
    r"(return|reward|rew)_mean$|mean_(return|reward)$",
    r"reward|return|score|success",
    r"accuracy",
    r"^loss$",
    r"loss",
    r"",
]


def headline_signal(signals: Iterable[str]) -> str | None:
    names = list(signals)
    return next((name for pattern in _PREFERRED for name in names if re.search(pattern, name, re.I)), None)


def headline_signals(by_group: Sequence[Collection[str]]) -> list[str]:
    """The best of all groups' signals. A group of another trainer adds its own, but not one that lags."""
    chosen = []
    while (best := headline_signal(signal for signals in by_group for signal in signals)) is not None:
        chosen.append(best)
        alike = {signal for signals in by_group if best in signals for signal in signals}
        by_group = [
            signals for signals in by_group if headline_signal(signals) not in alike and best not in signals
        ]
    return chosen
