"""This module words a ranking as the rows of the table that the command prints."""

import math
from collections import defaultdict
from collections.abc import Sequence

from movielens_assets.signals.ranking import Standing
from movielens_assets.signals.scores import FinalScore

_USUAL_DIGITS = 4
# Numbers that agree in this many digits differ only by rounding.
_MOST_DIGITS = 12


def _digits_to_tell_apart(values: Sequence[float]) -> int:
    """Return the fewest significant digits, from four up, with which different values look different."""

    def count_distinct(digits: int) -> int:
        return len({f"{value:.{digits}g}" for value in values})

    digits = _USUAL_DIGITS
    while count_distinct(digits) < count_distinct(_MOST_DIGITS):
        digits += 1
    return digits


def _digits_for(scores: Sequence[FinalScore]) -> int:
    """Return the digits that tell the groups apart on one signal, and the runs within each group."""
    comparisons = [[score.iqm for score in scores], [score.mean for score in scores]]
    comparisons += [[score.min, score.max] for score in scores]
    return max(map(_digits_to_tell_apart, comparisons))


def _format_number(value: float, spec: str) -> str:
    """Format a number. NaN becomes an empty cell."""
    return "" if math.isnan(value) else format(value, spec)


def _format_estimate(value: float, low: float, high: float, spec: str) -> str:
    """Format a number, with its interval if it has one."""
    text = _format_number(value, spec)
    if not math.isnan(low):
        text += f" [{low:{spec}}, {high:{spec}}]"
    return text


def _format_runs(score: FinalScore) -> str:
    """Give the number of runs, and how many of them diverged."""
    if score.diverged:
        return f"{score.n + score.diverged} ({score.diverged} diverged)"
    return str(score.n)


def _format_comparison(standing: Standing, baseline: str | None, group_count: int) -> str:
    """Give the chance of beating the other group or, for that group itself, say what it is."""
    score = standing.score
    if standing.versus != score.group:
        return _format_estimate(
            standing.probability, standing.probability_low, standing.probability_high, ".2f"
        )
    if score.group == baseline:
        return "baseline"
    if score.mostly_diverged:
        return "diverged"
    if group_count == 1:
        return "only group"
    return f"best ({standing.better} wins)"


def summary_rows(standings: Sequence[Standing], baseline: str | None) -> list[dict[str, str]]:
    """Return the cells of a row for each standing, by the titles of their columns."""
    standings_by_signal = defaultdict(list)
    for standing in standings:
        standings_by_signal[standing.score.signal].append(standing)
    has_comparisons = any(len(rivals) > 1 for rivals in standings_by_signal.values())
    comparison_title = f"P(beats {'baseline' if baseline else 'best'}) [95%]"

    rows = []
    for rivals in standings_by_signal.values():
        spec = f".{_digits_for([standing.score for standing in rivals])}g"
        for standing in rivals:
            score = standing.score
            row = {
                "group": score.group,
                "signal": score.signal,
                "runs": _format_runs(score),
                "mean": _format_number(score.mean, spec),
                "std": _format_number(score.std, f".{_USUAL_DIGITS}g"),
                "IQM [95%]": _format_estimate(score.iqm, score.iqm_low, score.iqm_high, spec),
            }
            if has_comparisons:
                row[comparison_title] = _format_comparison(standing, baseline, len(rivals))
            rows.append(row)
    return rows
