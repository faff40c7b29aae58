"""Puts metrics and their estimates into words."""

import math
from collections.abc import Mapping

from movielens_assets.evaluation.bootstrap import Estimate

_RANKING_TITLES = {"hr": "HR", "ndcg": "NDCG", "mrr": "MRR", "liked_hr": "Liked HR", "coverage": "Coverage"}
_OTHER_TITLES = {
    "auc": "AUC",
    "return": "Simulated return",
    "visit_length": "Simulated ratings per visit",
    "taken_share": "Simulated share taken",
    "ips": "IPS",
    "snips": "Self-normalised IPS",
    "dr": "Doubly robust",
    "ess": "Effective sample size",
    "return_wpdis": "Return of an episode",
    "return_ess": "Effective episodes",
}
_DECIMALS = {"return": 2, "visit_length": 2, "ess": 0, "return_ess": 0, "ips": 6, "snips": 6, "dr": 6}
_USUAL_DECIMALS = 4


def metric_title(metric: str) -> str:
    """Return the name under which a metric is shown.

    >>> metric_title("liked_hr_at_5"), metric_title("coverage"), metric_title("return")
    ('Liked HR@5', 'Coverage@10', 'Simulated return')
    """
    kind, _, k = metric.partition("_at_")
    if kind in _RANKING_TITLES:
        return f"{_RANKING_TITLES[kind]}@{k or 10}"
    return _OTHER_TITLES.get(metric, metric)


def estimate_text(estimate: Estimate | None, metric: str) -> str:
    """Write an estimate as `value ± spread over seeds [low, high]`, without the parts that it lacks."""
    if estimate is None or math.isnan(estimate.value):
        return "-"
    text = _number(estimate.value, metric)
    if estimate.std is not None:
        text += f" ± {_number(estimate.std, metric)}"
    if estimate.has_interval:
        low, high = estimate.interval
        text += f" [{_number(low, metric)}, {_number(high, metric)}]"
    return text


def verdict(estimates: Mapping[str, Estimate], metric: str, doubted: set[str]) -> str:
    """Say in one sentence which policy is best, and whether its lead over the next is clear.

    A lead is clear if the paired interval of the difference is above zero.

    Args:
        estimates: Each policy's estimate of the metric.
        metric: The metric that decides.
        doubted: The policies whose estimates come with a warning.
    """
    ranked = sorted(estimates, key=lambda name: -estimates[name].value)
    best = ranked[0]
    opening = f"{metric_title(metric)}: {best} ({_number(estimates[best].value, metric)})"
    if len(ranked) == 1:
        return f"{opening}, but see its warning." if best in doubted else f"{opening}."

    second = ranked[1]
    rival = f"{second} ({_number(estimates[second].value, metric)})"
    lead = estimates[best] - estimates[second]
    if doubted & {best, second}:
        return f"{opening} or {rival}? See the warnings."
    if not lead.has_interval:
        return f"{opening} or {rival}? Too few users to tell."
    if lead.interval[0] > 0:
        return f"{opening} is best, clearly above {rival}."
    return f"{opening} is not clearly above {rival}."


def _number(value: float, metric: str) -> str:
    return f"{value:.{_DECIMALS.get(metric, _USUAL_DECIMALS)}f}"
