"""The signal that a reader most likely came for."""

import re
from collections.abc import Iterable

_PREFERRED = [
    r"^holdout/hr_at",
    r"^holdout/",
    r"^(env_runners/)?episode_(return|reward)_mean$|^rollout/ep_rew_mean$",
    r"^Training Reward$|^environment$|^r$",
    r"(return|reward|rew)_mean$|mean_(return|reward)$",
    r"reward|return|score|success",
    r"accuracy",
    r"loss",
    r"",
]


def headline_signal(signals: Iterable[str]) -> str | None:
    names = list(signals)
    return next((name for pattern in _PREFERRED for name in names if re.search(pattern, name, re.I)), None)
