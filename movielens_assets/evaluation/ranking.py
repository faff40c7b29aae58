"""Policies, and the few best actions that one offers in each state."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.threads import THREADS, map_in_threads
from movielens_assets.observations.batch import Batch

_SCORES_AT_ONCE = 4_000_000
_SCORES_FOR_A_THREAD = 2_000_000
_FEWEST_ROWS = 128  # a network reads every movie's embedding once for each call
_MOST_ROWS = 2048

# A row for each state and a column for each action. Higher is better, and minus infinity means never.
Policy = Callable[[Batch], ArrayLike]
# Actions and their scores, with a row for each state.
Shortlist = tuple[Array, Array]


@runtime_checkable
class Shortlisting(Protocol):
    """A policy that can find its best actions without scoring them all. Several threads may ask at once."""

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Distinct allowed actions that include each row's `count` best, padded with scores of -inf."""


def scores_of(policy: Policy, batch: Batch) -> Array:
    """The policy's scores as a new array, checked, and -inf for every action that isn't allowed."""
    scores = _checked_scores(policy, batch).copy()
    _refuse_nan(scores, batch)
    batch.rule_out(scores)
    return scores


def top_actions(policy: Policy, batch: Batch, k: int = 10) -> Shortlist:
    """Each row's `k` best allowed actions and their scores, best first. Where fewer are left, action 0."""
    actions, scores = zip(*top_lists(policy, batch, k), strict=True)
    return np.concatenate(actions), np.concatenate(scores)


def top_lists(policy: Policy, batch: Batch, k: int) -> Iterator[Shortlist]:
    """`top_actions` of one run of rows after another. Only the calling thread calls the policy."""
    if isinstance(policy, Shortlisting):
        return _shortlists(policy, batch, k)
    return (_top_of_scores(_checked_scores(policy, run), run, k) for run in dense_runs(batch))


def _shortlists(policy: Shortlisting, batch: Batch, k: int) -> Iterator[Shortlist]:
    """As many runs for each thread. Each multiplies on its own core, where BLAS would use them all."""
    if len(batch) <= rows_at_once(batch):
        yield _best_first(*policy.shortlist(batch, k), k)
        return
    count = THREADS * math.ceil(len(batch) / (THREADS * _MOST_ROWS))
    with threadpool_limits(1, "blas"):
        runs = _runs(batch, math.ceil(len(batch) / count))
        yield from map_in_threads(lambda run: _best_first(*policy.shortlist(run, k), k), runs)


def dense_runs(batch: Batch) -> Iterator[Batch]:
    """Runs of rows that are short enough to hold a score for every action."""
    return _runs(batch, rows_at_once(batch))


def rows_at_once(batch: Batch) -> int:
    return min(max(_FEWEST_ROWS, _SCORES_AT_ONCE // batch.action_count), _MOST_ROWS)


def _runs(batch: Batch, size: int) -> Iterator[Batch]:
    return (batch[first : first + size] for first in range(0, max(len(batch), 1), size))


def _top_of_scores(scores: Array, batch: Batch, k: int) -> Shortlist:
    """The scores are masked in place and then put back: a policy may keep them, and a copy is slow."""

    def top(rows: slice) -> Shortlist:
        some, masked = scores[rows], batch[rows].ruled_out()
        kept = [some[index] for index in masked]
        try:
            for index in masked:
                some[index] = -np.inf
            actions = highest(some, k)
            best = np.take_along_axis(some, actions, axis=1)
        finally:
            for index, values in zip(masked, kept, strict=True):
                some[index] = values
        if any(np.isnan(values).any() for values in (best, *kept)):  # NaN sorts highest
            _refuse_nan(some, batch[rows])
        return _best_first(actions, best, k)

    size = max(1, _SCORES_FOR_A_THREAD // batch.action_count)
    parts = [slice(first, first + size) for first in range(0, max(len(batch), 1), size)]
    actions, best = zip(*(map_in_threads if len(parts) > 1 else map)(top, parts), strict=True)
    return np.concatenate(actions), np.concatenate(best)


def _checked_scores(policy: Policy, batch: Batch) -> Array:
    result = policy(batch)
    if hasattr(result, "detach"):  # a torch tensor
        result = result.detach().cpu()
    expected = f"an array of shape ({len(batch)}, {batch.action_count})"
    meaning = "a row for each state of the batch, and a column for each action, code 0 included"
    try:
        scores = np.asarray(result)
    except ValueError:
        raise PolicyError(f"A policy must return {expected}: {meaning}. Its rows differ in length.") from None
    if scores.dtype.kind not in "biuf":
        found = f"{scores.dtype} values" if scores.ndim else type(result).__name__
        raise PolicyError(f"A policy must return numbers, as {expected}, not {found}.")
    if scores.shape != (len(batch), batch.action_count):
        raise PolicyError(f"A policy must return {expected}: {meaning}. It returned shape {scores.shape}.")
    return np.require(scores, np.result_type(scores.dtype, np.float32), ["C_CONTIGUOUS", "WRITEABLE"])


def _refuse_nan(scores: Array, batch: Batch) -> None:
    if np.isnan(scores.max(initial=0)):
        row, action = np.argwhere(np.isnan(scores))[0]
        raise PolicyError(
            f"A policy returned NaN, first for user {batch.user_ids[row]} and action {action}. "
            "To rule an action out, give it -inf."
        )


def _best_first(actions: Array, scores: Array, k: int) -> Shortlist:
    """Among equal scores in the list, the lower action comes first."""
    if (missing := k - actions.shape[1]) > 0:
        actions = np.pad(actions, [(0, 0), (0, missing)])
        scores = np.pad(scores, [(0, 0), (0, missing)], constant_values=-np.inf)
    order = np.lexsort((actions, -scores))[:, :k]
    actions, scores = (np.take_along_axis(values, order, axis=1) for values in (actions, scores))
    return np.where(scores > -np.inf, actions, 0), scores


def highest(scores: Array, count: int) -> Array:
    """The columns of each row's `count` highest scores, in no order.

    They lie in the `count` groups of columns whose maxima are highest, and maxima are far cheaper to find.
    """
    rows, width = scores.shape
    groups = math.isqrt(count * width)
    if groups <= count or rows == 0:
        return np.argsort(scores, axis=1)[:, -count:]
    size = width // groups
    maxima = scores[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    members = np.argpartition(maxima, -count, axis=1)[:, -count:, None] + np.arange(size) * groups
    ungrouped = np.tile(np.arange(size * groups, width), (rows, 1))
    candidates = np.hstack([members.reshape(rows, -1), ungrouped])
    best = np.argpartition(np.take_along_axis(scores, candidates, axis=1), -count, axis=1)[:, -count:]
    return np.take_along_axis(candidates, best, axis=1)
