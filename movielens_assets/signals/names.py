"""This module tells from a signal's name what kind of number it is, and which end of it is better."""

import re

_LOSSES = {"loss", "losses", "mse", "rmse", "mae", "mape", "nll", "perplexity", "ppl"}
_PENALTIES = {"err", "errs", "error", "errors", "regret", "cost", "wer", "cer", "fid"}


def words_in(signal: str) -> set[str]:
    """Split a name such as `val/TDError_2` into lower-case words. The metrics `f1` and `r2` stay whole."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", signal)
    return set(re.findall(r"\b(?:f1|r2)\b|[a-z]+", spaced.lower().replace("_", " ")))


def is_loss(signal: str) -> bool:
    """Tell whether a signal is a loss, such as `train/loss` or `val_rmse`."""
    return not _LOSSES.isdisjoint(words_in(signal))


def better_end(signal: str) -> str:
    """Return "lower" if the name says that lower values of a signal are better, and otherwise "higher"."""
    words = words_in(signal)
    if words & {"neg", "negative"}:  # scikit-learn has `neg_log_loss`.
        return "higher"
    if words & _LOSSES:
        return "lower"
    # A penalty that is logged as a part of the reward, such as `reward_ctrl_cost`, has the reward's sign.
    if words & _PENALTIES and not re.search("reward|return", signal, re.IGNORECASE):
        return "lower"
    return "higher"
