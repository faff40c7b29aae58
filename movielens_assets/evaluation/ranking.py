"""Ranking metrics: where a scorer puts the movie that was really rated next."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.observations.steps import Steps

TOP = 10
LIKED_STARS = 4
NEGATIVES = 100
_SCORES_AT_ONCE = 1_000_000
_FEWEST_ROWS = 64  # a policy reads every movie's embedding once for each chunk

# Gives a new array of floats, with a row for each of the given steps and a column for each action.
Scorer = Callable[[Steps, Array], Array]
# Gives, in the same shape, the actions that are left out of the ranking.
Exclusion = Callable[[Steps, Array, int], Array]
Metrics = dict[str, float | None]


def already_rated(steps: Steps, rows: Array, action_count: int) -> Array:
    """Leave out what the user has rated, and code 0, so that a movie without a code is a miss."""
    excluded = steps.rated_before(rows, action_count)
    excluded[:, 0] = True
    return excluded


def all_but_sampled(catalogue: Array, seed: int = 0) -> Exclusion:
    """Rank only the true movie and 100 that the user never rated, drawn uniformly from `catalogue`."""
    random = np.random.default_rng(seed)

    def exclude(steps: Steps, rows: Array, action_count: int) -> Array:
        each = np.arange(len(rows))
        draws = np.full((len(rows), action_count), np.inf)
        draws[:, catalogue] = random.random((len(rows), len(catalogue)))
        draws[steps.rated_before(rows, action_count)] = np.inf
        draws[each, steps.actions[rows]] = np.inf
        last = min(NEGATIVES, action_count) - 1
        excluded: Array = np.isinf(draws) | (draws > np.partition(draws, last, axis=1)[:, last, None])
        excluded[each, steps.actions[rows]] = False
        return excluded

    return exclude


def measure(
    scorer: Scorer,
    tests: Iterable[tuple[Steps, Array]],
    action_count: int,
    exclusion: Exclusion = already_rated,
    on_progress: Callable[[int], None] = lambda done: None,
) -> Metrics:
    """Average over the given rows of each set of steps. A tie counts against the true movie."""
    count = hits = liked = liked_hits = 0
    gain = 0.0
    shown = np.zeros(action_count, bool)
    for steps, rows in _chunks(tests, max(_FEWEST_ROWS, _SCORES_AT_ONCE // action_count)):
        scores = scorer(steps, rows)
        np.putmask(scores, exclusion(steps, rows, action_count), -np.inf)
        true = scores[np.arange(len(rows)), steps.actions[rows]]
        best = highest(scores, TOP + 1)
        best_scores = np.take_along_axis(scores, best, axis=1)
        # One score more than the list holds is enough to tell any rank within it.
        ranks = best.shape[1] - np.count_nonzero(best_scores < true[:, None], axis=1)
        is_hit = (ranks <= TOP) & np.isfinite(true)
        is_liked = steps.ratings[rows] >= LIKED_STARS
        top = np.argsort(best_scores, axis=1)[:, -TOP:]
        shown[np.take_along_axis(best, top, 1)[np.isfinite(np.take_along_axis(best_scores, top, 1))]] = True
        count += len(rows)
        hits += int(is_hit.sum())
        liked += int(is_liked.sum())
        liked_hits += int((is_hit & is_liked).sum())
        gain += float((1 / np.log2(ranks[is_hit] + 1)).sum())
        on_progress(count)
    return {
        "hr_at_10": hits / count,
        "ndcg_at_10": gain / count,
        "liked_hr_at_10": liked_hits / liked if liked else None,
        "coverage": float(shown[1:].mean()),
    }


def highest(scores: Array, count: int) -> Array:
    """The columns of each row's `count` highest scores, in no order.

    They lie in the `count` groups of columns whose maxima are highest, and maxima are far cheaper to find.
    """
    rows, width = scores.shape
    groups = math.isqrt(count * width)
    if groups <= count:
        return np.argsort(scores, axis=1)[:, -count:]
    size = width // groups
    maxima = scores[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    members = np.argpartition(maxima, -count, axis=1)[:, -count:, None] + np.arange(size) * groups
    ungrouped = np.tile(np.arange(size * groups, width), (rows, 1))
    candidates = np.hstack([members.reshape(rows, -1), ungrouped])
    best = np.argpartition(np.take_along_axis(scores, candidates, axis=1), -count, axis=1)[:, -count:]
    return np.take_along_axis(candidates, best, axis=1)


def _chunks(tests: Iterable[tuple[Steps, Array]], size: int) -> Iterator[tuple[Steps, Array]]:
    for steps, rows in tests:
        for start in range(0, len(rows), size):
            yield steps, rows[start : start + size]
